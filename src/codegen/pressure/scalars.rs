//! Keeps uniform values in vector registers, where they can be spilled, when there are too many.
//!
//! Each dword is broadcast after it is written. An instruction that can read the vector does so, and
//! any other gets the value back from the first active lane. That is slow, but it takes hundreds of
//! live uniform values to come here.

use std::collections::BTreeSet;

use cranelift_codegen::entity::SecondaryMap;

use crate::codegen::KernelConfig;
use crate::codegen::builder::Builder;
use crate::codegen::live_ranges::LiveRange;
use crate::codegen::mir::{
    Body, Class, DST, EdgeValues, Layout, MBlock, MInst, MOp, Operand, Terminator, VReg,
};
use crate::isa::Exec;

/// One instruction's operands, and the values that finding the first lane takes.
const TEMPORARIES: usize = 8;

/// Leaves at most `limit` scalars live at any point.
pub(super) fn move_to_vectors(
    body: &mut Body,
    config: KernelConfig,
    ranges: &[LiveRange],
    limit: usize,
) {
    let mut vectors = SecondaryMap::<VReg, Option<[VReg; 2]>>::new();
    for victim in choose_victims(ranges, limit - TEMPORARIES) {
        vectors[victim] = Some([(); 2].map(|()| body.vreg(Class::Vector)));
    }
    let homes = VectorHomes(vectors);
    body.rewrite(|body, block, insts| {
        let builder = &mut Builder::new(config, body);
        insts.iter().for_each(|inst| homes.append(builder, *inst));
        homes.pass_as_vectors(builder, block);
    });
}

/// The parameters, so that no jump has to fetch all its arguments at once; and then, wherever too
/// many are live, the one that ends last.
fn choose_victims(ranges: &[LiveRange], limit: usize) -> Vec<VReg> {
    let mut victims = Vec::from_iter(ranges.iter().filter(|it| it.is_on_edge()).map(|it| it.vreg));
    let mut live = BTreeSet::new();
    for range in ranges.iter().filter(|range| !range.is_on_edge()) {
        while live.first().is_some_and(|&(end, _)| end < range.start) {
            live.pop_first();
        }
        live.insert((range.end, range.vreg));
        if live.len() > limit {
            victims.extend(live.pop_last().map(|(_, vreg)| vreg));
        }
    }
    victims
}

/// For each victim, the vectors that hold its two dwords.
struct VectorHomes(SecondaryMap<VReg, Option<[VReg; 2]>>);

impl VectorHomes {
    fn of(&self, operand: Operand) -> Option<[Operand; 2]> {
        Some(self.0[operand.vreg()?]?.map(|vreg| Operand::of(vreg, Class::Vector)))
    }

    fn append(&self, builder: &mut Builder, original: MInst) {
        let (mut inst, mut broadcasts) = (original, Vec::new());
        let masked = builder.config.masked();
        let takes_vectors = matches!(original.op, MOp::Alu(_) | MOp::Copy)
            && original.exec == masked
            && (original.takes_any_stride()
                || original.dst.pitch() == 4 && original.srcs[0].ty.bytes() <= 4);
        for (index, operand) in inst.operands_mut().enumerate() {
            let Some(vectors) = self.of(*operand) else { continue };
            if takes_vectors && operand.ty.bytes() == 4 {
                let vector = vectors[usize::from(operand.byte / 4)];
                *operand = Operand { modifier: operand.modifier, ..vector.view(operand.ty) };
                continue;
            }
            let scalar = builder.register(Class::Scalar);
            operand.base = scalar.base;
            for part in original.parts(index, Layout::Scalars, builder.config.row_bytes()) {
                let (dword, vector) = (scalar.offset(4 * part), vectors[part as usize]);
                if index == DST {
                    broadcasts.push(MInst::mov(masked, vector, dword));
                } else {
                    let value = builder.first_lane_without_flag(vector);
                    builder.push(MInst::mov(Exec::SCALAR, dword, value));
                }
            }
        }
        builder.push(inst);
        broadcasts.into_iter().for_each(|broadcast| builder.push(broadcast));
    }

    fn vector_for(&self, dword: Operand) -> Option<Operand> {
        Some(self.of(dword)?[usize::from(dword.byte / 4)])
    }

    /// Turns a block's scalar parameters, and the scalar arguments of its jump, into vector ones.
    fn pass_as_vectors(&self, builder: &mut Builder, block: MBlock) {
        let mut data = builder.body.blocks[block].clone();
        let mut convert = |EdgeValues { vectors, scalars }: &mut EdgeValues| {
            let as_vector =
                |dword| self.vector_for(dword).unwrap_or_else(|| builder.in_vector(dword));
            vectors.extend(scalars.drain(..).map(as_vector).filter_map(Operand::vreg));
        };
        convert(&mut data.parameters);
        if let Terminator::Jump { arguments, .. } = &mut data.terminator {
            convert(arguments);
        }
        builder.body.blocks[block] = data;
    }
}
