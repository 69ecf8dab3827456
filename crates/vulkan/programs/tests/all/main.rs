//! Programs that know nothing of xelift, run through the layer with the validation layer below it.

mod captures;
mod depth;
mod descriptors;
mod on_ash;
mod on_wgpu;
mod queues;
