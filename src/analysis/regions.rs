//! Finds the memory region, offset and alignment of every address.
//!
//! One walk in reverse postorder settles a function without loop-carried addresses. The rest is
//! sparse optimistic propagation, as in Wegman and Zadeck, "Constant Propagation with Conditional
//! Branches" (1991).

use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    Block, DataFlowGraph, Function, Inst, InstructionData, Opcode, StackSlot, Value,
};

use super::KnownBits;
use super::origin::{Base, Origin};
use crate::abi::layout::{globals, inline_data, record, shared, stacks};
use crate::ir::{
    Intrinsic, Intrinsics, MemoryRegion, Shader, Stage, reachable_blocks, resolve,
    unsigned_constant,
};

/// A continuation's record is a lone KSP.
const KSP_ALIGNMENT: u32 = 8;

/// What is known of an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub region: MemoryRegion,
    /// The offset in bytes from the start of the region, or of `slot`.
    pub offset: Option<i64>,
    /// A power of two that divides the address. An access's `aligned` flag is not counted.
    pub alignment: u32,
    /// How many bytes can be read from here on.
    pub dereferenceable: Option<u32>,
    /// The stack slot, if the address lies in just one.
    pub slot: Option<StackSlot>,
}

/// The regions of one shader's addresses. Values made after [`Self::compute`] are unknown.
#[derive(Debug)]
pub(crate) struct MemoryRegions {
    origins: SecondaryMap<Value, Origin>,
    local_bytes: u32,
    shared_bytes: u32,
    stack_address_escapes: bool,
    shared_address_escapes: bool,
}

impl MemoryRegions {
    pub(crate) fn compute(shader: &Shader, intrinsics: &Intrinsics) -> Self {
        let function = &shader.function;
        let mut origins = SecondaryMap::with_default(Origin::ANY_NUMBER);
        origins.resize(function.dfg.num_values());
        let mut solver =
            Solver { function, intrinsics, stage: shader.stage, origins, widens: false };
        let blocks = reachable_blocks(function);
        let instructions = || blocks.iter().flat_map(|&block| function.layout.block_insts(block));
        if !solver.walk(&blocks) {
            solver.propagate(instructions().collect());
        }
        let stack_address_escapes = function.sized_stack_slots.values().any(|slot| slot.size > 0)
            && instructions().any(|inst| solver.leaks_address(inst, MemoryRegion::Private));
        let shared_address_escapes = intrinsics.declares(Intrinsic::SharedPtr)
            && instructions().any(|inst| solver.leaks_address(inst, MemoryRegion::Shared));
        Self {
            origins: solver.origins,
            local_bytes: shader.local_bytes,
            shared_bytes: shader.workgroup.shared_bytes,
            stack_address_escapes,
            shared_address_escapes,
        }
    }

    /// What an i64 points to.
    pub(crate) fn of_value(&self, function: &Function, value: Value) -> Address {
        self.describe(function, self.origins[resolve(&function.dfg, value)])
    }

    /// What a load, store or atomic touches, with its offset and its declared region counted.
    /// `None` for any other instruction.
    #[inline]
    pub(crate) fn of_access(&self, function: &Function, inst: Inst) -> Option<Address> {
        let dfg = &function.dfg;
        let data = &dfg.insts[inst];
        let pointer = self.origins[resolve(dfg, address(data)?)];
        let offset = i64::from(data.load_store_offset().unwrap_or(0)).cast_unsigned();
        let derived =
            self.describe(function, pointer.add(Origin::Number(KnownBits::constant(offset))));

        Some(match overruling(dfg, data, derived.region) {
            Some(region) => {
                Address { region, offset: None, dereferenceable: None, slot: None, ..derived }
            }
            None => derived,
        })
    }

    /// The region alone of [`Self::of_access`], which is quicker to find.
    #[inline]
    pub(crate) fn region_of_access(&self, function: &Function, inst: Inst) -> Option<MemoryRegion> {
        let (dfg, data) = (&function.dfg, &function.dfg.insts[inst]);
        let derived = self.origins[resolve(dfg, address(data)?)].region();
        Some(overruling(dfg, data, derived).unwrap_or(derived))
    }

