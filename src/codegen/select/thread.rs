//! What a thread works out once, at its start: its lanes' numbers, launch IDs and stacks.

use cranelift_codegen::ir::StackSlot;

use super::builder::Builder;
use super::{Facts, Selector};
use crate::abi::layout::{globals, inline_data, stacks};
use crate::codegen::mir::{Class, MInst, Operand, Pair, VReg};
use crate::codegen::registers::{INLINE_DATA, STACK_IDS, THREAD_HEADER};
use crate::isa::DataType::{D, Ud, Uv, Uw};
use crate::isa::{AluOp, Exec, Reg, StateField};
use crate::{MemoryRegion, Target};

/// `cr0.0`: keep `df`, `f` and `hf` denormals.
const KEEP_DENORMALS: u32 = 0x4C0;
/// `cr0.0`: the thread may be preempted.
const PREEMPTIBLE: u32 = 1 << 14;
/// The dwords of r0 that hold the group's ID.
const GROUP_ID: [u32; 3] = [1, 6, 7];

/// Each value is made on first use, but in the prologue, so that it is there for every later one.
pub(super) struct Thread {
    pub globals: Pair,
    /// The globals that are kept in registers.
    pub window: Operand,
    lane_numbers: Option<Operand>,
    slot: Option<Operand>,
    frame: Option<Operand>,
    launch_id: Option<[Operand; 2]>,
    stacks: Vec<(MemoryRegion, Pair)>,
}

pub(super) fn inline_data(qword: u32) -> Pair {
    Pair::of_qword(Operand::grf(INLINE_DATA).offset(8 * qword))
}

pub(super) fn stack_ids() -> Operand {
    Operand::grf(STACK_IDS).view(Uw).with_stride(1)
}

impl Thread {
    pub(super) fn new(builder: &mut Builder, facts: &Facts) -> Self {
        let walker = facts.shader.stage.runs_in_walker();
        let globals = inline_data(if walker {
            inline_data::WALKER_GLOBALS
        } else {
            inline_data::SPAWNED_GLOBALS
        });
        let window = builder.in_prologue(|builder| facts.survey.globals.fetch(builder, globals));
        let stacks = Vec::new();
        Self {
            globals,
            window,
            lane_numbers: None,
            slot: None,
            frame: None,
            launch_id: None,
            stacks,
        }
    }

    /// Whether a register is one of the few that stay where they are, whatever the pressure.
    pub(super) fn holds(&self, vreg: VReg) -> bool {
        let pointers = self.stacks.iter().map(|(_, pointer)| pointer.low);
        pointers.chain([self.window]).any(|operand| operand.vreg() == Some(vreg))
    }
}

/// Puts the prologue in front of the entry block.
pub(super) fn finish(mut builder: Builder, facts: &Facts) {
    let control = Operand::fixed(Reg::Control);
    let change =
        |op, bits| MInst::alu(op, Exec::SCALAR, control, [control, Operand::immediate(bits)]);
    // A preempted thread may come back on another core, and `sr0` would no longer find its stacks.
    let pin = builder.target.description().has_preemption.then(|| change(AluOp::And, !PREEMPTIBLE));
    let denormals = builder.uses_floats.then(|| change(AluOp::Or, KEEP_DENORMALS));

    let body = &mut *builder.body;
    let before = body.insts.len();
    body.insts.splice(0..0, pin.into_iter().chain(denormals).chain(builder.prologue.drain(..)));
    for block in body.blocks.values_mut() {
        block.end += (body.insts.len() - before) as u32;
    }
    body.private_bytes = facts.survey.frame_bytes * builder.target.lanes();
}

/// Writes 0, 1, 2, … to the words of a register, one for each lane.
pub(in crate::codegen) fn number_lanes(
    target: Target,
    words: Operand,
) -> impl Iterator<Item = MInst> {
    let words = Operand { ty: Uw, stride: 1, ..words };
    let eight =
        |first: u32| Operand { ty: Uv, ..Operand::immediate(0x7654_3210 + first * 0x1111_1111) };
    (0..target.lanes())
        .step_by(8)
        .map(move |first| MInst::mov(Exec::unmasked(8), words.offset(2 * first), eight(first)))
}

fn word(value: u32) -> Operand {
    Operand::immediate(value).view(Uw)
}

/// Adds some fields of `sr0.0`, each shifted to its place.
fn add_state_fields(builder: &mut Builder, start: Operand, fields: &[StateField]) -> Operand {
    fields.iter().fold(start, |sum, field| {
        let bits = builder.alu(
            AluOp::And,
            Ud,
            [Operand::fixed(Reg::State), Operand::immediate(field.mask)],
        );
        builder.multiply_add(sum, bits, word(1 << field.shift))
    })
}

