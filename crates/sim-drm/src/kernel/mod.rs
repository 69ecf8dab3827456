//! What both kernel drivers have: calls, sync objects, and a queue that runs batches.
//!
//! Each call makes the checks that Linux makes of the features that `xelift-drm` uses, and refuses
//! the features that it does not use.

mod buffers;
mod call;
mod i915;
mod xe;

use std::collections::BTreeMap;
use std::time::Duration;

use xelift_device::{Counts, Fault, FaultKind, Target};
use xelift_drm::uapi::drm::*;
use xelift_drm::{Errno, KernelDriver};
use xelift_sim::{Options, Simulator};

use self::buffers::Buffer;
use self::call::{Answer, Call, Refusal, invalid_if, refuse};
use crate::{Machine, Mishap, Model, Result, Streamer, Usage};

const TIMESTAMP_HERTZ: u32 = 19_200_000;
/// An EU at 2.4 GHz.
const EU_CYCLES_PER_TICK: u64 = 125;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fence {
    Absent,
    /// That of a bind, which is done only once something has waited for it.
    Binding,
    /// That of a batch, likewise.
    Running,
    Signalled,
    Stuck,
}

pub(crate) struct Kernel {
    pub model: &'static Model,
    options: Options,
    pub machine: Machine,
    pub streamer: Streamer,
    pub counts: Counts,
    pub now: Duration,
    /// How long a batch may run.
    pub job_timeout: Duration,

    pub is_open: bool,
    pub mappings: usize,
    buffers: BTreeMap<u32, Buffer>,
    syncs: BTreeMap<u32, Fence>,
    /// The stand-in has room for one address space and one queue, or context.
    vm: Option<u32>,
    queue: Option<u32>,
    is_banned: bool,
    is_binding: bool,
    /// All kinds of objects draw on the same numbers, so that a mix-up shows.
    last_id: u32,

    pub calls: Vec<&'static str>,
    /// The index in `calls` of the one that is to fail.
    pub failure: Option<(usize, Errno)>,
    pub mishap: Option<Mishap>,
    pub last_fault: Option<Fault>,
}

impl Kernel {
    pub(crate) fn new(model: &'static Model, mut options: Options) -> Self {
        options.dss_ids = (0..32).filter(|id| model.core_mask >> id & 1 == 1).collect();
        options.cores_per_slice = model.cores_per_slice;
        // Recent versions of Linux set the bit for that from Xe2 on.
        options.null_shaders_spawn_handler = Some(model.target != Target::XeHpg);
        let mut streamer = Streamer::default();
        let eus = model.core_mask.count_ones() * model.eus_per_core;
        streamer.cycles_per_tick = EU_CYCLES_PER_TICK * u64::from(eus);
        Self {
            model,
            machine: Machine::new(Simulator::new(model.target, options.clone())),
            options,
            streamer,
            counts: Counts::default(),
            now: Duration::from_secs(1000),
            job_timeout: Duration::from_secs(match model.driver {
                KernelDriver::Xe => 5,
                KernelDriver::I915 => 20,
            }),
            is_open: false,
            mappings: 0,
            buffers: BTreeMap::new(),
            syncs: BTreeMap::new(),
            vm: None,
            queue: None,
            is_banned: false,
            is_binding: false,
            last_id: 0,
            calls: Vec::new(),
            failure: None,
            mishap: None,
            last_fault: None,
        }
    }

    pub(crate) fn open(&mut self) -> Result<()> {
        if self.usage().files > 0 {
            return Err(Fault::usage("the stand-in is open already"));
        }
        let old = std::mem::replace(self, Self::new(self.model, self.options.clone()));
        (self.calls, self.failure, self.mishap) = (old.calls, old.failure, old.mishap);
        self.is_open = true;
        Ok(())
    }

    pub(crate) fn usage(&self) -> Usage {
        // A mapping keeps the file open, and the file all that was made through it.
        if !self.is_open && self.mappings == 0 {
            return Usage::default();
        }
        let (buffers, bindings) = (self.buffers.len(), self.machine.mapped().len());
        Usage { files: 1, buffers, mappings: self.mappings, bindings }
    }

