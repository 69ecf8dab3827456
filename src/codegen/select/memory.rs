//! The LSC messages from which `isle/select/memory.isle` builds loads, stores and atomics.

use cranelift_codegen::ir::{Inst, InstructionData, Opcode, Value};
use smallvec::SmallVec;

use super::{Selector, isle};
use crate::analysis::{AliasSet, upper_bound};
use crate::codegen::builder::Builder;
use crate::codegen::mir::{Class, Layout, MInst, MOp, Operand, Pair, Request};
use crate::codegen::transfer::{Transfer, split_atomic_address};
use crate::codegen::vectorize::Group;
use crate::isa::{
    AddressSize, AddressType, AtomicOp, CacheControl, DataSize, DataType, Exec, Lsc, LscOp,
    Message, Shape, Unit,
};
use crate::{Intrinsic, MemoryRegion, Target};

/// Where a message goes, as a base and a constant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Address {
    base: Pair,
    offset: i64,
    pub region: MemoryRegion,
    aliases: AliasSet,
    /// Whether adding the offset may carry out of the low dword.
    carries: bool,
    is_coherent: bool,
}

impl Address {
    pub(super) fn new(base: Pair, offset: i64, region: MemoryRegion) -> Self {
        Self {
            base,
            offset,
            region,
            aliases: AliasSet::of(region),
            carries: true,
            is_coherent: false,
        }
    }

    /// An atomic load or store of shared memory goes as an update, so that the message shows that
    /// it may meet the atomics of other threads.
    fn needs_atomic_message(self, size: DataSize) -> bool {
        self.region == MemoryRegion::Shared && self.is_coherent && size == DataSize::D32
    }

    pub(super) fn plus(self, bytes: i64) -> Self {
        Self { offset: self.offset + bytes, carries: true, ..self }
    }
}

/// The LSC message that reads or writes a region. Only what other invocations must see at once
/// bypasses L1: one policy for all regions keeps an access of unknown region consistent with the
/// rest (raytracing.md 7).
pub(in crate::codegen) fn access(
    op: LscOp,
    data: DataSize,
    region: MemoryRegion,
    is_coherent: bool,
) -> Message {
    let cache = match op {
        _ if region == MemoryRegion::Shared => CacheControl::DEFAULT,
        LscOp::Load(_) if !is_coherent => CacheControl::LOAD_CACHED,
        LscOp::Store(_) if !is_coherent => CacheControl::STORE_WRITE_BACK,
        _ => CacheControl::L3_ONLY,
    };
    let (address, address_size) = match region {
        MemoryRegion::Private => (AddressType::SurfaceState, AddressSize::A32),
        MemoryRegion::Shared => (AddressType::Flat, AddressSize::A32),
        _ => (AddressType::Flat, AddressSize::A64),
    };
    Message::Lsc(Lsc { op, address, address_size, data, cache })
}

fn unit(region: MemoryRegion) -> Unit {
    if region == MemoryRegion::Shared { Unit::Slm } else { Unit::Ugm }
}

/// An offset, if the target's messages to this region can add it themselves.
pub(in crate::codegen) fn immediate_offset(
    target: Target,
    region: MemoryRegion,
    offset: i64,
) -> Option<i32> {
    let address =
        if region == MemoryRegion::Private { AddressType::SurfaceState } else { AddressType::Flat };
    (target.description().has_address_offsets && address.takes_offset(offset))
        .then_some(offset as i32)
}

impl Builder<'_> {
    /// The message adds the address's offset.
    fn block_load(&mut self, dst: Operand, from: Address, dwords: u8) -> MInst {
        let Address { base, offset, region, aliases, .. } = from;
        let message = access(LscOp::Load(Shape::Transposed(dwords)), DataSize::D32, region, false);
        let payload = self.block_address(base);
        let descriptor = message.with_lengths(1, self.rows_for(dwords));
        let request =
            Request { offset: offset as i32, aliases, ..Request::new(unit(region), descriptor, 0) };
        MInst::new(MOp::Send(request), Exec::SCALAR, dst, [payload])
    }

    fn rows_for(&self, dwords: u8) -> u8 {
        (4 * u32::from(dwords)).div_ceil(self.config.row_bytes()) as u8
    }

    /// Loads a part of the globals, at the start of the thread.
    pub(super) fn load_globals(&mut self, dst: Operand, globals: Pair, offset: u32, dwords: u8) {
        let (base, added) =
            match immediate_offset(self.config.target, MemoryRegion::Globals, offset.into()) {
                Some(added) => (globals, added),
                None => (self.add_halves(globals, Pair::immediate(offset.into())), 0),
            };
        let from = Address::new(base, added.into(), MemoryRegion::Globals);
        let load = self.block_load(dst, from, dwords);
        self.push(load);
    }
}