    /// Whether a stack slot's address goes where it cannot be followed, so that an access of
    /// unknown region may be private.
    pub(crate) fn stack_address_escapes(&self) -> bool {
        self.stack_address_escapes
    }

    /// The same for an address in shared memory.
    pub(crate) fn shared_address_escapes(&self) -> bool {
        self.shared_address_escapes
    }

    #[inline]
    fn describe(&self, function: &Function, origin: Origin) -> Address {
        let (offset, slot) = match origin {
            Origin::Pointer(base, offset) => {
                (offset.as_constant().map(u64::cast_signed), base.slot)
            }
            _ => (None, None),
        };
        let region = origin.region();
        let size = match region {
            MemoryRegion::Globals => Some(globals::RUNTIME_VALUES),
            MemoryRegion::LocalArguments => Some(self.local_bytes),
            MemoryRegion::AsyncStack | MemoryRegion::SyncStack => {
                Some(stacks::HARDWARE_STACK_BYTES)
            }
            MemoryRegion::Shared => Some(self.shared_bytes),
            MemoryRegion::HotZone => Some(stacks::HOT_ZONE_BYTES),
            MemoryRegion::Private => slot.map(|slot| function.sized_stack_slots[slot].size),
            MemoryRegion::SwStack | MemoryRegion::Application | MemoryRegion::Unknown => None,
        };
        let rest = |(size, offset): (u32, i64)| size.checked_sub(offset.try_into().ok()?);
        Address {
            region,
            offset,
            alignment: 1 << origin.bits().trailing_zeros().min(31),
            dereferenceable: size.zip(offset).and_then(rest),
            slot,
        }
    }
}

/// The region that an access declares, if that takes the place of the one derived from its address.
/// No declaration moves a pointer from one address space to another.
fn overruling(
    dfg: &DataFlowGraph,
    access: &InstructionData,
    derived: MemoryRegion,
) -> Option<MemoryRegion> {
    let declared = MemoryRegion::declared_by(dfg, access.memflags_data(dfg)?)?;
    let can_be =
        derived == MemoryRegion::Unknown || !(derived.is_separate() || declared.is_separate());
    (declared != derived && can_be).then_some(declared)
}

/// The address of a load, store or atomic.
fn address(data: &InstructionData) -> Option<Value> {
    match *data {
        InstructionData::Store { args: [_, arg], .. }
        | InstructionData::StoreNoOffset { args: [_, arg], .. }
        | InstructionData::Load { arg, .. }
        | InstructionData::LoadNoOffset { opcode: Opcode::AtomicLoad, arg, .. }
        | InstructionData::AtomicRmw { args: [arg, _], .. }
        | InstructionData::AtomicCas { args: [arg, _, _], .. } => Some(arg),
        _ => None,
    }
}

/// The i64 block parameters that a branch sets, each with its argument.
fn passed_addresses(dfg: &DataFlowGraph, inst: Inst) -> impl Iterator<Item = (Value, Value)> {
    let calls = dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
    calls
        .iter()
        .flat_map(|call| {
            dfg.block_params(call.block(&dfg.value_lists)).iter().zip(call.args(&dfg.value_lists))
        })
        .filter(|&(&parameter, _)| dfg.value_type(parameter) == I64)
        .filter_map(|(&parameter, argument)| Some((parameter, argument.as_value()?)))
}

struct Solver<'a> {
    function: &'a Function,
    intrinsics: &'a Intrinsics,
    stage: Stage,
    origins: SecondaryMap<Value, Origin>,
    /// Whether a parameter that changes is widened, as it is once a loop has changed one.
    widens: bool,
}

