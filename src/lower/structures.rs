//! What the ray-tracing unit reads and writes, as `docs/hardware/raytracing.md` lays it out.
//! Offsets are in bytes.

use crate::isa::RayFormat;

/// A hardware stack.
pub(crate) mod stack {
    pub(crate) const COMMITTED_HIT: u32 = 0;
    pub(crate) const POTENTIAL_HIT: u32 = 32;
    pub(crate) const WORLD_RAY: u32 = 64;
    pub(crate) const OBJECT_RAY: u32 = 128;
}

/// A MemRay.
pub(crate) mod ray {
    use super::RayFormat;

    pub(crate) const ORIGIN: u32 = 0;
    pub(crate) const DIRECTION: u32 = 12;
    pub(crate) const T_MIN: u32 = 24;
    pub(crate) const T_MAX: u32 = 28;
    /// The rest of the ray depends on its format.
    pub(crate) const ROOT: u32 = 32;

    /// Offsets of dwords.
    pub(crate) struct Fields {
        pub flags: u32,
        /// Where in that dword the flags start.
        pub flags_shift: u32,
        /// The mask is bits 23:16.
        pub mask: u32,
        pub instance_leaf: u32,
    }

    pub(crate) const fn fields(format: RayFormat) -> Fields {
        match format {
            RayFormat::Addressed => {
                Fields { flags: 36, flags_shift: 16, mask: 60, instance_leaf: 56 }
            }
            RayFormat::Indexed => Fields { flags: 48, flags_shift: 0, mask: 48, instance_leaf: 40 },
        }
    }
}

pub(crate) mod ray_flags {
    pub(crate) const TERMINATE_ON_FIRST_HIT: u32 = 0x4;
    pub(crate) const SKIP_CLOSEST_HIT: u32 = 0x8;
    pub(crate) const SKIP_TRIANGLES: u32 = 0x100;
    pub(crate) const SKIP_AABBS: u32 = 0x200;
    /// Higher bits have meanings of the hardware's own.
    pub(crate) const ALL: u32 = 0x3FF;
}

/// A MemHit.
pub(crate) mod hit {
    pub(crate) const WORDS: u32 = 8;
    pub(crate) const T: u32 = 0;
    pub(crate) const BARYCENTRICS: u32 = 4;
    /// With indexed rays, a barycentric is a fraction in these bits, which are all set for 1.
    pub(crate) const FRACTION: u32 = 0xFF_FFFF;
    pub(crate) const STATUS: u32 = 12;
    pub(crate) const PRIMITIVE_LEAF: u32 = 16;
    pub(crate) const INSTANCE_LEAF: u32 = 24;
}

/// The bits of [`hit::STATUS`].
pub(crate) mod status {
    use super::RayFormat;

    pub(crate) const VALID: u32 = 1 << 16;
    /// The leaf type is 4 for a quad and 3 for a procedural leaf, so its top bit decides.
    pub(crate) const TRIANGLE: u32 = 1 << 19;
    pub(crate) const INDEX_IN_LEAF_SHIFT: u32 = 20;
    pub(crate) const FRONT_FACE: u32 = 1 << 27;
    /// What the same bit means for a procedural candidate.
    pub(crate) const OPAQUE: u32 = FRONT_FACE;
    pub(crate) const DONE: u32 = 1 << 28;

    pub(crate) const fn primitive_delta(format: RayFormat) -> u32 {
        match format {
            RayFormat::Addressed => 0xFFFF,
            RayFormat::Indexed => 0x1F,
        }
    }
}

/// A quad or a procedural leaf.
pub(crate) mod primitive {
    pub(crate) const GEOMETRY_INDEX: u32 = 4;
    pub(crate) const QUAD_FIRST_INDEX: u32 = 8;
    /// Bits 21:16 choose the vertices of the second triangle.
    pub(crate) const QUAD_SECOND_TRIANGLE: u32 = 12;
    pub(crate) const QUAD_VERTICES: u32 = 16;
    pub(crate) const PROCEDURAL_INDICES: u32 = 12;
}

/// An instance leaf.
pub(crate) mod instance {
    use super::RayFormat;

    pub(crate) const CUSTOM_INDEX: u32 = 72;
    pub(crate) const INDEX: u32 = 76;
    /// Each matrix keeps its last column beside the other matrix.
    pub(crate) const WORLD_TO_OBJECT_COLUMNS: [u32; 4] = [16, 28, 40, 116];
    pub(crate) const OBJECT_TO_WORLD_COLUMNS: [u32; 4] = [80, 92, 104, 52];

    pub(crate) const fn contribution(format: RayFormat) -> u32 {
        match format {
            RayFormat::Addressed => 4,
            RayFormat::Indexed => 0,
        }
    }
}

/// Control values of the TraceRay message, each with the BVH level that it is sent at.
pub(crate) mod control {
    pub(crate) const INITIAL: u32 = 0;
    pub(crate) const COMMIT: u32 = 2 << 8 | 1;
    pub(crate) const CONTINUE: u32 = 3 << 8 | 1;
}
