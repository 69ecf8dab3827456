//! What a thread works out once, at its start: its lanes' numbers, launch IDs and stacks.

use cranelift_codegen::ir::StackSlot;

use super::Selector;
use super::frame::Frame;
use crate::MemoryRegion;
use crate::abi::layout::{globals, inline_data, stacks};
use crate::codegen::builder::{Builder, stack_ids};
use crate::codegen::config::{Entry, KernelConfig, THREAD_HEADER};
use crate::codegen::float_mode::KEEP_DENORMALS;
use crate::codegen::mir::{Layout, MInst, Operand, Pair};
use crate::codegen::preload::Preload;
use crate::isa::DataType::{D, Ud, Uv, Uw};
use crate::isa::{AluOp, Exec, Reg, StateField};

/// `cr0.0`: the thread may be preempted.
const PREEMPTIBLE: u32 = 1 << 14;
/// The dwords of r0 that hold the group's ID.
const GROUP_ID: [u32; 3] = [1, 6, 7];

/// Each value is made on first use, but in the prologue, so that it is there for every later one.
pub(super) struct Thread {
    pub globals: Pair,
    /// The first dword of the globals that are kept in registers.
    pub preloaded: Operand,
    frame: Frame,
    lane_numbers: Option<Operand>,
    stack_index: Option<Operand>,
    frame_start: Option<Operand>,
    launch_id: Option<[Operand; 2]>,
    stacks: Vec<(MemoryRegion, Pair)>,
}

pub(super) fn group_id(axis: usize) -> Operand {
    Operand::grf(THREAD_HEADER).offset(4 * GROUP_ID[axis])
}

pub(super) fn inline_data(config: KernelConfig, qword: u32) -> Pair {
    Pair::of_qword(Operand::grf(config.inline_data()).offset(8 * qword))
}

impl Thread {
    pub(super) fn new(builder: &mut Builder, preload: &Preload, frame: Frame) -> Self {
        let globals = inline_data(
            builder.config,
            match builder.config.entry {
                Entry::Walker | Entry::Compute => inline_data::WALKER_GLOBALS,
                Entry::Spawned => inline_data::SPAWNED_GLOBALS,
            },
        );
        Self {
            globals,
            preloaded: builder.in_prologue(|builder| fetch(builder, preload, globals)),
            frame,
            lane_numbers: None,
            stack_index: None,
            frame_start: None,
            launch_id: None,
            stacks: Vec::new(),
        }
    }

    /// Puts the prologue in front of the entry block.
    pub(super) fn finish(self, mut builder: Builder) {
        let control = Operand::fixed(Reg::Control);
        let change =
            |op, bits| MInst::alu(op, Exec::SCALAR, control, [control, Operand::immediate(bits)]);
        // A preempted thread may come back on another core, where `sr0` would not find its stacks.
        let pin =
            builder.config.description().has_preemption.then(|| change(AluOp::And, !PREEMPTIBLE));
        let denormals = builder.uses_floats.then(|| change(AluOp::Or, KEEP_DENORMALS));

        let body = &mut *builder.body;
        let before = body.insts.len();
        // The prologue serves every shader of the kernel, whichever has asked for it first.
        let prologue = builder.prologue.drain(..).map(|it| MInst { tag: Default::default(), ..it });
        body.insts.splice(0..0, pin.into_iter().chain(denormals).chain(prologue));
        for block in body.blocks.values_mut() {
            block.end += (body.insts.len() - before) as u32;
        }
        body.private_bytes = self.frame.bytes() as u32 * u32::from(builder.config.lanes);
    }
}

/// Loads the planned parts of the globals, one after the other. Returns their first dword.
fn fetch(builder: &mut Builder, preload: &Preload, globals: Pair) -> Operand {
    let rows = (preload.bytes() / builder.config.row_bytes()) as u8;
    let first = builder.tuple(rows, Layout::Opaque).with_stride(0);
    let mut dst = first;
    for piece in preload.pieces() {
        let bytes = piece.end - piece.start;
        builder.load_globals(dst, globals, piece.start, (bytes / 4) as u8);
        dst = dst.offset(bytes);
    }
    first
}

