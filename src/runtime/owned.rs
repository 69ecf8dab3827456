//! Frees what a handle owns once the handle is dropped.
//!
//! A handle does not hold its device. It leaves what it owned in a list, which the runtime empties.
//! So handles have no lifetime or type parameter, and a drop never waits for a launch.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::error::{Result, invalid};
use crate::device::{Device, Fault};

/// Something that a device has handed out.
#[derive(Clone, Copy, Debug)]
pub(super) enum DeviceObject {
    Memory(u64),
    Code(u32),
    Surface(u32),
    Sampler(u32),
}

/// The dropped objects of one runtime. Its identity stands for that runtime.
#[derive(Debug, Default)]
pub(super) struct FreeList(Arc<Mutex<Vec<DeviceObject>>>);

#[derive(Debug)]
pub(super) struct Owned {
    object: DeviceObject,
    list: FreeList,
}

impl FreeList {
    pub(super) fn own(&self, object: DeviceObject) -> Owned {
        Owned { object, list: Self(self.0.clone()) }
    }

    /// Refuses an object of another runtime, whose address or handle means nothing on this device.
    pub(super) fn check(&self, owned: &Owned, what: &str) -> Result<()> {
        match Arc::ptr_eq(&self.0, &owned.list.0) {
            true => Ok(()),
            false => Err(invalid(format!("the {what} belongs to another runtime"))),
        }
    }

    /// Goes on past a failure, and reports the first.
    pub(super) fn free_all(&self, device: &mut impl Device) -> Result<(), Fault> {
        let dropped = std::mem::take(&mut *self.objects());
        let results = dropped.into_iter().map(|object| match object {
            DeviceObject::Memory(address) => device.free(address),
            DeviceObject::Code(offset) => device.free_code(offset),
            DeviceObject::Surface(handle) => device.remove_surface(handle),
            DeviceObject::Sampler(handle) => device.remove_sampler(handle),
        });
        results.reduce(Result::and).unwrap_or(Ok(()))
    }

    fn objects(&self) -> MutexGuard<'_, Vec<DeviceObject>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        self.list.objects().push(self.object);
    }
}
