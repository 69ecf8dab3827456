//! What a hardware stack holds: hits, rays and the traversal's state (raytracing.md 3.3 and 3.4).

use smallvec::SmallVec;

use super::bvh::{Instance, NodeType};
use super::{Fields, canonical, refuse};
use crate::fault::Result;
use crate::noise;

pub(super) const COMMITTED: u64 = 0;
pub(super) const POTENTIAL: u64 = 32;
pub(super) const WORLD_RAY: u64 = 64;
pub(super) const OBJECT_RAY: u64 = 128;
pub(super) const TRAIL: u64 = 192;
pub(super) const BYTES: u64 = 256;

const ADDRESS_BITS: u64 = (1 << 48) - 1;

fn prefix<const N: usize>(bytes: &[u8]) -> Fields<N> {
    Fields(*bytes.first_chunk().expect("the structure lies within its stack"))
}

#[derive(Clone, Copy)]
pub(super) enum RayFlag {
    Opaque,
    NotOpaque,
    TerminateOnFirstHit,
    SkipClosestHit,
    CullBackFaces,
    CullFrontFaces,
    CullOpaque,
    CullNonOpaque,
    SkipTriangles,
    SkipAabbs,
}

pub(super) struct MemRay(Fields<64>);

impl MemRay {
    pub fn new(bytes: &[u8]) -> Result<Self> {
        let ray = Self(prefix(bytes));
        match ray.flags() {
            ..0x400 => Ok(ray),
            flags => {
                Err(refuse(format!("the ray's flags {flags:#x} have hardware's own bits set")))
            }
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0.0
    }

    pub fn origin(&self) -> [f32; 3] {
        self.0.vector(0)
    }

    pub fn direction(&self) -> [f32; 3] {
        self.0.vector(12)
    }

    pub fn t_min(&self) -> f32 {
        self.0.f32(24)
    }

    pub fn t_max(&self) -> f32 {
        self.0.f32(28)
    }

    pub fn root(&self) -> u64 {
        self.0.address(32)
    }

    fn flags(&self) -> u32 {
        self.0.u32(36) >> 16
    }

    pub fn has(&self, flag: RayFlag) -> bool {
        self.flags() >> flag as u32 & 1 == 1
    }

    pub fn mask(&self) -> u8 {
        self.0.0[62]
    }

    pub fn miss_record(&self) -> u64 {
        self.0.address(48)
    }

    pub fn hit_record(&self, contribution: u32, shader_index: u32) -> u64 {
        let index = u64::from(contribution) + u64::from(self.0.0[55]) * u64::from(shader_index);
        self.0.address(40).wrapping_add((self.0.u64(40) >> 48) * index)
    }

    /// The ray as an instance sees it.
    pub fn entering(&self, instance: &Instance) -> Self {
        let mut fields = Fields(self.0.0);
        let (origin, direction) = instance.to_object(self.origin(), self.direction());
        for (index, value) in origin.into_iter().chain(direction).enumerate() {
            fields.set(4 * index, &value.to_le_bytes());
        }
        fields.set(32, &instance.root().to_le_bytes()[..6]);
        fields.set(56, &instance.address.to_le_bytes()[..6]);
        Self(fields)
    }
}

/// A `MemHit`.
pub(super) struct Hit(Fields<32>);

/// What the unit writes into a [`Hit`].
pub(super) struct Intersection {
    /// The distance t, and the barycentric coordinates u and v.
    pub parameters: [f32; 3],
    pub leaf_type: NodeType,
    pub index_delta: u32,
    pub index_in_leaf: u32,
    /// For a procedural primitive, this bit says instead whether it is opaque.
    pub is_front_face: bool,
    pub leaf: u64,
    pub instance: Option<u64>,
    pub record: u64,
}

impl Hit {
    pub fn new(bytes: &[u8]) -> Self {
        Self(prefix(bytes))
    }

    pub fn none(t: f32) -> Self {
        let mut fields = Fields([0; 32]);
        fields.set(0, &t.to_le_bytes());
        Self(fields)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0.0
    }

    pub fn t(&self) -> f32 {
        self.0.f32(0)
    }

    pub fn is_valid(&self) -> bool {
        self.0.u32(12) >> 16 & 1 == 1
    }

    pub fn is_triangle(&self) -> bool {
        self.0.u32(12) >> 17 & 7 == NodeType::Quad as u32
    }

    pub fn record(&self) -> u64 {
        canonical(16 * (self.0.u64(16) >> 42 | self.0.u64(24) >> 42 << 22))
    }
}

impl Intersection {
    pub fn encode(&self) -> Hit {
        let mut fields = Fields([0; 32]);
        for (index, value) in self.parameters.iter().enumerate() {
            fields.set(4 * index, &value.to_le_bytes());
        }
        // Only a triangle candidate arrives with its valid bit set (raytracing.md D15).
        let bits = self.index_delta
            | u32::from(self.leaf_type == NodeType::Quad) << 16
            | (self.leaf_type as u32) << 17
            | self.index_in_leaf << 20
            | u32::from(self.instance.is_some()) << 24
            | u32::from(self.is_front_face) << 27;
        fields.set(12, &bits.to_le_bytes());
        let record = (self.record & ADDRESS_BITS) / 16;
        let pointer = |leaf: u64, record: u64| ((leaf & ADDRESS_BITS) / 64) | record << 42;
        fields.set(16, &pointer(self.leaf, record).to_le_bytes());
        fields.set(24, &pointer(self.instance.unwrap_or(0), record >> 22).to_le_bytes());
        Hit(fields)
    }
}

/// Where a traversal has stopped. Hardware's form of this is not public, and no shader reads it.
pub(super) struct Trail {
    pub salt: u8,
    pub is_finished: bool,
    /// The BVH level of the candidate.
    pub level: u8,
    /// How many primitives of its list have been tried.
    pub primitives: u16,
    /// For each node above the candidate, how many children came before the one taken.
    pub ranks: SmallVec<[u8; 32]>,
}

impl Trail {
    /// Hardware's trail has three bits for each of this many internal nodes, on each BVH level.
    pub const NODES_PER_LEVEL: usize = 29;
    pub const DEEPEST: usize = 2 * Self::NODES_PER_LEVEL;

    pub fn start(salt: u8) -> Self {
        Self { salt, is_finished: false, level: 0, primitives: 0, ranks: SmallVec::new() }
    }

    fn checksum(fields: &Fields<64>) -> u32 {
        (0..15).fold(0, |sum, dword| noise::mix(sum, fields.u32(4 * dword).into())) as u32
    }

    pub fn encode(&self) -> [u8; 64] {
        let mut fields = Fields([0; 64]);
        fields.set(0, &[self.salt, self.is_finished.into(), self.level, self.ranks.len() as u8]);
        fields.set(4, &self.primitives.to_le_bytes());
        for (depth, rank) in self.ranks.iter().enumerate() {
            fields.0[6 + depth / 2] |= rank << (depth % 2 * 4);
        }
        fields.set(60, &Self::checksum(&fields).to_le_bytes());
        fields.0
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let fields = prefix::<64>(bytes);
        let [salt, is_finished, level, depth, ..] = fields.0;
        let is_sound =
            fields.u32(60) == Self::checksum(&fields) && usize::from(depth) <= Self::DEEPEST;
        let rank = |depth: usize| fields.0[6 + depth / 2] >> (depth % 2 * 4) & 15;
        is_sound.then(|| Self {
            salt,
            is_finished: is_finished != 0,
            level,
            primitives: fields.u32(4) as u16,
            ranks: (0..depth.into()).map(rank).collect(),
        })
    }
}
