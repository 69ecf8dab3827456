//! One `ioctl`: its argument, the caller's memory, and the ways to refuse it.

use xelift_drm::Errno;
use xelift_drm::uapi::{Plain, Request, pointer};
use zerocopy::IntoBytes;

use super::Kernel;

pub(super) struct Refusal {
    pub errno: Errno,
    /// What the kernel would log.
    pub reason: Option<&'static str>,
}

pub(super) type Answer<T = ()> = Result<T, Refusal>;

pub(super) fn refuse<T>(errno: Errno, reason: &'static str) -> Answer<T> {
    Err(Refusal { errno, reason: Some(reason) })
}

pub(super) fn refuse_if(is_wrong: bool, errno: Errno, reason: &'static str) -> Answer {
    if is_wrong { refuse(errno, reason) } else { Ok(()) }
}

pub(super) fn invalid_if(is_wrong: bool, reason: &'static str) -> Answer {
    refuse_if(is_wrong, Errno::INVAL, reason)
}

/// Refuses a call unless all of these fields are zero.
macro_rules! must_be_zero {
    ($value:ident: $($field:ident),+) => {
        $($crate::kernel::call::invalid_if(
            zerocopy::IntoBytes::as_bytes(&$value.$field).iter().any(|&byte| byte != 0),
            concat!("`", stringify!($field), "` is not zero"),
        )?;)+
    };
}
pub(super) use must_be_zero;

pub(super) struct Call<'a, 'b> {
    pub request: u32,
    pub argument: &'a mut [u8],
    pub lent: &'a mut [&'b mut [u8]],
}

impl Call<'_, '_> {
    /// Answers with `handler`, if that takes this request.
    pub(super) fn serve<R: Request>(
        &mut self,
        kernel: &mut Kernel,
        handler: fn(&mut Kernel, &mut R, &mut Call) -> Answer,
    ) -> Option<Result<(), Errno>> {
        const RETURNS_ARGUMENT: u32 = 1 << 31;
        let mut argument =
            R::read_from_bytes(self.argument).ok().filter(|_| self.request == R::NUMBER)?;
        let outcome = kernel.answer(R::NAME, |kernel| handler(kernel, &mut argument, self));
        if R::NUMBER & RETURNS_ARGUMENT != 0 {
            self.argument.copy_from_slice(argument.as_bytes());
        }
        Some(outcome)
    }

    /// The caller's memory at a pointer, which must be within what it has lent.
    fn bytes(&mut self, address: u64, length: usize) -> Answer<&mut [u8]> {
        let found = self.lent.iter_mut().find_map(|buffer| {
            let offset = usize::try_from(address.checked_sub(pointer(*buffer))?).ok()?;
            buffer.get_mut(offset..)?.get_mut(..length)
        });
        found.map_or(refuse(Errno::FAULT, "a pointer leads out of the caller's buffers"), Ok)
    }

    pub(super) fn read<T: Plain>(&mut self, address: u64) -> Answer<T> {
        let mut value = T::new_zeroed();
        value.as_mut_bytes().copy_from_slice(self.bytes(address, size_of::<T>())?);
        Ok(value)
    }

    pub(super) fn read_array<T: Plain>(&mut self, address: u64, count: u32) -> Answer<Vec<T>> {
        let element = |index| address.wrapping_add(index * size_of::<T>() as u64);
        (0..count.into()).map(|index| self.read(element(index))).collect()
    }

    pub(super) fn write(&mut self, address: u64, bytes: &[u8]) -> Answer {
        self.bytes(address, bytes.len())?.copy_from_slice(bytes.as_bytes());
        Ok(())
    }
}
