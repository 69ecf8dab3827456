//! Expands loads and stores, and tells private memory from the rest.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{
    Block, BlockArg, Function, Inst, InstBuilder, MemFlagsData, Opcode, Value,
};

use super::atomic::Atomic;
use super::expander::{Expander, Scalars};
use crate::abi::layout::private::ADDRESS_TAG;
use crate::analysis::MemoryRegions;
use crate::ir::{Access, MemoryRegion, is_big_endian};

/// The address space of an access.
#[derive(Clone, Copy, Default)]
pub(super) enum AddressSpace {
    /// The function has no private memory and no atomics, or the instruction is no access.
    #[default]
    Unexamined,
    Flat(MemoryRegion),
    Private,
    /// Private or flat, as the address's tag shows at run time.
    Either,
}

pub(super) fn spaces(
    function: &Function,
    blocks: &[Block],
    regions: Option<&MemoryRegions>,
) -> SecondaryMap<Inst, AddressSpace> {
    let mut spaces = SecondaryMap::new();
    let Some(regions) = regions else { return spaces };
    for inst in blocks.iter().flat_map(|&block| function.layout.block_insts(block)) {
        spaces[inst] = match regions.of_access(function, inst).map(|address| address.region) {
            None => continue,
            Some(MemoryRegion::Private) => AddressSpace::Private,
            Some(MemoryRegion::Unknown) if regions.stack_address_escapes() => AddressSpace::Either,
            Some(region) => AddressSpace::Flat(region),
        };
    }
    spaces
}

impl Expander<'_> {
    /// Expands a load, store or atomic, and returns what it reads.
    pub(super) fn access(&mut self, inst: Inst, space: AddressSpace) -> Scalars {
        let flags = self.dfg().insts[inst].memflags_data(self.dfg()).expect("an access has flags");
        // Expansion may hide where the address came from.
        let region = match space {
            AddressSpace::Either => return self.dispatch(inst),
            AddressSpace::Unexamined | AddressSpace::Flat(MemoryRegion::Unknown) => None,
            AddressSpace::Flat(region) => Some(region),
            AddressSpace::Private => Some(MemoryRegion::Private),
        };
        let flags = region.map_or(flags, |region| region.declare(&mut self.function.dfg, flags));
        match Access::of(self.dfg(), inst) {
            Some(access) if access.is_store => {
                self.store(Access { flags, ..access });
                Scalars::new()
            }
            Some(access) => self.load(Access { flags, ..access }),
            None => {
                let atomic = Atomic::of(self.dfg(), inst, flags);
                let old = if region == Some(MemoryRegion::Private) {
                    Some(self.private_atomic(atomic))
                } else {
                    self.flat_atomic(atomic)
                };
                self.dfg().inst_results(inst).iter().filter_map(|_| old).collect()
            }
        }
    }

    /// Branches on the address's tag, to a private access or a flat one.
    fn dispatch(&mut self, inst: Inst) -> Scalars {
        let address = match Access::of(self.dfg(), inst) {
            Some(access) => self.displace(access.base, access.offset.into()),
            None => Atomic::of(self.dfg(), inst, MemFlagsData::new()).address,
        };
        let tag = self.with_constant(Opcode::Ushr, address, 32);
        let tag = self.resize(I32, tag);
        let is_private = self.compare(IntCC::Equal, tag, ADDRESS_TAG.into());
        let [join, flat, private] = [(); 3].map(|()| self.new_block());
        self.ins().brif(is_private, private, &[], flat, &[]);

        for (block, space) in [(private, AddressSpace::Private), (flat, AddressSpace::Unexamined)] {
            self.block = block;
            let read = self.access(inst, space);
            for &value in &read[self.dfg().num_block_params(join)..] {
                let ty = self.type_of(value);
                self.function.dfg.append_block_param(join, ty);
            }
            let arguments: Vec<_> = read.into_iter().map(BlockArg::Value).collect();
            self.ins().jump(join, &arguments);
        }
        self.block = join;
        self.dfg().block_params(join).into()
    }

    fn load(&mut self, access: Access) -> Scalars {
        let result = self.type_of(access.value).lane_type();
        let ty = access.ty.lane_type();
        let extension = if access.is_signed { Opcode::Sextend } else { Opcode::Uextend };
        let load_lane = |lane| {
            let (base, offset) = self.lane_address(&access, lane);
            let value = self.ins().load(ty, little_endian(access.flags), base, offset);
            let value = self.in_order(access.flags, value);
            if ty == result { value } else { self.unary(extension, result, value) }
        };
        (0..access.ty.lane_count()).map(load_lane).collect()
    }

    fn store(&mut self, access: Access) {
        for (lane, mut value) in (0..).zip(self.scalars(access.value)) {
            if self.type_of(value) != access.ty.lane_type() {
                value = self.resize(access.ty, value);
            }
            let value = self.in_order(access.flags, value);
            let (base, offset) = self.lane_address(&access, lane);
            self.ins().store(little_endian(access.flags), value, base, offset);
        }
    }

    fn lane_address(&mut self, access: &Access, lane: u32) -> (Value, i32) {
        let offset = i64::from(access.offset) + i64::from(lane * access.ty.lane_type().bytes());
        i32::try_from(offset)
            .map_or_else(|_| (self.displace(access.base, offset), 0), |it| (access.base, it))
    }

    fn displace(&mut self, base: Value, offset: i64) -> Value {
        self.with_constant(Opcode::Iadd, base, offset.cast_unsigned())
    }

    /// Converts between the hardware's byte order and the one that `flags` ask for.
    pub(super) fn in_order(&mut self, flags: MemFlagsData, value: Value) -> Value {
        if is_big_endian(flags) { self.swap_bytes(value) } else { value }
    }
}

/// `flags` without a byte order. Cranelift can only ever add one.
pub(super) fn little_endian(flags: MemFlagsData) -> MemFlagsData {
    let mut plain = MemFlagsData::new()
        .with_trap_code(flags.trap_code())
        .with_alias_region(flags.alias_region());
    if flags.aligned() {
        plain.set_aligned();
    }
    if flags.readonly() {
        plain.set_readonly();
    }
    if flags.can_move() {
        plain.set_can_move();
    }
    plain
}