    pub(crate) fn ioctl(
        &mut self,
        request: u32,
        argument: &mut [u8],
        lent: &mut [&mut [u8]],
    ) -> Result<(), Errno> {
        let mut call = Call { request, argument, lent };
        let shared = (call.serve(self, Self::version))
            .or_else(|| call.serve(self, Self::gem_close))
            .or_else(|| call.serve(self, Self::sync_create))
            .or_else(|| call.serve(self, Self::sync_wait));
        let outcome = shared.or_else(|| match self.model.driver {
            KernelDriver::Xe => xe::serve(self, &mut call),
            KernelDriver::I915 => i915::serve(self, &mut call),
        });
        outcome
            .unwrap_or_else(|| self.answer("unknown", |_| refuse(Errno::INVAL, "no such request")))
    }

    /// Records a call, and makes it unless it is the one that is to fail.
    fn answer<T>(
        &mut self,
        name: &'static str,
        call: impl FnOnce(&mut Self) -> Answer<T>,
    ) -> Result<T, Errno> {
        let failure = self.failure.take_if(|failure| failure.0 == self.calls.len());
        self.calls.push(name);
        if let Some((_, errno)) = failure {
            return Err(errno);
        }
        call(self).map_err(|Refusal { errno, reason }| {
            self.last_fault = reason.map(Fault::usage);
            errno
        })
    }

    fn new_id(&mut self) -> u32 {
        self.last_id += 1;
        self.last_id
    }

    fn version(&mut self, version: &mut Version, call: &mut Call) -> Answer {
        let name = self.model.driver.name().as_bytes();
        call.write(version.name, &name[..name.len().min(version.name_len as usize)])?;
        (version.version_major, version.name_len) = (1, name.len() as u64);
        invalid_if(version.date_len != 0 || version.desc_len != 0, "only the name is modelled")
    }

    fn sync_create(&mut self, request: &mut SyncobjCreate, _: &mut Call) -> Answer {
        invalid_if(request.flags != 0, "a flag is not modelled")?;
        request.handle = self.new_id();
        self.syncs.insert(request.handle, Fence::Absent);
        Ok(())
    }

    fn fence(&mut self, handle: u32) -> Answer<&mut Fence> {
        self.syncs.get_mut(&handle).map_or(refuse(Errno::NOENT, "no such sync object"), Ok)
    }

    fn sync_wait(&mut self, wait: &mut SyncobjWait, call: &mut Call) -> Answer {
        invalid_if(wait.flags != 0 || wait.count_handles != 1, "only plain waits are modelled")?;
        // The limit is a time on the clock, not a duration. One that has passed only polls.
        let deadline = Duration::from_nanos(wait.timeout_nsec.max(0) as u64);
        let has_time = deadline > self.now;
        let fence = self.fence(call.read(wait.handles)?)?;
        match *fence {
            Fence::Absent => return refuse(Errno::INVAL, "the sync object has no fence"),
            Fence::Binding if has_time => (*fence, self.is_binding) = (Fence::Signalled, false),
            Fence::Running if has_time => *fence = Fence::Signalled,
            Fence::Signalled => {}
            _ => {
                self.now = self.now.max(deadline);
                return Err(Refusal { errno: Errno::TIME, reason: None });
            }
        }
        Ok(())
    }

    /// Whether the queue refuses batches.
    fn refuses_batches(&mut self) -> bool {
        self.is_banned |= self.mishap.take_if(|&mut it| it == Mishap::Ban).is_some();
        self.is_banned
    }

    /// Runs a batch, and returns its fence. As on hardware, any fault shows only as a hang.
    fn execute(&mut self, address: u64) -> Fence {
        let hang = |message: &str| Err(Fault::new(FaultKind::Hang, message));
        let start = self.streamer.ticks();
        let mut outcome = match self.mishap.take() {
            Some(Mishap::Silence) => return Fence::Stuck,
            Some(Mishap::Skip) => return Fence::Running,
            Some(_) => hang("an injected hang"),
            None if self.is_binding => hang("the batch overtakes a bind"),
            None => self.streamer.run(&mut self.machine, address, &mut |_| Ok(Default::default())),
        };
        let time = Duration::from_secs(self.streamer.ticks() - start) / TIMESTAMP_HERTZ;
        self.now += time;
        if time > self.job_timeout {
            outcome = hang("the batch exceeds the kernel's time limit");
        }
        match outcome {
            Ok(counts) => self.counts += counts,
            Err(fault) => (self.is_banned, self.last_fault) = (true, Some(fault)),
        }
        Fence::Running
    }
}
