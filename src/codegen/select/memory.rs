//! Lowers loads, stores and atomics to LSC messages.

use cranelift_codegen::ir::{Inst, InstructionData, Value};
use smallvec::SmallVec;

use super::builder::Builder;
use super::merge::{Merged, Role, Stream};
use super::transfer::{Transfer, base_and_offset};
use super::{Selector, isle};
use crate::codegen::mir::{Base, Class, MInst, MOp, Operand, Pair, Request, Spaces};
use crate::isa::{
    AddressSize, AddressType, AtomicOp, CacheControl, DataSize, DataType, Exec, Lsc, LscOp,
    Message, Reg, Shape, Unit,
};
use crate::{MemoryRegion, Target};

/// An address, as a base and a constant.
#[derive(Clone, Copy)]
pub(super) struct Location {
    base: Pair,
    offset: i64,
    region: MemoryRegion,
    spaces: Spaces,
    /// Whether adding the offset may carry out of the low dword.
    carries: bool,
    is_coherent: bool,
}

impl Location {
    pub(super) fn new(base: Pair, offset: i64, region: MemoryRegion) -> Self {
        Self { base, offset, region, spaces: Spaces::of(region), carries: true, is_coherent: false }
    }

    fn plus(self, bytes: i64) -> Self {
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
        LscOp::Load(_) if !is_coherent => CacheControl::LOAD_CACHED,
        LscOp::Store(_) if !is_coherent => CacheControl::STORE_WRITE_BACK,
        _ => CacheControl::L3_ONLY,
    };
    let (address, address_size) = match region {
        MemoryRegion::Private => (AddressType::SurfaceState, AddressSize::A32),
        _ => (AddressType::Flat, AddressSize::A64),
    };
    Message::Lsc(Lsc { op, address, address_size, data, cache })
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
    /// Dwords for each lane, one to a GRF.
    pub(super) fn payload(&mut self, parts: &[Operand]) -> Operand {
        let grf_bytes = self.target.grf_bytes();
        let first = parts[0];
        let packed = first.pitch() == 4 && u32::from(first.byte) % grf_bytes == 0;
        if packed && (0..).zip(parts).all(|(index, &part)| part == first.offset(index * grf_bytes))
        {
            return first;
        }
        let run = self.register(Class::Run(parts.len() as u8));
        for (index, &part) in (0..).zip(parts) {
            self.push(MInst::new(MOp::Copy, self.masked(), run.offset(index * grf_bytes), [part]));
        }
        run
    }

    /// A register for a response of one GRF per component.
    pub(super) fn response(&mut self, grfs: u8) -> Operand {
        self.register(if grfs == 1 { Class::Lanes } else { Class::Run(grfs) })
    }

    /// The message adds the location's offset.
    fn block_load(&mut self, dst: Operand, from: Location, dwords: u8) -> MInst {
        let Location { base: address, offset, region, spaces, .. } = from;
        let message = access(LscOp::Load(Shape::Transposed(dwords)), DataSize::D32, region, false);
        let starts_grf = |qword: &Operand| match qword.base {
            Base::Virtual(vreg) => {
                self.body.vregs[vreg].class != Class::Scalar
                    && u32::from(qword.byte) % self.target.grf_bytes() == 0
            }
            base => matches!(base, Base::Fixed(Reg::Grf(_))) && qword.byte == 0,
        };
        let payload = address.as_qword().filter(starts_grf).unwrap_or_else(|| {
            let payload = self.register(Class::Run(1)).with_stride(0);
            self.copy_qword(MOp::Copy, payload, address);
            payload
        });
        let descriptor = message.with_lengths(1, dwords.div_ceil(self.target.description().lanes));
        let request =
            Request { offset: offset as i32, spaces, ..Request::new(Unit::Ugm, descriptor, 0) };
        MInst::new(MOp::Send(request), Exec::SCALAR, dst, [payload])
    }

    /// Loads a part of the globals, at the start of the thread.
    pub(super) fn load_block_at_entry(
        &mut self,
        dst: Operand,
        globals: Pair,
        offset: u32,
        dwords: u8,
    ) {
        let (address, added) =
            match immediate_offset(self.target, MemoryRegion::Globals, offset.into()) {
                Some(added) => (globals, added),
                None => (self.add_halves(globals, Pair::immediate(offset.into())), 0),
            };
        let from = Location::new(address, added.into(), MemoryRegion::Globals);
        let load = self.block_load(dst, from, dwords);
        self.push(load);
    }
}

