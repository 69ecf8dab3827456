//! Gathers the shaders' read-only data, which the dispatch globals hold.

use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{Constant, ConstantData, Function, Inst, InstBuilder, Value};
use rustc_hash::FxHashMap;

use super::emit::{Emitter, constant_argument};
use super::printf;
use crate::abi::layout::{globals, record};
use crate::ir::calls_to;
use crate::{Error, ErrorKind, Intrinsic, Link, MemoryRegion, Result, Shader, ShaderId};

/// Offsets in the globals have 32 bits, and the descriptor tables come after the data.
pub(crate) const MAX_CONSTANT_BYTES: usize = 1 << 30;

/// The read-only data of a pipeline, in which equal constants lie once.
#[derive(Default)]
pub(crate) struct ConstantPool {
    pub data: Vec<u8>,
    /// If shaders print: the offset in the data at which a launch puts its print buffer's address.
    pub print_slot: Option<u32>,
    offsets: FxHashMap<ConstantData, usize>,
}

impl ConstantPool {
    /// Lowers the constants and the prints of all these shaders into one pool. Without `prints`, it
    /// deletes the prints.
    ///
    /// This comes before all else, since a constant's number means nothing once code has moved to
    /// another function.
    pub(crate) fn gather(
        shaders: &mut [(ShaderId, Shader)],
        link: Link,
        prints: bool,
    ) -> Result<Self> {
        let mut pool = Self::default();
        for (id, shader) in shaders {
            let asks_record = link == Link::Separate && shader.stage.has_stack_ids();
            pool.lower_addresses(&mut shader.function, asks_record)
                .and_then(|()| pool.lower_prints(shader, asks_record, prints))
                .map_err(|error| error.in_shader(id.index()))?;
        }
        Ok(pool)
    }

    fn lower_addresses(&mut self, function: &mut Function, asks_record: bool) -> Result<()> {
        let mut own_offsets = FxHashMap::default();
        for call in calls_to(function, Intrinsic::ConstantAddress) {
            let constant = Constant::from_u32(constant_argument(function, call, 0));
            let offset = *own_offsets
                .entry(constant)
                .or_insert_with(|| self.add(function.dfg.constants.get(constant).clone()));
            self.check_size(function, call)?;
            let e = &mut Emitter::before(function, call);
            let (start, _) = find_data(e, asks_record);
            let address = e.add(start, offset as i64);
            e.replace(call, &[address]);
        }
        Ok(())
    }

    fn lower_prints(&mut self, shader: &mut Shader, asks_record: bool, prints: bool) -> Result<()> {
        let function = &mut shader.function;
        // Last first, so that splitting a block moves each instruction only once.
        for call in calls_to(function, Intrinsic::Printf).into_iter().rev() {
            if !prints {
                function.layout.remove_inst(call);
                continue;
            }
            let slot =
                *self.print_slot.get_or_insert_with(|| append(&mut self.data, &[0; 8]) as u32);
            let (dfg, format) = (&function.dfg, constant_argument(function, call, 0));
            let types = dfg.inst_args(call)[1..].iter().map(|&value| dfg.value_type(value));
            let format = dfg.constants.get(Constant::from_u32(format));
            let offset = self.add(printf::describe(format.as_slice(), types).into());
            self.check_size(function, call)?;

            let e = &mut Emitter::before(function, call);
            let (start, start_in_globals) = find_data(e, asks_record);
            let data = e.constant_memory(start, MemoryRegion::Globals);
            let buffer = e.load(I64, data.at(slot));
            let description = e.add(start_in_globals, offset as i64);
            printf::lower(e, call, shader.stage, buffer, description);
        }
        Ok(())
    }

    fn add(&mut self, bytes: ConstantData) -> usize {
        *self.offsets.entry(bytes).or_insert_with_key(|it| append(&mut self.data, it.as_slice()))
    }

    fn check_size(&self, function: &Function, call: Inst) -> Result<()> {
        if self.data.len() <= MAX_CONSTANT_BYTES {
            return Ok(());
        }
        let message = format!("the shaders have more than {MAX_CONSTANT_BYTES} bytes of constants");
        Err(Error::new(ErrorKind::Limit, message).at(function, call))
    }
}

/// The address of the pool's data, and its offset in the globals, which have no layout yet. With
/// `asks_record`, the code loads from its identifier where its library's part of the data is.
fn find_data(e: &mut Emitter, asks_record: bool) -> (Value, Value) {
    let globals = e.globals();
    let mut start = e.load(I32, globals.at(globals::CONSTANT_DATA));
    if asks_record {
        let field = e.in_own_identifier(record::CONSTANTS);
        let field = e.constant_memory(field, MemoryRegion::Application);
        let part = e.load(I32, field);
        start = e.ins().iadd(start, part);
    }
    (e.index(globals.base, start), start)
}

/// Returns where the bytes start.
fn append(data: &mut Vec<u8>, bytes: &[u8]) -> usize {
    let offset = data.len().next_multiple_of(globals::CONSTANT_ALIGNMENT as usize);
    data.resize(offset, 0);
    data.extend_from_slice(bytes);
    offset
}
