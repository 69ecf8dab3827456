//! A depth-first walk of a two-level hierarchy that can stop at a candidate and go on later.
//!
//! The order of a node's children depends only on the ray and the trail's salt, so the ranks of
//! the children taken are enough to find the place again.

use std::ops::ControlFlow::{self, Break, Continue};

use super::bvh::{self, BLOCK, Child, Instance, InstanceFlag, Leaf, NodeType};
use super::line::Line;
use super::refuse;
use super::stack::{Hit, Intersection, MemRay, RayFlag, Trail};
use crate::fault::{Result, not_modelled};
use crate::memory::Memory;

/// The most nodes that one ray may visit. Only a malformed hierarchy, whose nodes are shared over
/// and over, takes more.
const MOST_VISITS: u32 = 1 << 22;

pub(super) struct Traversal {
    pub ray: MemRay,
    pub best: Hit,
    pub trail: Trail,
    pub accepts_ties: bool,
}

/// A primitive that an any-hit or intersection shader must accept or ignore.
pub(super) struct Candidate {
    pub hit: Hit,
    /// The ray in the primitive's space.
    pub ray: MemRay,
}

/// Breaks with a candidate, or with none if the ray has been terminated.
type Searched = Result<ControlFlow<Option<Candidate>>>;

/// The top or the bottom level, with the ray in that level's space.
struct BvhLevel<'a> {
    ray: &'a MemRay,
    line: Line,
    instance: Option<&'a Instance>,
    /// How many nodes of the top level lie above this level's root.
    root_depth: usize,
}

struct TreeSearch<'a> {
    traversal: &'a mut Traversal,
    memory: &'a Memory,
    /// Whether it is still on its way back to the last candidate.
    is_retracing: bool,
    visits: u32,
}

impl Traversal {
    /// Walks on, and commits opaque triangles on the way.
    pub fn next_candidate(&mut self, memory: &Memory) -> Result<Option<Candidate>> {
        if !self.trail.is_finished {
            let ray = self.ray.clone();
            let is_retracing = !self.trail.ranks.is_empty();
            let mut walk = TreeSearch { traversal: self, memory, is_retracing, visits: 0 };
            if let Break(Some(candidate)) = walk.level(&ray, None, 0)? {
                return Ok(Some(candidate));
            }
        }
        self.trail.is_finished = true;
        Ok(None)
    }

    /// Accepts a triangle without asking a shader.
    pub fn commit(&mut self, hit: Hit) {
        self.best = hit;
        self.trail.is_finished |= self.ray.has(RayFlag::TerminateOnFirstHit);
    }
}

