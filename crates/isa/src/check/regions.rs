//! Where the elements of operands may lie.

use std::ops::Range;

use super::types::{has_modifier, mixes_floats};
use super::{Verdict, forbid, require};
use crate::{Alu, AluOp, DataType, Encoding, Place, Reg, Region, Src, Target};

/// A register operand.
#[derive(Clone, Copy)]
struct Operand {
    place: Place,
    region: Region,
    ty: DataType,
}

impl Operand {
    fn reg(self) -> Option<Reg> {
        match self.place {
            Place::Direct { reg, .. } => Some(reg),
            _ => None,
        }
    }

    /// The operand's byte offset in its register, which is unknown if it is indirect.
    fn offset(self) -> Option<u32> {
        match self.place {
            Place::Direct { byte, .. } => Some(byte.into()),
            _ => None,
        }
    }

    fn size(self) -> u32 {
        self.ty.bytes().into()
    }

    /// Bytes from one lane's element to the next, if that is always the same.
    fn pitch(self, lanes: u8) -> Option<u32> {
        Some(u32::from(self.region.stride(lanes)?) * self.size())
    }

    /// Where in the register file a lane's element is, for a direct GRF operand.
    fn bytes(self, target: Target, lane: u8) -> Option<Range<u32>> {
        let Place::Direct { reg: Reg::Grf(grf), byte } = self.place else { return None };
        let first = u32::from(grf.0) * target.grf_bytes() + u32::from(byte);
        let start = first + self.region.element(lane.into()) * self.size();
        Some(start..start + self.size())
    }

    fn grf(self, target: Target, lane: u8) -> Option<u32> {
        Some(self.bytes(target, lane)?.start / target.grf_bytes())
    }
}

/// IGC keeps a float source in place even where dst is an integer. Mesa does not.
pub(super) fn check_float_sources(lanes: u8, alu: &Alu) -> Verdict {
    let dst =
        Operand { place: alu.dst.place, region: Region::strided(alu.dst.stride), ty: alu.dst.ty };
    let stays = |src: &Src| match *src {
        Src::Reg { place, region, ty, .. } if ty.is_float() => {
            lies_like(lanes, dst, Operand { place, region, ty })
        }
        _ => true,
    };
    require(
        alu.sources().iter().all(stays),
        "a float source must be a scalar, or have dst's pitch and offset",
    )
}

