//! The calling convention of libraries, under which a shader knows nothing of the others.
//!
//! A site leaves its callee four dwords at a fixed offset in the software stack: the address of the
//! KSP to return to, the link, and the offset of the payload. That KSP lies in the spare part of the
//! caller's own identifier, where IGC also keeps raygen's. So no table numbers the continuations of a
//! pipeline, the code needs no relocation, and a continuation is given its shader's local arguments.
//!
//! An identifier has room for few KSPs. A shader's sites take them in turn, and sites that share a
//! KSP are told apart by their number in the link.

use super::body::Body;
use super::grouping::Entrance;
use super::header::{Channel, Header};
use super::program::Start;
use super::sites::Sites;
use super::split;
use crate::{Error, ErrorKind, Pipeline, Result, Stage, ir};

/// Which KSPs of its identifier a shader's sites return to. The second KSP of a hit group starts its
/// any-hit or intersection shader. The fourth makes way for the place of the library's constants.
pub(super) fn return_slots(stage: Stage, has_constants: bool) -> &'static [u32] {
    let first = usize::from(stage == Stage::ClosestHit);
    &[1, 2, 3][first..3 - usize::from(has_constants)]
}

/// The largest frames of some shaders, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Frames {
    /// With the header of the stack, since raygen's frame is always the first.
    pub raygen: u32,
    /// Of closest-hit and miss shaders.
    pub hit: u32,
    pub callable: u32,
    /// Whether a closest-hit or miss shader can run within another of its stage.
    pub hits_nest: bool,
}

impl Frames {
    /// Room for the shaders of both.
    pub(crate) fn max(self, other: Self) -> Self {
        Self {
            raygen: self.raygen.max(other.raygen),
            hit: self.hit.max(other.hit),
            callable: self.callable.max(other.callable),
            hits_nest: self.hits_nest || other.hits_nest,
        }
    }

    /// The size of a software stack on which traces and calls nest so deeply.
    pub(crate) fn stack_bytes(self, recursion_depth: u32, callable_depth: u32) -> Result<u32> {
        // Without nesting there is at most a miss shader within a closest-hit shader.
        let hit_levels = if self.hits_nest { recursion_depth.max(1) } else { 2 };
        let levels =
            [(self.raygen, 1), (self.hit, hit_levels), (self.callable, callable_depth.max(1))];
        let sizes = levels.map(|(bytes, count)| bytes.saturating_mul(count));
        let total = sizes.into_iter().fold(0, u32::saturating_add);
        split::check_stack(total, Pipeline::MAX_BYTES).map(|()| total)
    }
}

/// Splits every body. Each frame but raygen's starts where its link says.
pub(super) fn split_all(bodies: &mut [Body], sites: &mut Sites, header: &Header) -> Result<Frames> {
    let mut frames = Frames { hits_nest: sites.hits_nest, ..Frames::default() };
    let by_body = sites.by_body(bodies.len());
    for (position, (body, ids)) in bodies.iter_mut().zip(by_body).enumerate() {
        let most = 1 << (u32::BITS - sites.link_shift(Channel::Ray));
        if ids.len() > most {
            let message =
                format!("a shader of a library can trace or call in at most {most} places");
            let error = Error::new(ErrorKind::Limit, message).in_function(&body.shader.function);
            return Err(body.blame(error));
        }
        let (largest, start) = match body.shader.stage {
            Stage::RayGen => (&mut frames.raygen, header.end()),
            Stage::Callable => (&mut frames.callable, 0),
            _ => (&mut frames.hit, 0),
        };
        *largest = split::split_body(body, &ids, sites, header, start)?.max(*largest);
        ir::trim(&mut body.shader.function, position);
    }
    Ok(frames)
}

/// A kernel for each body, with an entrance for its start and one for each KSP that it returns to.
pub(super) fn group(bodies: &[Body], sites: &Sites) -> Vec<Vec<Entrance>> {
    let kernel = |(index, (body, ids)): (usize, (&Body, Vec<_>))| {
        let mut starts = match body.id {
            _ if body.shader.stage == Stage::RayGen => vec![],
            Some(id) => vec![Start::Shader(id)],
            None => {
                vec![Start::Handler, Start::Empty(Channel::Ray), Start::Empty(Channel::Callable)]
            }
        };
        let slots = sites.return_slots(body.shader.stage);
        starts.extend(ids.into_iter().take(slots.len()).map(Start::Resume));
        starts.into_iter().map(|start| Entrance { start, body: index }).collect()
    };
    let kernels = bodies.iter().zip(sites.by_body(bodies.len())).enumerate().map(kernel);
    kernels.filter(|entrances: &Vec<_>| !entrances.is_empty()).collect()
}

/// Adds to the groups' identifiers the KSPs that their shaders' sites return to.
pub(super) fn add_returns(groups: &mut [[Option<Start>; 4]], bodies: &[Body], sites: &Sites) {
    let by_body = sites.by_body(bodies.len());
    // The bodies are in the order of their shaders, and the stand-in is last.
    let named = &bodies[..bodies.partition_point(|body| body.id.is_some())];
    for ksps in groups {
        let shader = ksps[0].and_then(Start::shader);
        if let Ok(index) = named.binary_search_by_key(&shader, |body| body.id) {
            let slots = sites.return_slots(bodies[index].shader.stage);
            for (&slot, &site) in slots.iter().zip(&by_body[index]) {
                ksps[slot as usize] = Some(Start::Resume(site));
            }
        }
    }
}
