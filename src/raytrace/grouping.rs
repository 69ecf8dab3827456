//! Chooses which bodies share a kernel.
//!
//! A shader that returns directly needs its callers' code in its own kernel. Rather than give each
//! shader a copy of that, many shaders share one kernel, and each has an entrance of its own.

use super::body::Body;
use super::header::Channel;
use super::program::Start;
use super::sites::Sites;
use crate::ir::size_or_bound;
use crate::{Limits, Stage};

/// No kernel of several shaders is larger. The options do not change this, so that a pipeline within
/// its limits has the same code whatever they are.
pub(super) const MAX_SIZE: usize = Limits::DEFAULT.shader_instructions;
/// A kernel takes further shaders until it has this many instructions. Larger kernels are slower
/// to compile, and this size still lets the shaders of a small renderer share one.
const KERNEL_SIZE: usize = 4000;
/// A kernel may also grow to this many times the callers' code. The copies of that code then add
/// at most about a quarter to the other shaders.
const SHARED_CODE_RATIO: usize = 5;
/// Each further kernel has another copy of the callers' code. Past this size the copies would be
/// most of the pipeline, and shaders spawn their callers instead.
const MAX_COPIED_SIZE: usize = MAX_SIZE / 2;

/// A way into a kernel, and the body that it leads to.
#[derive(Clone, Copy)]
pub(crate) struct Entrance {
    pub start: Start,
    pub body: usize,
}

/// The entrances of each kernel that BTD spawns. `may_terminate` says whether a shader may spawn
/// the empty miss shader. Also tells `sites` if no shader can return directly.
pub(super) fn group(bodies: &[Body], sites: &mut Sites, may_terminate: bool) -> Vec<Vec<Entrance>> {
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

    let weights = weigh(bodies, sites);
    sites.callers_are_too_large = !direct_returns_fit(bodies, sites, &weights);
    let Returns { is_shared, is_spawned } = Returns::find(bodies, sites);
    for (id, site) in (0..).zip(&sites.all).filter(|&(id, _)| is_spawned[id as usize]) {
        entrances[site.body].push(Entrance { start: Start::Resume(id), body: site.body });
    }

    let shared = || (0..bodies.len()).filter(|&index| is_shared[index]);
    let shared_size: usize = shared().map(|index| bodies[index].size).sum();
    let shared_weight: usize = shared().map(|index| weights[index]).sum();
    let limit = KERNEL_SIZE.max(SHARED_CODE_RATIO * shared_size);
    let mut kernels = Vec::new();
    let mut open: Vec<_> =
        shared().flat_map(|index| std::mem::take(&mut entrances[index])).collect();
    let (mut size, mut weight) = (shared_size, shared_weight);
    for (index, entrances) in entrances.into_iter().enumerate().filter(|(_, it)| !it.is_empty()) {
        let body = &bodies[index];
        if !sites.returns_directly(body.shader.stage) {
            kernels.push(entrances);
            continue;
        }
        if size + body.size > limit || weight + weights[index] > MAX_SIZE {
            kernels.push(std::mem::take(&mut open));
            (size, weight) = (shared_size, shared_weight);
        }
        open.extend(entrances);
        size += body.size;
        weight += weights[index];
    }
    kernels.push(open);
    kernels.retain(|entrances| !entrances.is_empty());
    for entrances in &mut kernels {
        entrances.sort_by_key(|entrance| entrance.start);
    }
    kernels
}

/// How shaders get back to their callers.
struct Returns {
    /// For each body, whether some shader goes on with its code directly.
    is_shared: Vec<bool>,
    /// For each site, whether some shader spawns its continuation.
    is_spawned: Vec<bool>,
}

impl Returns {
    fn find(bodies: &[Body], sites: &Sites) -> Self {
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
        Self { is_shared, is_spawned }
    }
}

/// An upper bound on what each body adds to a kernel, in the units of [`MAX_SIZE`].
fn weigh(bodies: &[Body], sites: &Sites) -> Vec<usize> {
    // Most pipelines are far below the limit, and need no exact count.
    let negligible = MAX_SIZE / 4 / bodies.len().max(1);
    let weight =
        |body: &Body| size_or_bound(&body.shader.function, negligible) + overhead(body, sites);
    bodies.iter().map(weight).collect()
}

/// Whether each shader that would return directly fits into a kernel beside the callers' code.
fn direct_returns_fit(bodies: &[Body], sites: &Sites, weights: &[usize]) -> bool {
    let (mut shared, mut others, mut largest) = (0, 0, 0);
    let is_shared = Returns::find(bodies, sites).is_shared;
    for ((body, is_shared), &weight) in bodies.iter().zip(is_shared).zip(weights) {
        if is_shared {
            shared += weight;
        } else if sites.returns_directly(body.shader.stage) {
            (others, largest) = (others + weight, largest.max(weight));
        }
    }
    shared + others <= MAX_SIZE || shared <= MAX_COPIED_SIZE && shared + largest <= MAX_SIZE
}

/// An upper bound on the instructions that join a body to the rest of its kernel.
fn overhead(body: &Body, sites: &Sites) -> usize {
    // A case of a switch, the choice of a record or a message, and a load or a store and an
    // argument for each dword of the payload.
    let way = |words: u32| 32 + 2 * words as usize;
    let widest = sites.families.iter().map(|family| family.kind.words).max().unwrap_or(0);
    let (entrances, exits) = (2, sites.callers(body.shader.stage).count().max(1));
    // A site has its message, its entrance, and its case in a dispatcher.
    (entrances + exits + 3 * body.calls.len()) * way(widest)
}