pub(super) fn check(target: Target, lanes: u8, alu: &Alu) -> Verdict {
    if alu.op.is_extended() {
        return Ok(());
    }
    let region = Region::strided(alu.dst.stride);
    let dst = Operand { place: alu.dst.place, region, ty: alu.dst.ty };
    let execution_size = alu.source_types().fold(2, |size, ty| size.max(ty.bytes().into()));
    check_span(target, lanes, dst)?;
    if lanes > 1 {
        check_dst(target, lanes, alu, dst, execution_size)?;
    }
    for (index, &src) in alu.sources().iter().enumerate() {
        match src {
            Src::Imm { ty, .. } if ty.is_vector() => require(
                dst.offset().unwrap_or(0).is_multiple_of(16)
                    && alu.dst.stride * dst.ty.bytes() == ty.bytes(),
                "a vector immediate needs a 16-aligned dst with the pitch of its elements",
            )?,
            Src::Reg { place, region, ty, .. } => {
                let src = Operand { place, region, ty };
                if alu.op.source_count() < 3 {
                    check_shape(target, lanes, src)?;
                }
                check_span(target, lanes, src)?;
                // IGC converts between packed `f` and packed `hf`.
                let converts_half = alu.op == AluOp::Mov
                    && matches!(
                        (dst.ty, ty),
                        (DataType::F, DataType::Hf) | (DataType::Hf, DataType::F)
                    );
                if dst.ty.is_float() && !converts_half || dst.size() == 8 || execution_size == 8 {
                    check_aligned_lanes(lanes, dst, src)?;
                }
                if index == 2 {
                    require(
                        lies_like(lanes, dst, src),
                        "src2 must be a scalar, or have dst's pitch and offset",
                    )?;
                }
                if target.description().encoding == Encoding::Xe2 && index < 2 {
                    check_subdword(target, lanes, dst, src, index)?;
                }
                check_halves(target, lanes, dst, src)?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn check_span(target: Target, lanes: u8, operand: Operand) -> Verdict {
    let last = (0..lanes).filter_map(|lane| operand.grf(target, lane)).max();
    forbid(
        operand.grf(target, 0).zip(last).is_some_and(|(first, last)| last > first + 1),
        "an operand must not span more than two GRFs",
    )
}

fn check_shape(target: Target, lanes: u8, src: Operand) -> Verdict {
    let Region { vertical, width, horizontal } = src.region;
    require(width <= lanes, "a region must not be wider than the execution size")?;
    forbid(width == 1 && horizontal != 0, "a region of width 1 needs horizontal stride 0")?;
    if let Place::IndirectRows { .. } = src.place {
        return forbid(
            src.ty.is_float() || src.size() == 8 || lanes / width > 16,
            "an address for each row serves at most 16 rows of integers up to 32 bits",
        );
    }
    forbid(
        width == lanes && horizontal != 0 && vertical != width * horizontal,
        "a region of one row needs a vertical stride of that row's length",
    )?;
    forbid(vertical == 0 && horizontal == 0 && width != 1, "a scalar region must have width 1")?;
    forbid(lanes == 1 && vertical != 0, "the source of a single lane must be `<0;1,0>`")?;
    require(
        (0..lanes)
            .step_by(width.into())
            .all(|lane| src.grf(target, lane) == src.grf(target, lane + width - 1)),
        "a row must not cross a GRF",
    )
}

fn check_dst(target: Target, lanes: u8, alu: &Alu, dst: Operand, execution_size: u32) -> Verdict {
    let (pitch, offset) = (u32::from(alu.dst.stride) * dst.size(), dst.offset().unwrap_or(0));
    let copies_bytes = alu.op == AluOp::Mov
        && !alu.saturate
        && !has_modifier(&alu.srcs[0])
        && alu.source_types().all(|ty| ty.bytes() == 1);
    forbid(pitch == 1 && !copies_bytes, "only a plain byte `mov` can write packed bytes")?;

    let to_half = |from: DataType, to: DataType| !from.is_float() && to == DataType::Hf;
    forbid(
        alu.source_types().any(|ty| to_half(ty, dst.ty) || to_half(dst.ty, ty))
            && (pitch != 4 || offset % 4 != 0),
        "between integers and `hf`, dst must have a dword for each lane",
    )?;
    // A byte may also sit in the second byte of its slot, and IGC spreads bytes further than that.
    let slack = u32::from(dst.size() == 1);
    let has_pitch = pitch == execution_size || dst.size() == 1 && pitch > execution_size;
    forbid(
        dst.size() < execution_size
            && !(copies_bytes || mixes_floats(alu))
            && (!has_pitch || offset % execution_size > slack),
        "a narrower dst must have the pitch and alignment of the execution type",
    )?;

    let in_first = (0..lanes).filter(|&lane| dst.grf(target, lane) == dst.grf(target, 0)).count();
    forbid(
        matches!(alu.op, AluOp::Math(_)) && ![lanes, lanes / 2].contains(&(in_first as u8)),
        "`math` must split its dst evenly between two GRFs",
    )
}

/// The float and 64-bit pipes cannot move data between lanes.
fn check_aligned_lanes(lanes: u8, dst: Operand, src: Operand) -> Verdict {
    require(
        [dst, src].iter().all(|operand| {
            matches!(operand.reg(), None | Some(Reg::Grf(_) | Reg::Null | Reg::Accumulator(_)))
        }),
        "float and 64-bit instructions name no architecture register but null and accumulators",
    )?;
    require(
        lies_like(lanes, dst, src),
        "sources of float and 64-bit instructions must be scalar, or have dst's pitch and offset",
    )
}

/// Whether a source is a scalar, or has each lane's element where `dst` has it.
fn lies_like(lanes: u8, dst: Operand, src: Operand) -> bool {
    let offsets = src.offset().zip(dst.offset());
    src.pitch(lanes) == Some(0)
        || src.offset().is_none()
        || src.pitch(lanes) == dst.pitch(lanes) && offsets.is_none_or(|(a, b)| a == b)
}

/// Xe2 gathers spread bytes and words into a tighter dst only from matching positions.
fn check_subdword(target: Target, lanes: u8, dst: Operand, src: Operand, index: usize) -> Verdict {
    let (Some(dst_pitch @ 1..4), Some(src_pitch)) = (dst.pitch(lanes), src.pitch(lanes)) else {
        return Ok(());
    };
    let is_spread = src_pitch >= 4 || dst_pitch == 1 && src_pitch >= 2;
    let Some((dst_offset, src_offset)) = dst.offset().zip(src.offset()) else { return Ok(()) };
    if src.size() >= 4 || !is_spread {
        return Ok(());
    }
    let slots = target.grf_bytes() / src_pitch;
    let is_tied = dst_offset / dst_pitch % slots == src_offset / src_pitch;
    require(
        is_tied && src_pitch <= if index == 0 && src.size() == 1 { 4 * dst_pitch } else { 4 },
        "a spread byte or word source must start at the same element as a tighter dst",
    )
}

/// An instruction whose dst spans two GRFs runs as two halves, one after the other.
fn check_halves(target: Target, lanes: u8, dst: Operand, src: Operand) -> Verdict {
    if dst.grf(target, 0) == dst.grf(target, lanes - 1) {
        return Ok(());
    }
    let mut written = (0..lanes / 2).filter_map(|lane| dst.bytes(target, lane));
    let read = (lanes / 2..lanes).filter_map(|lane| src.bytes(target, lane));
    forbid(
        written.any(|w| read.clone().any(|r| r.start < w.end && w.start < r.end)),
        "the first half of a wide instruction must not write what its second half reads",
    )
}