impl Solver<'_> {
    /// Visits each instruction once, and says whether that was enough.
    fn walk(&mut self, blocks: &[Block]) -> bool {
        let (dfg, layout) = (&self.function.dfg, &self.function.layout);
        // Only addresses are followed through parameters, so that counters cost no second pass.
        let addresses =
            |block| dfg.block_params(block).iter().filter(|&&it| dfg.value_type(it) == I64);
        for &block in blocks.iter().skip(1) {
            addresses(block).for_each(|&parameter| self.origins[parameter] = Origin::Unreached);
        }
        let mut assumed = Vec::new();
        for &block in blocks {
            assumed.extend(addresses(block).map(|&parameter| (parameter, self.origins[parameter])));
            layout.block_insts(block).for_each(|inst| self.visit(inst, |_| {}));
        }
        assumed.into_iter().all(|(parameter, origin)| self.origins[parameter] == origin)
    }

    fn propagate(&mut self, mut work: Vec<Inst>) {
        self.widens = true;
        let dfg = &self.function.dfg;
        let mut uses: Vec<(Value, Inst)> = work
            .iter()
            .flat_map(|&inst| dfg.inst_values(inst).map(move |v| (resolve(dfg, v), inst)))
            .filter(|&(value, _)| dfg.value_type(value).is_int())
            .collect();
        uses.sort_unstable();

        let mut queued = EntitySet::new();
        queued.extend(work.iter().copied());
        let mut next = Vec::new();
        while !work.is_empty() {
            for inst in work.drain(..) {
                queued.remove(inst);
                self.visit(inst, |changed| {
                    let first = uses.partition_point(|&(value, _)| value < changed);
                    let users = uses[first..].iter().take_while(|&&(value, _)| value == changed);
                    next.extend(users.map(|&(_, user)| user).filter(|&user| queued.insert(user)));
                });
            }
            std::mem::swap(&mut work, &mut next);
        }
    }

    /// Updates what an instruction defines or passes on.
    fn visit(&mut self, inst: Inst, mut on_change: impl FnMut(Value)) {
        let dfg = &self.function.dfg;
        let mut update = |origins: &mut SecondaryMap<Value, Origin>, value, origin| {
            if std::mem::replace(&mut origins[value], origin) != origin {
                on_change(value);
            }
        };
        if dfg.insts[inst].opcode().is_branch() {
            for (parameter, argument) in passed_addresses(dfg, inst) {
                let old = self.origins[parameter];
                let joined = old.join(self.origin(argument));
                let joined = if self.widens && joined != old { joined.widen() } else { joined };
                update(&mut self.origins, parameter, joined);
            }
        } else if let &[result] = dfg.inst_results(inst)
            && let ty = dfg.value_type(result)
            && ty.is_int()
            && ty.bits() <= I64.bits()
        {
            let origin = if ty == I64 { self.follow_pointer(inst) } else { None };
            let origin = origin.unwrap_or_else(|| {
                let known = |value| self.origin(value).bits();
                Origin::Number(KnownBits::of_result(dfg, ty, &dfg.insts[inst], known))
            });
            update(&mut self.origins, result, origin);
        }
    }

    fn origin(&self, value: Value) -> Origin {
        self.origins[resolve(&self.function.dfg, value)]
    }

    /// The origin of an i64 result, if the instruction can make a pointer or pass one on.
    #[inline]
    fn follow_pointer(&self, inst: Inst) -> Option<Origin> {
        let (dfg, of) = (&self.function.dfg, |value| self.origin(value));
        Some(match dfg.insts[inst] {
            InstructionData::StackAddr { stack_slot, offset, .. } => {
                let align_shift = self.function.sized_stack_slots[stack_slot].align_shift.min(31);
                let base =
                    Base { region: MemoryRegion::Private, align_shift, slot: Some(stack_slot) };
                Origin::Pointer(base, KnownBits::constant(i64::from(offset).cast_unsigned()))
            }
            InstructionData::Call { .. } => self.base_pointer(inst)?,
            InstructionData::Binary { opcode, args: [a, b] } => match opcode {
                Opcode::Iadd => of(a).add(of(b)),
                Opcode::Isub => of(a).subtract(of(b)),
                Opcode::Bor => of(a).or(of(b)),
                Opcode::Band => of(a).and(of(b)),
                _ => return None,
            },
            InstructionData::Ternary {
                opcode: Opcode::Select | Opcode::SelectSpectreGuard,
                args: [_, a, b],
            } => of(a).join(of(b)),
            _ => return None,
        })
    }

    /// The pointer that an intrinsic returns, be it before or after legalization.
    fn base_pointer(&self, call: Inst) -> Option<Origin> {
        let pointer = |region, alignment: u32, offset: i64| {
            let base = Base { region, align_shift: alignment.ilog2() as u8, slot: None };
            Origin::Pointer(base, KnownBits::constant(offset.cast_unsigned()))
        };
        let globals = pointer(MemoryRegion::Globals, globals::ALIGNMENT, 0);
        let local_arguments = |offset| {
            let alignment = match self.stage {
                Stage::RayGenContinuation | Stage::Continuation => KSP_ALIGNMENT,
                _ => record::ALIGNMENT,
            };
            pointer(MemoryRegion::LocalArguments, alignment, offset)
        };
        let hardware_stack = |region| pointer(region, stacks::HARDWARE_STACK_BYTES, 0);

        let dfg = &self.function.dfg;
        Some(match self.intrinsics.called_by(dfg, call)? {
            Intrinsic::GlobalPtr => globals,
            Intrinsic::LocalPtr => local_arguments(0),
            Intrinsic::AsyncStackPtr => hardware_stack(MemoryRegion::AsyncStack),
            Intrinsic::SyncStackPtr => hardware_stack(MemoryRegion::SyncStack),
            Intrinsic::SwStackPtr => pointer(MemoryRegion::SwStack, stacks::SW_STACK_ALIGNMENT, 0),
            Intrinsic::HotZonePtr => pointer(MemoryRegion::HotZone, stacks::HOT_ZONE_BYTES, 0),
            Intrinsic::SharedPtr => pointer(MemoryRegion::Shared, shared::ALIGNMENT, 0),
            Intrinsic::InlineData => {
                let qword = unsigned_constant(dfg, *dfg.inst_args(call).first()?)?;
                match (self.stage.runs_in_walker(), qword.try_into().ok()?) {
                    (true, inline_data::WALKER_GLOBALS) | (false, inline_data::SPAWNED_GLOBALS) => {
                        globals
                    }
                    (true, inline_data::WALKER_RECORD) if self.stage == Stage::RayGen => {
                        local_arguments(-i64::from(record::IDENTIFIER_BYTES))
                    }
                    (false, inline_data::SPAWNED_LOCAL_ARGUMENTS) => local_arguments(0),
                    _ => return None,
                }
            }
            _ => return None,
        })
    }

    /// Whether an address in a region goes into an instruction and does not come out as one.
    fn leaks_address(&self, inst: Inst, region: MemoryRegion) -> bool {
        let dfg = &self.function.dfg;
        let data = &dfg.insts[inst];
        let inside = |value| self.origin(value).region() == region;
        if data.opcode().is_branch() {
            return passed_addresses(dfg, inst).any(|(to, from)| inside(from) && !inside(to));
        }
        let operands = dfg.inst_args(inst).iter().filter(|&&value| inside(value)).count();
        operands > usize::from(address(data).is_some_and(inside))
            && data.opcode() != Opcode::Icmp
            && !dfg.inst_results(inst).iter().any(|&result| inside(result))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The file tests in `filetests/regions` cover everything but escapes.
    fn escapes(body: &str) -> bool {
        let text = format!(
            "function %f() {{
                ss0 = explicit_slot 16
                fn0 = %xe_sw_stack_ptr() -> i64
            block0:
                v0 = stack_addr.i64 ss0
                v1 = call fn0()
                v2 = load.i64 v1
                {body}
                return
            }}"
        );
        let function = cranelift_reader::parse_functions(&text).unwrap().remove(0);
        let intrinsics = Intrinsics::of(&function.dfg);
        MemoryRegions::compute(&Shader::new(function, Stage::Miss), &intrinsics)
            .stack_address_escapes()
    }

    #[test]
    fn a_stack_address_escapes_only_where_its_region_is_lost() {
        let looped = |first| {
            format!(
                "jump block1({first})
            block1(v3: i64):
                store v2, v3
                v4 = iadd v2, v3
                v5 = select v2, v0, v4
                brif v2, block1(v5), block2
            block2:"
            )
        };
        assert!(!escapes("v3 = iadd v2, v0\n store v2, v3\n v4 = icmp eq v0, v3"));
        assert!(!escapes(&looped("v0")));
        assert!(escapes(&looped("v1")));
        assert!(escapes("store v0, v1"));
        assert!(escapes("store v0, v0"));
        assert!(escapes("v3 = select v2, v0, v1"));
        assert!(escapes("v3 = bxor v0, v2"));
    }
}