impl Selector<'_> {
    /// Where a load or a store goes.
    pub(super) fn transfer_address(&mut self, inst: Inst) -> Address {
        let transfer =
            Transfer::of(self.function, &self.facts.order, inst).expect("a load or a store");
        let region = self.region_of(inst);
        let mut address = self.locate(transfer.base, transfer.offset, region);
        address.is_coherent = transfer.is_coherent(region);
        if transfer.is_constant() {
            address.aliases = AliasSet::of_constant(region);
        }
        address
    }

    pub(super) fn atomic_address(&mut self, inst: Inst, pointer: Value) -> Address {
        let (base, offset) = split_atomic_address(self.function, &self.facts.order, inst, pointer);
        self.locate(base, offset, self.region_of(inst))
    }

    pub(super) fn region_of(&self, inst: Inst) -> MemoryRegion {
        let address = self.facts.regions.of_access(self.function, inst);
        address.map_or(MemoryRegion::Unknown, |at| at.region)
    }

    /// Gives each load of a group its dwords of the response, which starts with `first`.
    pub(super) fn bind_group(&mut self, group: Group, first: Operand) {
        let step = if first.is_uniform() { 4 } else { self.builder.config.row_bytes() };
        let members = self.memory.groups.members(group);
        for member in members {
            let low = first.offset((member.offset - members[0].offset) as u32 / 4 * step);
            let pair = if member.bytes == 8 {
                Pair::new(low, low.offset(step))
            } else {
                Pair::narrow(low)
            };
            self.bind(self.function.dfg.first_result(member.inst), pair);
        }
    }

    /// What the stores of a group write.
    pub(super) fn group_payload(&mut self, group: Group) -> Operand {
        let members = self.memory.groups.members(group).iter();
        let values = members.map(|member| self.value(self.function.dfg.inst_args(member.inst)[0]));
        let parts: SmallVec<[_; 8]> = values.flat_map(Pair::halves).collect();
        self.builder.payload(&parts)
    }

    /// Loads dwords from a uniform address, and returns the first.
    pub(super) fn load_block(&mut self, address: Address, dwords: u8) -> Operand {
        let base = address.base.map(|half| self.builder.first_lane(half));
        let (base, added) = if address.region == MemoryRegion::Shared {
            let (low, added) = self.dword_address(Address { base, ..address });
            (Pair::new(low, base.high), added)
        } else {
            self.flat_address(Address { base, ..address })
        };
        let dst = self.builder.tuple(self.builder.rows_for(dwords), Layout::Scalars);
        let load =
            self.builder.block_load(dst, Address { base, offset: added.into(), ..address }, dwords);
        self.builder.send_unmasked(load);
        dst
    }

    /// Loads some elements for each lane, and returns the first dword.
    pub(super) fn load_lanes(&mut self, size: DataSize, address: Address, count: u8) -> Operand {
        if address.needs_atomic_message(size) {
            let zero = self.builder.payload(&[Operand::ZERO]);
            return self.atomic(AtomicOp::Or, size, address, zero);
        }
        self.send_per_lane(LscOp::Load(Shape::Vector(count)), size, address, Operand::NONE)
    }

    pub(super) fn store_lanes(
        &mut self,
        size: DataSize,
        address: Address,
        count: u8,
        data: Operand,
    ) {
        let op = match address.needs_atomic_message(size) {
            true => LscOp::Atomic(AtomicOp::Exchange),
            false => LscOp::Store(Shape::Vector(count)),
        };
        self.send_per_lane(op, size, address, data);
    }

    /// Returns the first dword of the old value.
    pub(super) fn atomic(
        &mut self,
        op: AtomicOp,
        size: DataSize,
        address: Address,
        data: Operand,
    ) -> Operand {
        self.send_per_lane(LscOp::Atomic(op), size, address, data)
    }

    /// A payload of two qwords for each lane.
    pub(super) fn qword_pair(&mut self, first: Pair, second: Pair) -> Operand {
        let tuple = self.builder.tuple(4, Layout::Qwords);
        self.builder.copy_qword(MOp::Copy, tuple, first);
        self.builder.copy_qword(
            MOp::Copy,
            tuple.offset(2 * self.builder.config.row_bytes()),
            second,
        );
        tuple
    }

    fn locate(&mut self, base: Value, offset: i64, region: MemoryRegion) -> Address {
        let dfg = &self.function.dfg;
        let definition = dfg.value_def(base).inst().map(|inst| dfg.insts[inst]);
        if let (
            Some(InstructionData::StackAddr { stack_slot, offset: start, .. }),
            MemoryRegion::Private,
        ) = (definition, region)
        {
            let (frame, slot) = self.stack_slot(stack_slot);
            let offset = i64::from(slot) + i64::from(start) + offset;
            return Address { carries: false, ..Address::new(Pair::narrow(frame), offset, region) };
        }
        if region == MemoryRegion::Shared {
            let carries = offset < 0 || !self.is_past_shared_start(base);
            return Address { carries, ..Address::new(self.value(base), offset, region) };
        }
        let alignment = self.facts.regions.of_value(self.function, base).alignment;
        // Software stacks lie well inside an aligned 4 GiB.
        let stays = offset >= 0
            && region != MemoryRegion::Private
            && (offset < alignment.into() || region == MemoryRegion::SwStack);
        Address { carries: !stays, ..Address::new(self.value(base), offset, region) }
    }

    /// Whether an address is plainly the start of shared memory plus an unsigned index.
    fn is_past_shared_start(&self, address: Value) -> bool {
        let dfg = &self.function.dfg;
        let definition = |value| dfg.value_def(value).inst();
        let is_start = |value| {
            let called = definition(value).and_then(|it| self.facts.intrinsics.called_by(dfg, it));
            called == Some(Intrinsic::SharedPtr)
        };
        let is_index = |value| upper_bound(dfg, value) <= u32::MAX.into();
        match definition(address).map(|inst| dfg.insts[inst]) {
            Some(InstructionData::Binary { opcode: Opcode::Iadd, args: [a, b] }) => {
                is_start(a) && is_index(b) || is_start(b) && is_index(a)
            }
            _ => is_start(address),
        }
    }

    /// An address in scratch or shared memory, and the offset that is left for the message to add.
    fn dword_address(&mut self, address: Address) -> (Operand, i32) {
        // A bounds check may come before a sum wraps round.
        let added = immediate_offset(self.builder.config.target, address.region, address.offset)
            .filter(|_| !address.carries)
            .unwrap_or(0);
        let rest = Operand::immediate((address.offset - i64::from(added)) as u32);
        (self.builder.add(address.base.low, rest), added)
    }

    /// A flat address, and the offset that is left for the message to add.
    fn flat_address(&mut self, address: Address) -> (Pair, i32) {
        let Address { base, offset, .. } = address;
        if let Some(added) = immediate_offset(self.builder.config.target, address.region, offset) {
            return (base, added);
        }
        let offset = Pair::immediate(offset.cast_unsigned());
        if address.carries && address.offset != 0 {
            return (isle::add64(self, base, offset), 0);
        }
        (Pair::new(self.builder.add(base.low, offset.low), base.high), 0)
    }

    /// Sends a message with an address for each lane, and returns its response.
    fn send_per_lane(
        &mut self,
        op: LscOp,
        size: DataSize,
        address: Address,
        data: Operand,
    ) -> Operand {
        let Address { region, aliases, is_coherent, .. } = address;
        let (mut addresses, address_length, offset) = if region.is_separate() {
            let (offset, added) = self.dword_address(address);
            (self.builder.payload(&[offset.view(DataType::Ud)]), 1, added)
        } else {
            let (base, added) = self.flat_address(address);
            (self.builder.lane_qwords(base), 2, added)
        };
        if data.base == addresses.base {
            addresses = self.builder.duplicate(addresses, address_length);
        }
        let (sent, returned) = match op {
            LscOp::Load(Shape::Vector(count)) => (0, count),
            LscOp::Store(Shape::Vector(count)) => (count, 0),
            LscOp::Atomic(op) => (op.operands(), 1),
            _ => unreachable!("only vectors have an address for each lane"),
        };
        let [src1_length, response_length] =
            [sent, returned].map(|it| it * size.register_bytes() / 4);
        let dst = match (response_length, size) {
            (0, _) => Operand::NONE,
            (1, _) => self.builder.register(Class::Vector),
            (rows, DataSize::D64) => self.builder.tuple(rows, Layout::Qwords),
            (rows, _) => self.builder.tuple(rows, Layout::Vectors),
        };
        let descriptor =
            access(op, size, region, is_coherent).with_lengths(address_length, response_length);
        let request = Request {
            unit: unit(region),
            descriptor,
            src1_length,
            offset,
            aliases,
            is_coherent,
            has_null_mask: false,
        };
        let exec = self.builder.config.masked();
        self.builder.push(MInst::new(MOp::Send(request), exec, dst, [addresses, data]));
        dst
    }
}
