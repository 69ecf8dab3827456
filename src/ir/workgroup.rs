//! What a compute shader says about its workgroups.

use crate::{Error, ErrorKind, Result, Target};

/// The invocations of a compute shader that share memory and meet at barriers.
///
/// ```
/// use xelift::Workgroup;
///
/// let workgroup = Workgroup::new([8, 8, 1]).with_shared_bytes(256);
/// assert_eq!(workgroup.invocations(), 64);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Workgroup {
    /// The invocations along x, y and z. Its comment is `; workgroup_size: X, Y, Z`.
    pub size: [u32; 3],
    /// The size of the memory at [`Intrinsic::SharedPtr`](crate::Intrinsic::SharedPtr).
    pub shared_bytes: u32,
    /// The lanes in a thread, if the shader depends on their number.
    pub subgroup_size: Option<u32>,
}

impl Default for Workgroup {
    fn default() -> Self {
        Self::new([1; 3])
    }
}

impl Workgroup {
    /// The most invocations in a workgroup, on every target.
    pub const MAX_INVOCATIONS: u32 = 1024;

    /// A workgroup without shared memory, whose subgroups may have any size.
    pub fn new(size: [u32; 3]) -> Self {
        Self { size, shared_bytes: 0, subgroup_size: None }
    }

    /// Sets the size of the shared memory.
    #[must_use]
    pub fn with_shared_bytes(self, shared_bytes: u32) -> Self {
        Self { shared_bytes, ..self }
    }

    /// Requires subgroups of this size.
    #[must_use]
    pub fn with_subgroup_size(self, lanes: u32) -> Self {
        Self { subgroup_size: Some(lanes), ..self }
    }

    /// The product of the sizes, or `u32::MAX` if that is less.
    pub fn invocations(self) -> u32 {
        self.size.into_iter().fold(1, u32::saturating_mul)
    }

    /// How many threads of this width a workgroup takes.
    pub(crate) fn threads(self, lanes: u8) -> u32 {
        self.invocations().div_ceil(lanes.into())
    }

    /// Refuses a shape that no target can run.
    pub(crate) fn check_size(self) -> Result<()> {
        let ([x, y, z], most) = (self.size, Self::MAX_INVOCATIONS);
        let (kind, problem) = match self.invocations() {
            0 => (ErrorKind::Invalid, "no invocation".to_owned()),
            count if count > most => (ErrorKind::Limit, format!("more than {most} invocations")),
            _ => return Ok(()),
        };
        Err(Error::new(kind, format!("a workgroup of {x} × {y} × {z} has {problem}")))
    }

    pub(crate) fn check(self, target: Target) -> Result<()> {
        self.check_size()?;
        let (bytes, most) = (self.shared_bytes, target.description().slm_bytes);
        if bytes > most {
            let message =
                format!("the shared memory takes {bytes} bytes, but {target} has only {most}");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let [narrow, wide] = [target.lanes(), 2 * target.lanes()];
        match self.subgroup_size {
            Some(lanes) if lanes != narrow && lanes != wide => {
                let message = format!("subgroups of {lanes} are not supported on {target}");
                Err(Error::new(ErrorKind::Unsupported, message)
                    .with_help(format!("its subgroups have {narrow} or {wide} invocations")))
            }
            _ => Ok(()),
        }
    }
}
