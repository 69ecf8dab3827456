//! A reference to a device, or a box with one, is a device too.

use crate::{
    Counts, Device, Dispatch, Fault, Image, Observer, Progress, Sampler, Surface, Target,
    TexelLayout,
};

macro_rules! forward_device {
    ($pointer:ty) => {
        impl<D: Device + ?Sized> Device for $pointer {
            fn target(&self) -> Target {
                (**self).target()
            }
            fn dss_bound(&self) -> u32 {
                (**self).dss_bound()
            }
            fn cores_per_slice(&self) -> Option<u32> {
                (**self).cores_per_slice()
            }
            fn allocate(&mut self, size: u64, alignment: u64) -> Result<u64, Fault> {
                (**self).allocate(size, alignment)
            }
            fn allocate_at(&mut self, ranges: &[std::ops::Range<u64>]) -> Result<(), Fault> {
                (**self).allocate_at(ranges)
            }
            fn free(&mut self, address: u64) -> Result<(), Fault> {
                (**self).free(address)
            }
            fn unbind(&mut self, address: u64, size: u64) -> Result<(), Fault> {
                (**self).unbind(address, size)
            }
            fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Fault> {
                (**self).write(address, bytes)
            }
            fn read(&self, address: u64, length: usize) -> Result<Vec<u8>, Fault> {
                (**self).read(address, length)
            }
            fn allocate_code(&mut self, size: u64) -> Result<u32, Fault> {
                (**self).allocate_code(size)
            }
            fn free_code(&mut self, offset: u32) -> Result<(), Fault> {
                (**self).free_code(offset)
            }
            fn load_kernel(&mut self, name: &str, offset: u32, code: &[u8]) -> Result<(), Fault> {
                (**self).load_kernel(name, offset, code)
            }
            fn add_surface(&mut self, surface: Surface) -> Result<u32, Fault> {
                (**self).add_surface(surface)
            }
            fn texel_layout(&self, image: &Image) -> TexelLayout {
                (**self).texel_layout(image)
            }
            fn remove_surface(&mut self, handle: u32) -> Result<(), Fault> {
                (**self).remove_surface(handle)
            }
            fn add_sampler(&mut self, sampler: Sampler) -> Result<u32, Fault> {
                (**self).add_sampler(sampler)
            }
            fn remove_sampler(&mut self, handle: u32) -> Result<(), Fault> {
                (**self).remove_sampler(handle)
            }
            fn dispatch_with_progress(
                &mut self,
                dispatch: &Dispatch,
                progress: &mut dyn FnMut(Progress),
            ) -> Result<Counts, Fault> {
                (**self).dispatch_with_progress(dispatch, progress)
            }
            fn is_observable(&self) -> bool {
                (**self).is_observable()
            }
            fn dispatch_observed(
                &mut self,
                dispatch: &Dispatch,
                observer: &mut dyn Observer,
            ) -> Result<Counts, Fault> {
                (**self).dispatch_observed(dispatch, observer)
            }
        }
    };
}

forward_device!(&mut D);
forward_device!(Box<D>);
