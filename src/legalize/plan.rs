//! Groups the runtime values that a function reads into regions.

use cranelift_codegen::ir::{Function, Inst, Type};

use crate::ir::unsigned_constant;
use crate::{Error, ErrorKind, Result, Target};

/// A region's length must itself be a legal argument of `xe_runtime_element`.
const MAX_END: u32 = u16::MAX as u32;

/// Consecutive runtime values that are fetched together.
///
/// A region fits in one GRF or starts at a GRF boundary, and overlaps no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RuntimeRegion {
    /// The first dword.
    pub first: u32,
    /// The number of dwords.
    pub count: u32,
}

impl RuntimeRegion {
    /// The dword after the last.
    pub fn end(self) -> u32 {
        self.first + self.count
    }
}

/// How many dwords a value of this type touches.
pub(super) fn dwords(ty: Type) -> u32 {
    ty.bytes().div_ceil(4)
}

/// The least legal regions that hold what these calls read, in ascending order.
pub(super) fn plan(
    function: &Function,
    calls: &[Inst],
    target: Target,
) -> Result<Vec<RuntimeRegion>> {
    let mut reads = Vec::new();
    for &call in calls {
        reads.extend(dwords_read(function, call).map_err(|error| error.at(function, call))?);
    }
    reads.sort_unstable();

    let grf_dwords = target.grf_bytes() / 4;
    let mut regions: Vec<RuntimeRegion> = Vec::new();
    for read in reads {
        let (mut first, mut end) = (read.first, read.end());
        // Moving the start down can cover earlier regions, which can move it down again.
        loop {
            if first / grf_dwords != (end - 1) / grf_dwords {
                first -= first % grf_dwords;
            }
            let Some(covered) = regions.pop_if(|earlier| earlier.end() > first) else { break };
            (first, end) = (first.min(covered.first), end.max(covered.end()));
        }
        regions.push(RuntimeRegion { first, count: end - first });
    }
    Ok(regions)
}

/// All that a call can read: for an element, its whole array.
fn dwords_read(function: &Function, call: Inst) -> Result<Option<RuntimeRegion>> {
    let dfg = &function.dfg;
    let constant = |value| {
        let constant = unsigned_constant(dfg, value).and_then(|n| u16::try_from(n).ok());
        let message = "the place of a runtime value must be a constant below 65536";
        constant.map(u32::from).ok_or_else(|| Error::new(ErrorKind::Invalid, message))
    };
    let ty = dfg.value_type(dfg.first_result(call));
    let (first, count) = match *dfg.inst_args(call) {
        [first] => (constant(first)?, dwords(ty)),
        [first, count, _] => (constant(first)?, constant(count)?),
        _ => return Ok(None),
    };
    if count < dwords(ty) {
        let message = format!("an array of {count} dwords holds no whole {ty}");
        return Err(Error::new(ErrorKind::Invalid, message)
            .with_help("give the array's length in dwords, not in elements"));
    }
    if first + count > MAX_END {
        let message =
            format!("this read goes past the limit of {MAX_END} dwords of runtime values");
        return Err(Error::new(ErrorKind::Limit, message));
    }
    Ok(Some(RuntimeRegion { first, count }))
}
