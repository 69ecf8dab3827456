//! Lowers reads of runtime values: from the preloaded globals if they are there, else from memory.

use std::ops::Range;

use cranelift_codegen::ir::Value;

use super::memory::Address;
use super::{Selector, isle};
use crate::codegen::mir::{Operand, Pair};
use crate::codegen::preload;
use crate::isa::{AluOp, DataSize, DataType};
use crate::{MemoryRegion, RuntimeRegion};

impl Selector<'_> {
    /// The first dword of a range of the globals, if that is in registers.
    pub(super) fn preloaded(&self, range: &Range<u32>) -> Option<Operand> {
        Some(self.thread.preloaded.offset(self.memory.preload.find(range)?))
    }

    /// Reads a dword of a region that legalization has planned, at an index that it has clamped.
    pub(super) fn read_runtime_value(
        &mut self,
        region: RuntimeRegion,
        index: Option<Value>,
    ) -> Operand {
        let bytes = preload::bytes_of(region);
        let index = index.map_or(Operand::ZERO, |index| self.dword(index));
        match (self.preloaded(&bytes), index.constant()) {
            (Some(table), Some(index)) => table.offset(4 * index),
            (Some(table), None) => self.builder.indirect(table, region.count as u8, index),
            (None, Some(index)) => self.load_global(self.thread.globals, bytes.start + 4 * index),
            (None, None) => {
                let offset =
                    self.builder.alu(AluOp::Shl, DataType::Ud, [index, Operand::immediate(2)]);
                let address =
                    isle::add64(self, self.thread.globals, Pair::new(offset, Operand::ZERO));
                self.load_global(address, bytes.start)
            }
        }
    }

    fn load_global(&mut self, base: Pair, offset: u32) -> Operand {
        let address = Address::new(base, offset.into(), MemoryRegion::Globals);
        match base.is_uniform() {
            true => self.load_block(address, 1),
            false => self.load_lanes(DataSize::D32, address, 1),
        }
    }
}