/// Writes 0, 1, 2, … to the words of a register, one for each lane.
pub(in crate::codegen) fn number_lanes(
    config: KernelConfig,
    words: Operand,
) -> impl Iterator<Item = MInst> {
    let words = Operand { ty: Uw, stride: 1, ..words };
    let eight =
        |first: u32| Operand { ty: Uv, ..Operand::immediate(0x7654_3210 + first * 0x1111_1111) };
    // The elements of a vector immediate end at 15.
    let upper = MInst::alu(AluOp::Add, Exec::unmasked(16), words.offset(32), [words, word(16)]);
    (0..config.lanes.min(16).into())
        .step_by(8)
        .map(move |first| MInst::mov(Exec::unmasked(8), words.offset(2 * first), eight(first)))
        .chain((config.lanes > 16).then_some(upper))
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
    pub(super) fn lane_numbers(&mut self) -> Operand {
        *self.thread.lane_numbers.get_or_insert_with(|| {
            self.builder.in_prologue(|builder| {
                let words = builder.tuple(1, Layout::Opaque);
                number_lanes(builder.config, words).for_each(|inst| builder.push(inst));
                words.view(Uw).with_stride(1)
            })
        })
    }

    /// The index of this lane's stack ID among those of the whole chip.
    fn stack_index(&mut self) -> Operand {
        if let Some(known) = self.thread.stack_index {
            return known;
        }
        let index = self.add_core_index(stack_ids());
        *self.thread.stack_index.insert(index)
    }

    /// Adds the index of the first stack ID of the thread's core.
    fn add_core_index(&mut self, start: Operand) -> Operand {
        let description = self.builder.config.description();
        let slices =
            description.slice_bits.map(|bits| (bits, self.field(globals::STACKS_PER_SLICE)));
        self.builder.in_prologue(|builder| {
            let in_slice = add_state_fields(builder, start, description.core_fields);
            let Some((bits, stacks_per_slice)) = slices else { return in_slice };
            let slice =
                builder.alu(AluOp::And, Ud, [Operand::fixed(Reg::State), Operand::immediate(bits)]);
            let slice = builder.alu(AluOp::Shr, Ud, [slice, word(bits.trailing_zeros())]);
            builder.multiply_add(in_slice, slice, stacks_per_slice.view(Uw))
        })
    }

    fn field(&self, offset: u32) -> Operand {
        self.preloaded(&(offset..offset + 4))
            .expect("the plan takes the first page before any other")
    }

    pub(super) fn stack_pointer(&mut self, region: MemoryRegion) -> Pair {
        if let Some(&(_, pointer)) = self.thread.stacks.iter().find(|known| known.0 == region) {
            return pointer;
        }
        let fields = globals::stack_fields(self.builder.config.target);
        let base = Pair::of_qword(self.field(match region {
            MemoryRegion::HotZone => fields.hot_zone_base,
            MemoryRegion::SwStack => fields.sw_stack_base,
            _ => globals::MEM_BASE,
        }));
        let low = self.stack_address(region, base.low);
        let mut pointer = Pair::new(low, base.high);
        // With immediate offsets, this one payload serves every access.
        if self.builder.config.description().has_address_offsets {
            pointer =
                Pair::of_qword(self.builder.in_prologue(|builder| builder.lane_qwords(pointer)));
        }
        self.thread.stacks.push((region, pointer));
        pointer
    }

    /// The low dword of the lane's stack. All stacks share the high one.
    fn stack_address(&mut self, region: MemoryRegion, base: Operand) -> Operand {
        let description = self.builder.config.description();
        if region == MemoryRegion::SyncStack {
            let lanes = self.lane_numbers();
            let base = self.sync_stack_base(base, lanes);
            let index = self.add_core_index(lanes);
            return self.builder.in_prologue(|builder| {
                let index = add_state_fields(builder, index, description.thread_fields);
                let down = Operand::immediate(stacks::HARDWARE_STACK_BYTES).view(D).negated();
                let first = builder.add(base, down);
                builder.multiply_add(first, index, down)
            });
        }
        let index = self.stack_index();
        let stride = match region {
            MemoryRegion::SwStack => {
                self.field(globals::stack_fields(self.builder.config.target).sw_stack_stride)
            }
            MemoryRegion::HotZone => word(stacks::HOT_ZONE_BYTES),
            _ => word(stacks::HARDWARE_STACK_BYTES),
        };
        self.builder.in_prologue(|builder| {
            if stride.constant().is_some() {
                return builder.multiply_add(base, index, stride);
            }
            let offset = builder.multiply(index, stride);
            builder.add(base, offset)
        })
    }

    /// Lanes from 16 on have a base of their own, from which they count as lanes 0 to 15 do.
    fn sync_stack_base(&mut self, lower: Operand, lanes: Operand) -> Operand {
        if u32::from(self.builder.config.lanes) <= stacks::SYNC_LANES {
            return lower;
        }
        let upper = self.field(globals::FOR_UPPER_LANES + globals::MEM_BASE);
        self.builder.in_prologue(|builder| {
            let skipped = Operand::immediate(stacks::SYNC_LANES * stacks::HARDWARE_STACK_BYTES);
            let distance = builder.add(upper, lower.view(D).negated());
            let step = builder.add(distance, skipped);
            let is_upper = builder.alu(AluOp::Shr, Ud, [lanes, word(stacks::SYNC_LANES.ilog2())]);
            builder.multiply_add(lower, step, is_upper.view(Uw))
        })
    }

    /// Where the lane's frame starts in the thread's scratch, and where a stack slot lies in it.
    pub(super) fn stack_slot(&mut self, slot: StackSlot) -> (Operand, u32) {
        let (lanes, thread) = (self.lane_numbers(), &mut self.thread);
        let start = *thread.frame_start.get_or_insert_with(|| {
            let sources = [lanes, word(thread.frame.bytes() as u32)];
            self.builder.in_prologue(|builder| builder.alu(AluOp::Mul, Ud, sources))
        });
        (start, thread.frame.offset(slot))
    }

    /// A walker thread covers one tile of the launch, row by row.
    pub(super) fn launch_id(&mut self, axis: usize) -> Operand {
        let group = [0, 1, 2].map(group_id);
        let lanes = self.lane_numbers();
        let [x, y] = *self.thread.launch_id.get_or_insert_with(|| {
            self.builder.in_prologue(|builder| {
                let shifts = inline_data(builder.config, inline_data::WALKER_TILE_SHIFTS);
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
