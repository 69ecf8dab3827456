//! Splits tuples into their parts: vector registers, or scalar ones for a uniform tuple.
//!
//! An instruction that names one part simply names the new register. One that needs the tuple gets a
//! temporary, which is filled just before it or emptied just after it.

use cranelift_codegen::entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::codegen::KernelConfig;
use crate::codegen::config::Row;
use crate::codegen::live_ranges::LiveRange;
use crate::codegen::mir::{Base, Body, Class, DST, Layout, MInst, Operand, Terminator, VReg};
use crate::codegen::regalloc::scan::{Eviction, Packing};
use crate::codegen::regalloc::{Location, Locations};
use crate::isa::Exec;

/// For each tuple, a bit for each part that something reads.
fn read_parts(body: &Body, config: KernelConfig) -> SecondaryMap<VReg, u128> {
    let (mut read, row_bytes) = (SecondaryMap::new(), config.row_bytes());
    let tuple = |operand: &Operand| {
        let vreg = operand.vreg()?;
        let Class::Tuple { layout, .. } = body.vregs[vreg].class else { return None };
        Some((vreg, layout))
    };
    for inst in &body.insts {
        for (index, source) in inst.srcs.iter().enumerate() {
            let Some((vreg, layout)) = tuple(source) else { continue };
            inst.parts(index, layout, row_bytes).for_each(|part| read[vreg] |= 1 << part);
        }
    }
    for argument in body.blocks.values().flat_map(|data| &data.terminator.arguments().scalars) {
        let Some((vreg, layout)) = tuple(argument) else { continue };
        read[vreg] |= 1 << layout.part_at(argument.byte, row_bytes);
    }
    read
}

/// Returns the first row after the temporaries, which follow the packed tuples.
pub(super) fn split(
    body: &mut Body,
    config: KernelConfig,
    packing: &Packing,
    locations: &mut Locations,
) -> u8 {
    let mut splitter = Splitter {
        config,
        locations,
        victims: SecondaryMap::new(),
        parts: FxHashMap::default(),
        next_temporary: packing.end,
    };
    let read = read_parts(body, config);
    for &Eviction { range: LiveRange { vreg, class, .. }, can_be_written } in &packing.evicted {
        let (layout, read_parts) = (class.layout(), read[vreg]);
        splitter.victims[vreg] = Some(Victim { layout, can_be_written, read_parts });
    }

    let mut end = packing.end;
    body.rewrite(|body, block, insts| {
        for inst in insts {
            splitter.next_temporary = packing.end;
            splitter.append(body, *inst);
            end = end.max(splitter.next_temporary);
        }
        let mut terminator =
            std::mem::replace(&mut body.blocks[block].terminator, Terminator::Exit);
        if let Terminator::Jump { arguments, .. } = &mut terminator {
            for argument in &mut arguments.scalars {
                if let Some((vreg, _)) = splitter.victim(*argument) {
                    *argument = splitter.in_part(body, vreg, Layout::Scalars, *argument);
                }
            }
        }
        body.blocks[block].terminator = terminator;
    });
    end
}

#[derive(Clone, Copy)]
struct Victim {
    layout: Layout,
    can_be_written: bool,
    read_parts: u128,
}

struct Splitter<'a> {
    config: KernelConfig,
    locations: &'a mut Locations,
    victims: SecondaryMap<VReg, Option<Victim>>,
    /// The register of each part. Two uniform parts share one, as the halves of a qword must.
    parts: FxHashMap<(VReg, u32), Operand>,
    next_temporary: u8,
}

impl Splitter<'_> {
    fn victim(&self, operand: Operand) -> Option<(VReg, Victim)> {
        let vreg = operand.vreg()?;
        Some((vreg, self.victims[vreg]?))
    }

    fn append(&mut self, body: &mut Body, original: MInst) {
        let (mut inst, mut copies_out) = (original, Vec::new());
        let row_bytes = self.config.row_bytes();
        for (index, operand) in inst.operands_mut().enumerate() {
            let Some((vreg, Victim { layout, can_be_written, read_parts })) = self.victim(*operand)
            else {
                continue;
            };
            if !original.needs_tuple(index, layout) {
                *operand = self.in_part(body, vreg, layout, *operand);
                continue;
            }
            let parts = original.parts(index, layout, row_bytes);
            // The rows that hold these parts, which for qwords come in pairs.
            let unit = if layout == Layout::Qwords { 2 * row_bytes } else { row_bytes };
            let [first, last] = [parts.start, parts.end - 1]
                .map(|it| layout.place_of(it, row_bytes).0 / unit * unit);
            let (tuple, start) = match index == DST && can_be_written {
                true => (vreg, 0),
                false => (self.temporary(body, (last + unit - first) / row_bytes, layout), first),
            };
            (operand.base, operand.byte) = (Base::Virtual(tuple), operand.byte - start as u16);

            let exec = if layout == Layout::Scalars { Exec::SCALAR } else { self.config.masked() };
            for part in parts.filter(|part| read_parts >> part & 1 == 1) {
                let (byte, stride) = layout.place_of(part, row_bytes);
                let within =
                    Operand::scalar(Base::Virtual(tuple)).offset(byte - start).with_stride(stride);
                let apart = self.part(body, vreg, layout, part);
                match index {
                    DST => copies_out.push(MInst::mov(exec, apart, within)),
                    _ => body.insts.push(MInst::mov(exec, within, apart)),
                }
            }
        }
        body.insts.push(inst);
        body.insts.extend(copies_out);
    }

    fn temporary(&mut self, body: &mut Body, rows: u32, layout: Layout) -> VReg {
        let vreg = body.vreg(Class::Tuple { rows: rows as u8, layout });
        self.locations[vreg] = Location { row: Row(self.next_temporary), byte: 0 };
        self.next_temporary += rows as u8;
        vreg
    }

    /// A part in its new register, as a dword.
    fn part(&mut self, body: &mut Body, tuple: VReg, layout: Layout, part: u32) -> Operand {
        let (class, key, byte) = match layout {
            Layout::Scalars => (Class::Scalar, part / 2, part % 2 * 4),
            _ => (Class::Vector, part, 0),
        };
        self.parts
            .entry((tuple, key))
            .or_insert_with(|| Operand::of(body.vreg(class), class))
            .offset(byte)
    }

    /// An operand that lies within one part, or one scalar qword, moved to the new register.
    fn in_part(
        &mut self,
        body: &mut Body,
        tuple: VReg,
        layout: Layout,
        operand: Operand,
    ) -> Operand {
        let part =
            self.part(body, tuple, layout, layout.part_at(operand.byte, self.config.row_bytes()));
        let stride = if layout == Layout::Qwords { operand.stride / 2 } else { operand.stride };
        Operand { base: part.base, byte: part.byte, stride, ..operand }
    }
}