impl Selector<'_> {
    fn lane_numbers(&mut self) -> Operand {
        *self.thread.lane_numbers.get_or_insert_with(|| {
            self.builder.in_prologue(|builder| {
                let words = builder.register(Class::Run(1));
                number_lanes(builder.target, words).for_each(|inst| builder.push(inst));
                words.view(Uw).with_stride(1)
            })
        })
    }

    /// The index of this lane's stack ID among those of the whole chip.
    fn slot(&mut self) -> Operand {
        let fields = self.builder.target.description().core_fields;
        *self.thread.slot.get_or_insert_with(|| {
            self.builder.in_prologue(|builder| add_state_fields(builder, stack_ids(), fields))
        })
    }

    fn field(&self, offset: u32) -> Operand {
        self.resident(&(offset..offset + 4))
            .expect("the plan takes the first page before any other")
    }

    pub(super) fn stack_pointer(&mut self, region: MemoryRegion) -> Pair {
        if let Some(&(_, pointer)) = self.thread.stacks.iter().find(|known| known.0 == region) {
            return pointer;
        }
        let base = Pair::of_qword(self.field(match region {
            MemoryRegion::HotZone => globals::HOT_ZONE_BASE,
            MemoryRegion::SwStack => globals::SW_STACK_BASE,
            _ => globals::MEM_BASE,
        }));
        let low = self.stack_address(region, base.low);
        let mut pointer = Pair::new(low, base.high);
        // With immediate offsets, this one payload serves every access.
        if self.builder.target.description().has_address_offsets {
            pointer =
                Pair::of_qword(self.builder.in_prologue(|builder| builder.lane_qwords(pointer)));
        }
        self.thread.stacks.push((region, pointer));
        pointer
    }

    /// The low dword of the lane's stack. All stacks share the high one.
    fn stack_address(&mut self, region: MemoryRegion, base: Operand) -> Operand {
        let description = self.builder.target.description();
        if region == MemoryRegion::SyncStack {
            let lanes = self.lane_numbers();
            return self.builder.in_prologue(|builder| {
                let slot = add_state_fields(builder, lanes, description.core_fields);
                let slot = add_state_fields(builder, slot, description.thread_fields);
                let down = Operand::immediate(stacks::HARDWARE_STACK_BYTES).view(D).negated();
                let first = builder.add(base, down);
                builder.multiply_add(first, slot, down)
            });
        }
        let slot = self.slot();
        let stride = match region {
            MemoryRegion::SwStack => self.field(globals::SW_STACK_STRIDE),
            MemoryRegion::HotZone => word(stacks::HOT_ZONE_BYTES),
            _ => word(stacks::HARDWARE_STACK_BYTES),
        };
        self.builder.in_prologue(|builder| {
            if stride.constant().is_some() {
                return builder.multiply_add(base, slot, stride);
            }
            let offset = builder.multiply(slot, stride);
            builder.add(base, offset)
        })
    }

    /// Where the lane's frame starts in the thread's scratch, and where a stack slot lies in it.
    pub(super) fn stack_slot(&mut self, slot: StackSlot) -> (Operand, u32) {
        let (survey, lanes) = (&self.facts.survey, self.lane_numbers());
        let frame = *self.thread.frame.get_or_insert_with(|| {
            let sources = [lanes, word(survey.frame_bytes)];
            self.builder.in_prologue(|builder| builder.alu(AluOp::Mul, Ud, sources))
        });
        (frame, survey.slots[slot].unwrap_or_default())
    }

    /// A walker thread covers one tile of the launch, row by row.
    pub(super) fn launch_id(&mut self, axis: usize) -> Operand {
        let group = GROUP_ID.map(|dword| Operand::grf(THREAD_HEADER).offset(4 * dword));
        let lanes = self.lane_numbers();
        let [x, y] = *self.thread.launch_id.get_or_insert_with(|| {
            self.builder.in_prologue(|builder| {
                let shifts = inline_data(inline_data::WALKER_TILE_SHIFTS);
                let row = builder.alu(AluOp::Shr, Ud, [lanes, shifts.low]);
                // x = (group × width) + (lane - row × width)
                let tiles = builder.add(group[0], row.view(D).negated());
                let left = builder.alu(AluOp::Shl, D, [tiles, shifts.low]);
                let top = builder.alu(AluOp::Shl, Ud, [group[1], shifts.high]);
                [builder.add(left, lanes), builder.add(top, row)]
            })
        });
        [x, y, group[2]][axis].view(Ud)
    }
}
