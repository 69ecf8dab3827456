//! Rays and hits, as an observer is told of them.

use xelift_device::{Hit, Ray, Traversal};

use super::stack::{self, MemRay};
use super::{Fields, Globals, Request, Stop};
use crate::fault::Result;
use crate::memory::Memory;

pub(crate) fn describe_ray(memory: &Memory, globals: &Globals, request: Request) -> Result<Ray> {
    let bytes = memory.read_array::<64>(request.stack.wrapping_add(stack::WORLD_RAY))?;
    let ray = MemRay::new(globals.format, &bytes)?;
    Ok(Ray {
        origin: ray.origin(),
        direction: ray.direction(),
        extent: [ray.t_min(), ray.t_max()],
        flags: ray.flags(),
        mask: ray.mask(),
    })
}

pub(crate) fn describe_stop(memory: &Memory, globals: &Globals, stop: &Stop) -> Result<Traversal> {
    Ok(match stop.is_candidate {
        true => Traversal::Candidate(describe_hit(memory, globals, &stop.hit)?),
        false if stop.hit.is_valid() => {
            Traversal::End(Some(describe_hit(memory, globals, &stop.hit)?))
        }
        false => Traversal::End(None),
    })
}

/// raytracing.md 3.5 has the fields of the leaves.
fn describe_hit(memory: &Memory, globals: &Globals, hit: &stack::Hit) -> Result<Hit> {
    let [leaf, instance] = hit.leaves(globals.format);
    let leaf = Fields::<64>::read(memory, leaf)?;
    Ok(Hit {
        t: hit.t(),
        instance: Fields::<128>::read(memory, instance).map_or(0, |it| it.u32(76)),
        geometry: leaf.u32(4) & 0xFF_FFFF,
        primitive: match hit.is_triangle() {
            true => leaf.u32(8).wrapping_add(hit.index_delta(globals.format)),
            false => leaf.u32(12 + 4 * hit.index_in_leaf().min(12) as usize),
        },
        barycentrics: hit.is_triangle().then(|| hit.barycentrics(globals.format)),
    })
}