impl TreeSearch<'_> {
    fn level(&mut self, ray: &MemRay, instance: Option<&Instance>, depth: usize) -> Searched {
        let space = BvhLevel { ray, line: Line::of(ray), instance, root_depth: depth };
        if ray.root() == 0 || !space.line.is_finite() {
            return Ok(Continue(()));
        }
        self.node(&space, ray.root(), depth)
    }

    fn visit(&mut self) -> Result<()> {
        self.visits += 1;
        if self.visits > MOST_VISITS {
            return Err(refuse(format!(
                "a ray visits more than {MOST_VISITS} nodes and primitives"
            )));
        }
        Ok(())
    }

    /// Recurses at most [`Trail::DEEPEST`] times.
    fn node(&mut self, space: &BvhLevel, address: u64, depth: usize) -> Searched {
        if depth - space.root_depth == Trail::NODES_PER_LEVEL {
            return Err(refuse(format!(
                "the node at {address:#x} lies below {} others of its hierarchy, which is deeper \
                 than the hardware can follow",
                Trail::NODES_PER_LEVEL
            )));
        }
        self.visit()?;
        let mut children = bvh::children(self.memory, address, &space.line)?;
        // The order of children is undocumented (raytracing.md D10). Near ones first is quickest,
        // so most rays get that.
        let trail = &mut self.traversal.trail;
        children.sort_by(|a, b| a.t.total_cmp(&b.t));
        if trail.salt.is_multiple_of(4) {
            children.reverse();
        }
        let first =
            trail.ranks.get(depth).filter(|_| self.is_retracing).map_or(0, |&rank| rank.into());
        for (rank, child) in children.iter().enumerate().skip(first) {
            if !self.is_retracing {
                if child.t > self.traversal.best.t() {
                    continue;
                }
                let ranks = &mut self.traversal.trail.ranks;
                ranks.truncate(depth);
                ranks.push(rank as u8);
            }
            let walked = match child.ty {
                NodeType::Internal => self.node(space, child.address, depth + 1)?,
                NodeType::Instance => self.instance(space, child.address, depth + 1)?,
                NodeType::Quad | NodeType::Procedural => self.list(space, child)?,
            };
            if walked.is_break() {
                return Ok(walked);
            }
            self.is_retracing = false;
        }
        Ok(Continue(()))
    }

    fn instance(&mut self, space: &BvhLevel, address: u64, depth: usize) -> Searched {
        if space.instance.is_some() {
            return Err(not_modelled("an instance inside an instance"));
        }
        let instance = Instance::read(space.ray.format(), self.memory, address)?;
        if instance.mask() & space.ray.mask() == 0 {
            return Ok(Continue(()));
        }
        self.level(&space.ray.entering(&instance), Some(&instance), depth)
    }

    /// The primitives from a child's first to one that is marked as the last.
    fn list(&mut self, space: &BvhLevel, child: &Child) -> Searched {
        let tried = if self.is_retracing { self.traversal.trail.primitives } else { 0 };
        let mut leaf = Leaf::read(self.memory, child.address)?;
        let mut index = if child.ty == NodeType::Quad { 0 } else { child.first_primitive };
        for ordinal in 1..=u16::MAX {
            self.visit()?;
            let (count, is_last) = leaf.extent(child.ty, index);
            if ordinal > tried
                && index < count
                && let Some((intersection, is_opaque)) =
                    self.intersect(space, &leaf, child.ty, index)
            {
                let (hit, traversal) = (intersection.encode(), &mut *self.traversal);
                if child.ty == NodeType::Procedural || !is_opaque {
                    traversal.trail.primitives = ordinal;
                    traversal.trail.level = space.instance.is_some().into();
                    return Ok(Break(Some(Candidate { hit, ray: space.ray.clone() })));
                }
                traversal.commit(hit);
                if traversal.trail.is_finished {
                    return Ok(Break(None));
                }
            }
            index += 1;
            if is_last {
                return Ok(Continue(()));
            } else if index >= count {
                (leaf, index) = (Leaf::read(self.memory, leaf.address.wrapping_add(BLOCK))?, 0);
            }
        }
        Err(refuse(format!("the list of leaves at {:#x} has no end", child.address)))
    }

    /// A primitive that the ray meets and no flag culls, and whether it is opaque.
    fn intersect(
        &self,
        space: &BvhLevel,
        leaf: &Leaf,
        ty: NodeType,
        index: u32,
    ) -> Option<(Intersection, bool)> {
        let (ray, best) = (space.ray, self.traversal.best.t());
        let instance_has = |flag| space.instance.is_some_and(|instance| instance.has(flag));
        let is_opaque = ray.has(RayFlag::Opaque)
            || !ray.has(RayFlag::NotOpaque)
                && (instance_has(InstanceFlag::Opaque)
                    || !instance_has(InstanceFlag::NotOpaque) && leaf.is_opaque());
        let is_triangle = ty == NodeType::Quad;
        let skip = if is_triangle { RayFlag::SkipTriangles } else { RayFlag::SkipAabbs };
        let cull = if is_opaque { RayFlag::CullOpaque } else { RayFlag::CullNonOpaque };
        if leaf.mask() & ray.mask() == 0
            || ray.has(skip)
            || ray.has(cull) && leaf.is_culled_by_opacity()
        {
            return None;
        }

        let (parameters, is_front_face, index_delta) = if is_triangle {
            let crossing = space.line.cross(leaf.vertices(index))?;
            let t = crossing.parameters[0];
            let is_front_face = crossing.is_front_face != instance_has(InstanceFlag::FlipFacing);
            let cull = if is_front_face { RayFlag::CullFrontFaces } else { RayFlag::CullBackFaces };
            let is_near_enough = t < best || t == best && self.traversal.accepts_ties;
            if !is_near_enough || ray.has(cull) && !instance_has(InstanceFlag::NoCulling) {
                return None;
            }
            (crossing.parameters, is_front_face, leaf.index_delta(ray.format(), index))
        } else {
            ([best, 0.0, 0.0], is_opaque, 0)
        };
        let contribution = space.instance.map_or(0, Instance::contribution);
        let intersection = Intersection {
            parameters,
            leaf_type: ty,
            index_delta,
            index_in_leaf: index,
            is_front_face,
            leaf: leaf.address,
            instance: space.instance.map(|instance| instance.address),
            group: ray.hit_group(contribution, leaf.shader_index()),
        };
        Some((intersection, is_opaque))
    }
}
