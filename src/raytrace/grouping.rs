//! Chooses which bodies share a kernel.
//!
//! A shader that returns directly needs its callers' code in its own kernel. Rather than give each
//! shader a copy of that, many shaders share one kernel, and each has an entrance of its own.

use super::Start;
use super::body::Body;
use super::header::Channel;
use super::sites::Sites;
use crate::Stage;

/// A kernel takes further shaders until it has this many instructions, or until the callers' code
/// is this small a part of it. Larger kernels are slower to compile.
const KERNEL_SIZE: usize = 4000;
const SHARED_CODE_RATIO: usize = 5;

/// A way into a kernel, and the body that it leads to.
#[derive(Clone, Copy)]
pub(super) struct Entrance {
    pub start: Start,
    pub body: usize,
}

/// The entrances of each kernel that BTD spawns. `may_terminate` says whether a shader may spawn
/// the empty miss shader.
pub(super) fn group(bodies: &[Body], sites: &Sites, may_terminate: bool) -> Vec<Vec<Entrance>> {
    let mut entrances: Vec<Vec<Entrance>> = Vec::with_capacity(bodies.len());
    for (index, body) in bodies.iter().enumerate() {
        let starts = match (body.id, body.channel()) {
            _ if body.shader.stage == Stage::RayGen => vec![],
            (Some(id), _) => vec![Start::Shader(id)],
            (None, Channel::Ray) if may_terminate => {
                vec![Start::Handler, Start::Empty(Channel::Ray)]
            }
            (None, Channel::Ray) => vec![Start::Handler],
            (None, Channel::Callable) => vec![Start::Empty(Channel::Callable)],
        };
        entrances.push(starts.into_iter().map(|start| Entrance { start, body: index }).collect());
    }

    let mut is_shared = vec![false; bodies.len()];
    let mut is_spawned = vec![false; sites.all.len()];
    for stage in [Stage::ClosestHit, Stage::Miss, Stage::Callable] {
        if bodies.iter().any(|body| body.shader.stage == stage) {
            let is_direct = sites.returns_directly(stage);
            for id in sites.callers(stage).flat_map(|(_, family)| family.sites.clone()) {
                is_shared[sites.all[id as usize].body] |= is_direct;
                is_spawned[id as usize] |= !is_direct;
            }
        }
    }
    for (id, site) in (0..).zip(&sites.all).filter(|&(id, _)| is_spawned[id as usize]) {
        entrances[site.body].push(Entrance { start: Start::Resume(id), body: site.body });
    }

    let shared = || (0..bodies.len()).filter(|&index| is_shared[index]);
    let shared_size: usize = shared().map(|index| bodies[index].size).sum();
    let limit = KERNEL_SIZE.max(SHARED_CODE_RATIO * shared_size);
    let mut kernels = Vec::new();
    let mut open: Vec<_> =
        shared().flat_map(|index| std::mem::take(&mut entrances[index])).collect();
    let mut size = shared_size;
    for (body, entrances) in bodies.iter().zip(entrances).filter(|(_, it)| !it.is_empty()) {
        if !sites.returns_directly(body.shader.stage) {
            kernels.push(entrances);
            continue;
        }
        if size + body.size > limit {
            kernels.push(std::mem::take(&mut open));
            size = shared_size;
        }
        open.extend(entrances);
        size += body.size;
    }
    kernels.push(open);
    kernels.retain(|entrances| !entrances.is_empty());
    for entrances in &mut kernels {
        entrances.sort_by_key(|entrance| entrance.start);
    }
    kernels
}
