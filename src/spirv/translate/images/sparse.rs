//! Sparse residency. A residency code is 1 if all texels are resident, and otherwise 0.
//!
//! The code comes from a message of its own, since only the sampler can tell, and its answer may be
//! wrong for a depth comparison (isa.md 8). A shader that ignores the code does not pay for it.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::F32;
use spirv::Op;

use crate::spirv::emit::{Scalar, Scalars};
use crate::spirv::translate::Translator;
use crate::spirv::translate::types::{Layout, TypeRef};
use crate::spirv::words::Instruction;
use crate::{Intrinsic, Result};

impl Translator<'_> {
    /// The code for the texels of a lookup, if `inst` is a sparse instruction.
    pub(super) fn residency_code(
        &self,
        inst: Instruction,
        lookup: Intrinsic,
        args: &[Scalar],
    ) -> Option<Scalar> {
        use Intrinsic::*;
        let sparse = Op::ImageSparseSampleImplicitLod as u32..=Op::ImageSparseDrefGather as u32;
        if !sparse.contains(&(inst.op as u32)) && inst.op != Op::ImageSparseRead {
            return None;
        }
        // A comparison has its reference last, and a gather its channel.
        let (no_level, but_last) = (Scalar::zero(F32), &args[..args.len() - 1]);
        let (test, leading, last) = match lookup {
            ImageLoad | CoherentImageLoad => (ImageFetchResident, args, Some(Scalar::u32(0))),
            ImageFetch => (ImageFetchResident, args, None),
            ImageFetchSample => (ImageFetchSampleResident, args, None),
            ImageSample => (ImageSampleResident, args, None),
            // As in Mesa, a sample at the level stands in for the gather.
            ImageSampleCompare | ImageGatherLevel => (ImageSampleResident, but_last, None),
            ImageSampleGradients => (ImageSampleGradientsResident, args, None),
            ImageSampleGradientsCompare => (ImageSampleGradientsResident, but_last, Some(no_level)),
            _ => (ImageGatherResident, but_last, Some(Scalar::u32(0))),
        };
        Some(self.emit.call(test, &Scalars::from_iter(leading.iter().copied().chain(last)))[0])
    }

    /// The code in the type that a sparse result gives it, and the type of that result's texel.
    pub(super) fn sparse_result(&self, ty: TypeRef, code: Scalar) -> Result<(Scalar, TypeRef)> {
        let member = |index| self.types.member(ty.into(), index, Layout::Flat).map(|it| it.0.ty);
        Ok((self.emit.zero_extend(code, self.types.lane(member(0)?)?), member(1)?))
    }

    pub(super) fn texels_resident(&mut self, inst: Instruction) -> Result<()> {
        let code = self.scalar(inst.argument(0)?)?;
        self.define(inst, [self.emit.icmp(IntCC::NotEqual, code, code.like(0))])
    }
}
