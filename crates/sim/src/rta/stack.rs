//! What a hardware stack holds: hits, rays and the traversal's state (raytracing.md 3.3 and 3.4).

use smallvec::SmallVec;
use xelift_isa::RayFormat::{self, Addressed, Indexed};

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
/// What stands for 1 in a barycentric coordinate of 24 bits.
const FRACTION_ONE: u32 = (1 << 24) - 1;
/// The bits above a short index delta. No source says that hardware clears them, so they are set.
const STATUS_PADDING: u32 = 0x7F << 5;

/// How a ray or a hit names a shader record.
#[derive(Clone, Copy)]
pub(super) enum RecordName {
    Address(u64),
    /// In the table that the globals name.
    Index(u32),
}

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

#[derive(Clone)]
pub(super) struct MemRay(Fields<64>, RayFormat);

impl MemRay {
    pub fn new(format: RayFormat, bytes: &[u8]) -> Result<Self> {
        let ray = Self(prefix(bytes), format);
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

    pub fn format(&self) -> RayFormat {
        self.1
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
        self.0.address(32, self.1)
    }

    pub fn flags(&self) -> u32 {
        match self.1 {
            Addressed => self.0.u32(36) >> 16,
            Indexed => self.0.u32(48) & 0xFFFF,
        }
    }

    pub fn has(&self, flag: RayFlag) -> bool {
        self.flags() >> flag as u32 & 1 == 1
    }

    pub fn mask(&self) -> u8 {
        self.0.0[if self.1 == Indexed { 50 } else { 62 }]
    }

    pub fn miss(&self) -> RecordName {
        match self.1 {
            Addressed => RecordName::Address(self.0.address(48, Addressed)),
            Indexed => RecordName::Index(self.0.u32(56) & 0xFFFF),
        }
    }

    pub fn hit_group(&self, contribution: u32, shader_index: u32) -> RecordName {
        let index = |multiplier: u8| {
            u64::from(contribution) + u64::from(multiplier) * u64::from(shader_index)
        };
        match self.1 {
            Addressed => {
                let offset = (self.0.u64(40) >> 48) * index(self.0.0[55]);
                RecordName::Address(self.0.address(40, Addressed).wrapping_add(offset))
            }
            Indexed => {
                RecordName::Index(self.0.u32(52).wrapping_add(index(self.0.0[58] & 15) as u32))
            }
        }
    }

    /// The ray as an instance sees it.
    pub fn entering(&self, instance: &Instance) -> Self {
        let mut fields = Fields(self.0.0);
        let (origin, direction) = instance.to_object(self.origin(), self.direction());
        for (index, value) in origin.into_iter().chain(direction).enumerate() {
            fields.set(4 * index, &value.to_le_bytes());
        }
        let (leaf, bytes) = if self.1 == Indexed { (40, 8) } else { (56, 6) };
        fields.set(32, &instance.root().to_le_bytes()[..bytes]);
        fields.set(leaf, &instance.address.to_le_bytes()[..bytes]);
        Self(fields, self.1)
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
    pub group: RecordName,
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

    pub fn barycentrics(&self, format: RayFormat) -> [f32; 2] {
        [4, 8].map(|at| match format {
            Addressed => self.0.f32(at),
            Indexed => (self.0.u32(at) & FRACTION_ONE) as f32 / FRACTION_ONE as f32,
        })
    }

    /// Which of its leaf's primitives it is on.
    pub fn index_in_leaf(&self) -> u32 {
        self.0.u32(12) >> 20 & 15
    }

    pub fn index_delta(&self, format: RayFormat) -> u32 {
        self.0.u32(12) & if format == Indexed { 0x1F } else { 0xFFFF }
    }

    /// The addresses of the primitive's leaf and of the instance's.
    pub fn leaves(&self, format: RayFormat) -> [u64; 2] {
        [16, 24].map(|at| match format {
            Addressed => canonical(self.0.u64(at) << 6),
            Indexed => self.0.u64(at) & !63,
        })
    }

    pub fn group(&self, format: RayFormat) -> RecordName {
        match format {
            Addressed => RecordName::Address(canonical(
                16 * (self.0.u64(16) >> 42 | self.0.u64(24) >> 42 << 22),
            )),
            Indexed => {
                let [a, b, c, d] = [7, 11, 16, 24].map(|at| u32::from(self.0.0[at]));
                RecordName::Index(a | b << 8 | (c & 63) << 16 | (d & 63) << 22)
            }
        }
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
        let instance = self.instance.unwrap_or(0);
        let (bits, leaves) = match self.group {
            RecordName::Address(record) => {
                let record = (record & ADDRESS_BITS) / 16;
                let pointer = |leaf: u64, record: u64| ((leaf & ADDRESS_BITS) / 64) | record << 42;
                (bits, [pointer(self.leaf, record), pointer(instance, record >> 22)])
            }
            RecordName::Index(index) => {
                for (axis, &weight) in self.parameters[1..].iter().enumerate() {
                    let fraction = (f64::from(weight) * f64::from(FRACTION_ONE)).round() as u32;
                    let dword = fraction.min(FRACTION_ONE) | index >> (8 * axis) << 24;
                    fields.set(4 + 4 * axis, &dword.to_le_bytes());
                }
                let pointer = |leaf: u64, index: u32| leaf | u64::from(index & 63);
                (
                    bits | STATUS_PADDING,
                    [pointer(self.leaf, index >> 16), pointer(instance, index >> 22)],
                )
            }
        };
        fields.set(12, &bits.to_le_bytes());
        fields.set(16, leaves.map(u64::to_le_bytes).as_flattened());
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