impl Selector<'_> {
    /// Lowers a load or a store, atomic or not. False for any other instruction.
    pub(super) fn lower_access(&mut self, inst: Inst) -> bool {
        let Some(transfer) = Transfer::of(self.function, &self.facts.order, inst) else {
            return false;
        };
        let merges = &self.facts.survey.merges;
        match merges.roles[inst] {
            Role::Follows => {}
            Role::Sends(index) => self.send_merged(&merges.messages[index as usize]),
            Role::Resident(start) => {
                let low = self.thread.window.offset(start);
                self.bind_loaded(inst, low, low.offset(4));
            }
            Role::Alone => {
                let region = self.region_of(inst);
                let location = Location {
                    is_coherent: transfer.is_coherent(region),
                    ..self.locate(transfer.base, transfer.offset, region)
                };
                match transfer.stored {
                    Some(value) => self.store_element(location, value),
                    None => self.load_element(location, inst),
                }
            }
        }
        true
    }

    fn region_of(&self, inst: Inst) -> MemoryRegion {
        self.facts
            .regions
            .of_access(self.function, inst)
            .map_or(MemoryRegion::Unknown, |at| at.region)
    }

    fn bind_loaded(&mut self, inst: Inst, low: Operand, high: Operand) {
        let result = self.function.dfg.first_result(inst);
        let wide = self.function.dfg.value_type(result).bytes() == 8;
        self.bind(inst, result, if wide { Pair::new(low, high) } else { Pair::narrow(low) });
    }

    fn send_merged(&mut self, merged: &Merged) {
        let Stream { base, region, is_store, readonly, is_coherent } = merged.stream;
        let mut location = Location { is_coherent, ..self.locate(base, merged.offset, region) };
        if readonly {
            location.spaces = Spaces::of_constant(region);
        }
        let members = &self.facts.survey.merges.members[merged.members.clone()];
        let lone_qword =
            members.len() == 1 && merged.dwords == 2 && region != MemoryRegion::Private;

        if is_store {
            let stored = members.iter().map(|member| self.function.dfg.inst_args(member.inst)[0]);
            let values: SmallVec<[Value; 8]> = stored.collect();
            if lone_qword && self.value(values[0]).as_qword().is_some() {
                return self.store_element(location, values[0]);
            }
            let parts: SmallVec<[_; 8]> =
                values.iter().flat_map(|&v| self.value(v).halves()).collect();
            let data = self.builder.payload(&parts);
            let op = LscOp::Store(Shape::Vector(merged.dwords));
            self.send_per_lane(op, DataSize::D32, location, Some((data, merged.dwords)), 0);
        } else if lone_qword && !merged.uniform {
            self.load_element(location, members[0].inst);
        } else {
            let first = self.load_dwords(location, merged.dwords, merged.uniform);
            let step = if merged.uniform { 4 } else { self.builder.target.grf_bytes() };
            for member in members {
                let low = first.offset((member.offset - merged.offset) as u32 / 4 * step);
                self.bind_loaded(member.inst, low, low.offset(step));
            }
        }
    }

    /// Returns the first of the dwords.
    pub(super) fn load_dwords(&mut self, location: Location, dwords: u8, uniform: bool) -> Operand {
        if !uniform {
            let op = LscOp::Load(Shape::Vector(dwords));
            return self.send_per_lane(op, DataSize::D32, location, None, dwords);
        }
        let base = location.base.map(|half| self.builder.first_lane(half));
        let (address, added) = self.flat_address(Location { base, ..location });
        let description = self.builder.target.description();
        let dst =
            self.builder.register(Class::Run(dwords.div_ceil(description.lanes))).with_stride(0);
        let from = Location { base: address, offset: added.into(), ..location };
        let load = self.builder.block_load(dst, from, dwords);
        self.builder.send_unmasked(load);
        dst
    }

    /// Loads one element, which may be unaligned.
    fn load_element(&mut self, location: Location, inst: Inst) {
        let load = LscOp::Load(Shape::Vector(1));
        let size = data_size(self.function.dfg.ctrl_typevar(inst).bytes());
        let Pair { low, high } = if size != DataSize::D64 {
            Pair::narrow(self.send_per_lane(load, size, location, None, 1))
        } else if location.region == MemoryRegion::Private {
            // Wa_15010203763: no `d64` on scratch.
            let [low, high] = [0, 4].map(|at| self.load_dwords(location.plus(at), 1, false));
            Pair::new(low, high)
        } else {
            Pair::of_qword(self.send_per_lane(load, size, location, None, 2).with_stride(2))
        };
        self.bind_loaded(inst, low, high);
    }

    fn store_element(&mut self, location: Location, value: Value) {
        let store = LscOp::Store(Shape::Vector(1));
        let (size, value) =
            (data_size(self.function.dfg.value_type(value).bytes()), self.value(value));
        if size == DataSize::D64 && location.region != MemoryRegion::Private {
            let data = self.builder.lane_qwords(value);
            self.send_per_lane(store, size, location, Some((data, 2)), 0);
            return;
        }
        let size = if size == DataSize::D64 { DataSize::D32 } else { size };
        for (half, at) in value.halves().zip([location, location.plus(4)]) {
            let data = self.builder.payload(&[half]);
            self.send_per_lane(store, size, at, Some((data, 1)), 0);
        }
    }

    pub(super) fn atomic(
        &mut self,
        inst: Inst,
        op: AtomicOp,
        address: Value,
        operands: &[Value],
    ) -> Pair {
        let size = data_size(self.function.dfg.ctrl_typevar(inst).bytes());
        let grfs = size.register_bytes() / 4;
        let data = match *operands {
            [] => None,
            [operand] if grfs == 2 => Some(self.builder.lane_qwords(self.value(operand))),
            [_, _] if grfs == 2 => {
                let run = self.builder.register(Class::Run(4)).with_stride(2);
                for (index, &operand) in (0..).zip(operands) {
                    let qwords = run.offset(2 * index * self.builder.target.grf_bytes());
                    self.builder.copy_qword(MOp::Copy, qwords, self.value(operand));
                }
                Some(run)
            }
            _ => {
                let parts: SmallVec<[_; 2]> = operands.iter().map(|&v| self.dword(v)).collect();
                Some(self.builder.payload(&parts))
            }
        };
        let (base, offset) = base_and_offset(self.function, &self.facts.order, inst, address);
        let location = self.locate(base, offset, self.region_of(inst));
        let data = data.map(|data| (data, grfs * op.operands()));
        let old = self.send_per_lane(LscOp::Atomic(op), size, location, data, grfs);
        if grfs == 2 { Pair::of_qword(old.with_stride(2)) } else { Pair::narrow(old) }
    }

    fn locate(&mut self, base: Value, offset: i64, region: MemoryRegion) -> Location {
        let dfg = &self.function.dfg;
        let definition = dfg.value_def(base).inst().map(|inst| dfg.insts[inst]);
        if let (
            Some(InstructionData::StackAddr { stack_slot, offset: start, .. }),
            MemoryRegion::Private,
        ) = (definition, region)
        {
            let (frame, slot) = self.stack_slot(stack_slot);
            let offset = i64::from(slot) + i64::from(start) + offset;
            return Location {
                carries: false,
                ..Location::new(Pair::narrow(frame), offset, region)
            };
        }
        let alignment = self.facts.regions.of_value(self.function, base).alignment;
        // Software stacks lie well inside an aligned 4 GiB.
        let stays = offset >= 0
            && region != MemoryRegion::Private
            && (offset < alignment.into() || region == MemoryRegion::SwStack);
        Location { carries: !stays, ..Location::new(self.value(base), offset, region) }
    }

    /// A flat address, and the offset that is left for the message to add.
    fn flat_address(&mut self, location: Location) -> (Pair, i32) {
        let Location { base, offset, .. } = location;
        if let Some(added) = immediate_offset(self.builder.target, location.region, offset) {
            return (base, added);
        }
        let offset = Pair::immediate(offset.cast_unsigned());
        if location.carries && location.offset != 0 {
            return (isle::add64(self, base, offset), 0);
        }
        (Pair::new(self.builder.add(base.low, offset.low), base.high), 0)
    }

    /// Sends a message with an address for each lane. Lengths are in GRFs. Returns the response.
    fn send_per_lane(
        &mut self,
        op: LscOp,
        size: DataSize,
        location: Location,
        data: Option<(Operand, u8)>,
        response_length: u8,
    ) -> Operand {
        let (mut addresses, address_length, added) = if location.region == MemoryRegion::Private {
            // A surface's bounds check may come before a sum wraps round.
            let added = immediate_offset(self.builder.target, location.region, location.offset)
                .filter(|_| !location.carries)
                .unwrap_or(0);
            let rest = Operand::immediate((location.offset - i64::from(added)) as u32);
            let offset = self.builder.add(location.base.low, rest);
            (self.builder.payload(&[offset.view(DataType::Ud)]), 1, added)
        } else {
            let (address, added) = self.flat_address(location);
            (self.builder.lane_qwords(address), 2, added)
        };
        let (data, src1_length) = data.unwrap_or((Operand::NONE, 0));
        if data.base == addresses.base {
            addresses = self.builder.duplicate(addresses, address_length);
        }
        let descriptor = access(op, size, location.region, location.is_coherent)
            .with_lengths(address_length, response_length);
        let request = Request {
            unit: Unit::Ugm,
            descriptor,
            src1_length,
            offset: added,
            spaces: location.spaces,
            is_coherent: location.is_coherent,
        };
        let dst = if response_length == 0 {
            Operand::NONE
        } else {
            self.builder.response(response_length)
        };
        self.builder.push(MInst::new(
            MOp::Send(request),
            self.builder.masked(),
            dst,
            [addresses, data],
        ));
        dst
    }
}

fn data_size(bytes: u32) -> DataSize {
    match bytes {
        1 => DataSize::D8U32,
        2 => DataSize::D16U32,
        4 => DataSize::D32,
        _ => DataSize::D64,
    }
}
