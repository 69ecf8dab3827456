//! Gathers the shaders' read-only data, which the dispatch globals hold.

use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Constant, ConstantData, Function, InstBuilder};
use rustc_hash::FxHashMap;

use super::emit::{Emitter, constant_argument};
use crate::abi::layout::{globals, record};
use crate::ir::calls_to;
use crate::{Error, ErrorKind, Intrinsic, Link, MemoryRegion, Result, Shader, ShaderId};

/// Offsets in the globals have 32 bits, and the descriptor tables come after the data.
pub(crate) const MAX_CONSTANT_BYTES: usize = 1 << 30;

/// The read-only data of a pipeline, in which equal constants lie once.
#[derive(Default)]
pub(crate) struct ConstantPool {
    pub data: Vec<u8>,
    offsets: FxHashMap<ConstantData, usize>,
}

impl ConstantPool {
    /// Lowers the constants of all these shaders into one pool.
    pub(crate) fn gather(shaders: &mut [(ShaderId, Shader)], link: Link) -> Result<Self> {
        let mut pool = Self::default();
        for (id, shader) in shaders {
            let asks_record = link == Link::Separate && shader.stage.has_stack_ids();
            pool.lower(&mut shader.function, asks_record)
                .map_err(|error| error.in_shader(id.index()))?;
        }
        Ok(pool)
    }

    /// Adds a function's constants to the data, and lowers its calls to `xe_constant_address`.
    ///
    /// This comes before all else, since a constant's number means nothing once code has moved to
    /// another function. The globals have no layout yet, so the code loads where the data starts.
    /// With `asks_record`, it also loads from its identifier where its library's part of the data is.
    fn lower(&mut self, function: &mut Function, asks_record: bool) -> Result<()> {
        let Self { data, offsets } = self;
        let mut own_offsets = FxHashMap::default();
        for call in calls_to(function, Intrinsic::ConstantAddress) {
            let constant = Constant::from_u32(constant_argument(function, call, 0));
            let offset = *own_offsets.entry(constant).or_insert_with(|| {
                let bytes = function.dfg.constants.get(constant);
                *offsets.entry(bytes.clone()).or_insert_with(|| append(data, bytes.as_slice()))
            });
            if data.len() > MAX_CONSTANT_BYTES {
                let message =
                    format!("the shaders have more than {MAX_CONSTANT_BYTES} bytes of constants");
                return Err(Error::new(ErrorKind::Limit, message).at(function, call));
            }
            let e = &mut Emitter::before(function, call);
            let globals = e.globals();
            let mut start = e.load(I32, globals.at(globals::CONSTANT_DATA));
            if asks_record {
                let field = e.in_own_identifier(record::CONSTANTS);
                let field = e.constant_memory(field, MemoryRegion::Application);
                let part = e.load(I32, field);
                start = e.ins().iadd(start, part);
            }
            let start = e.index(globals.base, start);
            let address = e.add(start, offset as i64);
            e.replace(call, &[address]);
        }
        Ok(())
    }
}

/// Returns where the bytes start.
fn append(data: &mut Vec<u8>, bytes: &[u8]) -> usize {
    let offset = data.len().next_multiple_of(globals::CONSTANT_ALIGNMENT as usize);
    data.resize(offset, 0);
    data.extend_from_slice(bytes);
    offset
}
