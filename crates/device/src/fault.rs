//! Why a run stopped, and where.

use std::fmt;
use std::ops::Range;

use crate::Invocation;

/// What sort of rule a [`Fault`] reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FaultKind {
    /// The caller asked the device for something impossible.
    Usage,
    /// The bytes are no instruction, or the instruction or its message breaks a rule.
    IllegalInstruction,
    /// The code may be right, but it does something that the device lacks or does not model.
    Unsupported,
    /// A scoreboard wait is missing.
    MissingWait,
    /// A store is not fenced where another thread or unit depends on it.
    MissingFence,
    /// A branch or the end of the thread leaves lanes behind, or runs off the kernel.
    ControlFlow,
    /// An access is outside mapped memory or scratch space, misaligned, or through a bad handle.
    Memory,
    /// A thread ended while it still owned a stack ID.
    StackIdLeaked,
    /// A thread handed on or released a stack ID that it does not own, or touched its memory.
    StackIdNotOwned,
    /// The ray-tracing unit was given a ray, hierarchy, record or state that it cannot use.
    RayTracing,
    /// A lane executed more instructions than the device allows, and is taken to loop forever.
    InstructionLimit,
    /// Threads of a workgroup use the same shared local memory with no fence and barrier between.
    DataRace,
    /// A barrier is not reached by every thread of the workgroup, or is signalled wrongly.
    Barrier,
    /// Traces or calls nest more deeply than their pipeline allows.
    TooDeep,
    /// The dispatch's [`CancelToken`](crate::CancelToken) stopped it.
    Cancelled,
    /// The device or its host has no room for the memory, code or handle. Freeing some may help.
    OutOfMemory,
    /// The dispatch did not end in the time that the kernel driver allows, and was stopped.
    Hang,
    /// The GPU was reset or removed, or the kernel driver has banned the queue. Nothing in the
    /// device can be trusted: open it anew.
    DeviceLost,
    /// There is no such device, it may not be opened, or its driver lacks something.
    Unavailable,
}

/// A broken rule, with the kernel, instruction and lane that broke it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    kind: FaultKind,
    message: String,
    site: Option<Site>,
    lane: Option<u32>,
    invocation: Option<Invocation>,
    unmapped: Option<u64>,
    overrun: Option<Range<u64>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Site {
    kernel: String,
    offset: u32,
    instruction: Option<String>,
}

impl Fault {
    /// A fault that names no kernel, instruction or lane yet.
    #[cold]
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            site: None,
            lane: None,
            invocation: None,
            unmapped: None,
            overrun: None,
        }))
    }

    /// A fault of the kind [`FaultKind::Usage`].
    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(FaultKind::Usage, message)
    }

    /// A fault of the kind [`FaultKind::IllegalInstruction`].
    pub fn illegal(message: impl Into<String>) -> Self {
        Self::new(FaultKind::IllegalInstruction, message)
    }

    /// An access to an address that is not mapped. `hint` is appended to the message.
    pub fn unmapped(address: u64, hint: &str) -> Self {
        let mut fault =
            Self::new(FaultKind::Memory, format!("address {address:#x} is not mapped{hint}"));
        fault.0.unmapped = Some(address);
        fault
    }

    /// An access outside the allocation that its address was derived from.
    pub fn overrun(address: u64, allocation: Range<u64>) -> Self {
        let (offset, Range { start, end }) =
            (address.wrapping_sub(allocation.start).cast_signed(), &allocation);
        let hint = format!("; it is byte {offset} of the {} at {start:#x}", end - start);
        let mut fault = Self::unmapped(address, &hint);
        fault.0.overrun = Some(allocation);
        fault
    }

    /// Names the invocation.
    #[must_use]
    pub fn in_invocation(mut self, invocation: Invocation) -> Self {
        self.0.invocation = Some(invocation);
        self
    }

    /// Names the lane, unless one is named already.
    #[must_use]
    pub fn in_lane(mut self, lane: usize) -> Self {
        self.0.lane.get_or_insert(lane as u32);
        self
    }

    /// Names the kernel, and the byte offset and the text of the instruction.
    #[must_use]
    pub fn at(mut self, kernel: &str, offset: u32, instruction: Option<String>) -> Self {
        self.0.site = Some(Site { kernel: kernel.to_owned(), offset, instruction });
        self
    }

    /// The sort of rule.
    pub fn kind(&self) -> FaultKind {
        self.0.kind
    }

    /// The cause, without its place.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The first address that is not mapped, if that is the cause.
    pub fn unmapped_address(&self) -> Option<u64> {
        self.0.unmapped
    }

    /// The allocation that [`Self::unmapped_address`] was derived from, if the device can tell.
    pub fn overrun_allocation(&self) -> Option<Range<u64>> {
        self.0.overrun.clone()
    }

    /// The invocation at fault, or the first active one if the whole thread is.
    pub fn invocation(&self) -> Option<Invocation> {
        self.0.invocation
    }

    /// The name of the kernel that was running.
    pub fn kernel(&self) -> Option<&str> {
        self.0.site.as_ref().map(|site| site.kernel.as_str())
    }

    /// The instruction's byte offset in its kernel.
    pub fn offset(&self) -> Option<u32> {
        self.0.site.as_ref().map(|site| site.offset)
    }

    /// The instruction, in `iga64` syntax.
    pub fn instruction(&self) -> Option<&str> {
        self.0.site.as_ref()?.instruction.as_deref()
    }

    /// The lane at fault, or the first enabled one if the whole instruction is.
    pub fn lane(&self) -> Option<u32> {
        self.0.lane
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        if let Some(site) = &self.0.site {
            write!(f, "\n  in kernel `{}` at byte {}", site.kernel, site.offset)?;
            if let Some(lane) = self.lane() {
                write!(f, ", lane {lane}")?;
            }
            if let Some(instruction) = &site.instruction {
                write!(f, ": {instruction}")?;
            }
        }
        Ok(())
    }
}

impl std::error::Error for Fault {}
