//! Checks that a shader is valid CLIF, and that xelift can compile it for a target.

use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::types::{F16, F32, F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{
    AbiParam, ExternalName, FuncRef, Function, Inst, InstructionData, Opcode, Type,
};
use cranelift_codegen::{settings, verify_function};

use super::text::advised;
use super::{
    Class, Intrinsic, Intrinsics, MemoryRegion, Parameter, Returns, Shader, Stage, Workgroup,
    calls_to, contain, instructions, subgroup, unsigned_constant, value_types,
};
use crate::{Error, ErrorKind, Result, Target};

/// Vectors become scalars, so their width is bounded. This holds a 4 × 4 matrix of f64.
const MAX_VECTOR_BITS: u32 = 1024;
/// The most parameters of one block, with each vector lane counted. Cranelift can number 65,535,
/// and passes add some.
const MAX_PARAMETERS: u32 = 16_384;
/// The most bytes in a shader's stack slots. It is far above the 256 KiB of a thread's scratch
/// memory, since slots may yet be promoted or removed, and keeps sums of offsets well within 32
/// bits.
const MAX_STACK_BYTES: u64 = 1 << 24;

/// So many names of intrinsics fit in a line of help.
const MOST_SUGGESTED: usize = 4;

/// Checks a shader, but neither its size nor the helpers that it calls, which
/// [`inline`](super::inline()) checks.
pub(crate) fn verify(shader: &Shader, target: Target) -> Result<()> {
    verify_interface(shader, target)?;
    verify_body(&shader.function, target).and_then(|()| verify_context(shader))
}

/// Checks a shader that another code generator will compile. It may have any types and calls.
pub(crate) fn verify_foreign(shader: &Shader, target: Target) -> Result<()> {
    let (function, dfg) = (&shader.function, &shader.function.dfg);
    verify_interface(shader, target).and_then(|()| verify_clif(function))?;
    let intrinsics = Intrinsics::of(dfg);
    for inst in instructions(function) {
        match (intrinsics.called_by(dfg, inst), dfg.insts[inst]) {
            (Some(intrinsic), InstructionData::Call { func_ref, .. }) => {
                check_call(shader, &intrinsics, inst, func_ref, intrinsic)?;
                // Legalization rebuilds a runtime value from dwords, which Xe2's types all can be.
                if intrinsic.class() == Class::Input {
                    check_type(dfg.value_type(dfg.first_result(inst)), Target::Xe2)
                        .map_err(|error| error.at(function, inst))?;
                }
            }
            (_, InstructionData::Call { func_ref, .. }) => {
                check_unreserved(&dfg.ext_funcs[func_ref].name)
                    .map_err(|error| error.at(function, inst))?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn verify_interface(shader: &Shader, target: Target) -> Result<()> {
    let function = &shader.function;
    if !(function.signature.params.is_empty() && function.signature.returns.is_empty()) {
        let error = invalid("a shader takes no arguments and returns nothing")
            .with_help("read inputs through intrinsics, or drop the stage to make it a helper");
        return Err(at_entity(error, function, AnyEntity::Function));
    }
    verify_workgroup(shader, target)
}

fn verify_workgroup(shader: &Shader, target: Target) -> Result<()> {
    match shader.stage {
        Stage::Compute => shader.workgroup.check(target),
        _ if shader.workgroup == Workgroup::default() => Ok(()),
        stage => Err(invalid(format!("the stage {stage} has no workgroups"))),
    }
    .map_err(|error| at_entity(error, &shader.function, AnyEntity::Function))
}

/// As [`verify`], for a shader that no caller has held since the SPIR-V front end made it. That
/// gives valid CLIF on scalars, which calls only intrinsics and needs no desugaring.
pub(crate) fn verify_translated(shader: &Shader, target: Target) -> Result<()> {
    if !suits_stage_and_target(shader, target) {
        return verify(shader, target);
    }
    verify_workgroup(shader, target)?;
    verify_stack(&shader.function)
}

/// What the front end leaves unchecked, apart from the limits.
fn suits_stage_and_target(shader: &Shader, target: Target) -> bool {
    let dfg = &shader.function.dfg;
    let has_doubles = || value_types(dfg).any(|ty| ty == F64);
    let suits = |it| check_stage(it, shader.stage).and_then(|()| check_target(it, target)).is_ok();
    Intrinsics::of(dfg).declared().all(suits)
        && (target.description().has_64_bit_types || !has_doubles())
}

/// Cranelift's own rules.
fn verify_clif(function: &Function) -> Result<()> {
    let blame = |error, entity| at_entity(error, function, entity);
    if function.layout.entry_block().is_none() {
        return Err(blame(invalid("the function has no blocks"), AnyEntity::Function));
    }
    if !function.dfg.dynamic_types.is_empty() || !function.dynamic_stack_slots.is_empty() {
        return Err(blame(unsupported("a dynamic vector"), AnyEntity::Function));
    }
    let flags = || settings::Flags::new(settings::builder());
    if let Err(errors) = contain(ErrorKind::Invalid, || verify_function(function, &flags()))
        .map_err(|error| blame(error, AnyEntity::Function))?
    {
        let first = &errors.0[0];
        // Cranelift's complaint about some unsupported instructions is that it lacks a CPU.
        if let AnyEntity::Inst(inst) = first.location {
            check_opcode(function.dfg.insts[inst].opcode()).map_err(|it| it.at(function, inst))?;
        }
        return Err(blame(advised(ErrorKind::Invalid, &first.message), first.location));
    }
    Ok(())
}

/// The checks that a function passes or fails wherever it is inlined.
pub(crate) fn verify_body(function: &Function, target: Target) -> Result<()> {
    verify_clif(function)?;
    let blame = |error, entity| at_entity(error, function, entity);
    let (mut tables, intrinsics) = (EntitySet::new(), Intrinsics::of(&function.dfg));
    for block in function.layout.blocks() {
        for ty in function.dfg.block_param_types(block) {
            check_type(ty, target).map_err(|error| blame(error, block.into()))?;
        }
        if function.dfg.block_param_types(block).map(Type::lane_count).sum::<u32>() > MAX_PARAMETERS
        {
            let message = format!("{block} takes more than {MAX_PARAMETERS} scalars");
            return Err(blame(Error::new(ErrorKind::Limit, message), block.into()));
        }
        for inst in function.layout.block_insts(block) {
            check_inst(function, inst).map_err(|error| error.at(function, inst))?;
            if let Some(intrinsic) = intrinsics.called_by(&function.dfg, inst) {
                check_target(intrinsic, target).map_err(|error| error.at(function, inst))?;
            }
            for &result in function.dfg.inst_results(inst) {
                let ty = function.dfg.value_type(result);
                check_type(ty, target).map_err(|error| error.at(function, inst))?;
            }
            // Passes edit the edges of one branch at a time.
            if let InstructionData::BranchTable { table, .. } = function.dfg.insts[inst]
                && !tables.insert(table)
            {
                return Err(unsupported("a jump table with two users").at(function, inst));
            }
        }
    }
    Ok(())
}

/// As [`verify_body`], for a function that is about to be inlined.
pub(super) fn verify_helper(function: &Function, target: Target) -> Result<()> {
    verify_body(function, target)?;
    for call in calls_to(function, Intrinsic::Printf) {
        let InstructionData::Call { func_ref, .. } = function.dfg.insts[call] else { continue };
        check_signature(function, func_ref, Intrinsic::Printf)
            .and_then(|()| check_constants(function, call, Intrinsic::Printf))
            .map_err(|error| error.at(function, call))?;
    }
    // The argument numbers a constant of the helper, which inlining leaves behind.
    match calls_to(function, Intrinsic::ConstantAddress).first() {
        Some(&call) => Err(unsupported("`%xe_constant_address` in a helper")
            .with_help("call it in the shader, and pass the address")
            .at(function, call)),
        None => Ok(()),
    }
}

/// The checks that depend on the stage, or on the arguments that a helper is given.
pub(super) fn verify_context(shader: &Shader) -> Result<()> {
    let function = &shader.function;
    verify_stack(function)?;
    let intrinsics = Intrinsics::of(&function.dfg);
    for inst in instructions(function) {
        if let InstructionData::Call { func_ref, .. } = function.dfg.insts[inst] {
            match intrinsics.get(func_ref) {
                Some(intrinsic) => check_call(shader, &intrinsics, inst, func_ref, intrinsic)?,
                None => check_helper_name(&function.dfg.ext_funcs[func_ref].name)
                    .map_err(|error| error.at(function, inst))?,
            }
        }
    }
    Ok(())
}

fn check_call(
    Shader { function, stage, .. }: &Shader,
    intrinsics: &Intrinsics,
    call: Inst,
    callee: FuncRef,
    intrinsic: Intrinsic,
) -> Result<()> {
    check_signature(function, callee, intrinsic)
        .and_then(|()| check_stage(intrinsic, *stage))
        .and_then(|()| check_constants(function, call, intrinsic))
        .and_then(|()| subgroup::check(&function.dfg, intrinsics, call, intrinsic))
        .map_err(|error| error.at(function, call))
}

fn verify_stack(function: &Function) -> Result<()> {
    let stack_bytes: u64 = (function.sized_stack_slots.values())
        .map(|slot| u64::from(slot.size) + (1 << slot.align_shift.min(32)) - 1)
        .sum();
    if stack_bytes <= MAX_STACK_BYTES {
        return Ok(());
    }
    let message = format!("the stack slots take more than {MAX_STACK_BYTES} bytes");
    Err(at_entity(Error::new(ErrorKind::Limit, message), function, AnyEntity::Function))
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unsupported, format!("{what} is not supported"))
}

/// Only instructions have source locations, so other entities borrow the nearest one.
fn at_entity(error: Error, function: &Function, entity: AnyEntity) -> Error {
    let layout = &function.layout;
    let inst = match entity {
        AnyEntity::Inst(inst) => Some(inst),
        AnyEntity::Block(block) if error.message().contains("not end") => layout.last_inst(block),
        AnyEntity::Block(block) => layout.first_inst(block),
        _ => None,
    };
    match inst {
        Some(inst) => error.at(function, inst),
        None => error.in_function(function).at_location(function.params.base_srcloc()),
    }
}

fn check_type(ty: Type, target: Target) -> Result<()> {
    match ty.lane_type() {
        _ if ty.bits() > MAX_VECTOR_BITS => {
            Err(unsupported(format_args!("a vector of more than {MAX_VECTOR_BITS} bits")))
        }
        I8 | I16 | I32 | I64 | F16 | F32 => Ok(()),
        F64 if target.description().has_64_bit_types => Ok(()),
        F64 => Err(Error::new(ErrorKind::Unsupported, format!("f64 is not supported on {target}"))
            .with_help("the hardware has no double precision; use f32, or compile for xe2")),
        // Cranelift panics when it displays this one.
        lane if lane.is_invalid() => Err(invalid("a value has the type `INVALID`")),
        lane => Err(unsupported(lane)),
    }
}

fn check_opcode(opcode: Opcode) -> Result<()> {
    use Opcode::*;
    match opcode {
        CallIndirect | ReturnCallIndirect | FuncAddr => {
            Err(unsupported("an indirect call").with_help("use a callable shader"))
        }
        TryCall
        | TryCallIndirect
        | GetExceptionHandlerAddress
        | StackSwitch
        | SymbolValue
        | TlsValue
        | GetPinnedReg
        | SetPinnedReg
        | GetFramePointer
        | GetStackPointer
        | GetReturnAddress
        | DynamicStackAddr
        | ExtractVector
        | X86Pshufb
        | X86Pmulhrsw
        | X86Pmaddubsw
        | X86Cvtt2dq => Err(unsupported(format_args!("`{opcode}`"))),
        _ => Ok(()),
    }
}

fn check_inst(function: &Function, inst: Inst) -> Result<()> {
    let dfg = &function.dfg;
    let data = &dfg.insts[inst];
    let opcode = data.opcode();
    check_opcode(opcode)?;

    let address = match *data {
        InstructionData::Call { func_ref, .. } => {
            return match dfg.ext_funcs[func_ref].name {
                ExternalName::User(name) if !function.params.user_named_funcs().is_valid(name) => {
                    Err(invalid(format!("`{name}` names no function")))
                }
                _ => Ok(()),
            };
        }
        InstructionData::StackAddr { .. } => dfg.first_result(inst),
        InstructionData::Store { args, .. } | InstructionData::StoreNoOffset { args, .. } => {
            args[1]
        }
        _ if opcode.can_load() && data.memflags().is_some() => dfg.inst_args(inst)[0],
        _ => return Ok(()),
    };
    if dfg.value_type(address) != I64 {
        return Err(unsupported("a 32-bit address").with_help("addresses are i64"));
    }
    if let Some(flags) = data.memflags_data(dfg)
        && let Some(region) = flags.alias_region()
        && MemoryRegion::declared_by(dfg, flags).is_none()
    {
        let name = &dfg.alias_regions[region].description;
        let known = MemoryRegion::DECLARABLE.map(MemoryRegion::name).join(", ");
        return Err(invalid(format!("unknown memory region \"{name}\""))
            .with_help(format!("the regions are {known}")));
    }
    Ok(())
}

fn check_helper_name(name: &ExternalName) -> Result<()> {
    match name {
        ExternalName::TestCase(_) | ExternalName::User(_) => check_unreserved(name),
        _ => Err(unsupported("a call to the host")),
    }
}

fn check_unreserved(name: &ExternalName) -> Result<()> {
    match name {
        ExternalName::TestCase(name) if name.raw().starts_with(b"xe_") => {
            // The intrinsics of one family share the start of their names.
            let shared = |it: &&Intrinsic| {
                it.name()
                    .bytes()
                    .zip(name.raw())
                    .take_while(|&(ours, &theirs)| ours == theirs)
                    .count()
            };
            let most = Intrinsic::ALL.iter().map(|it| shared(&it)).max();
            let near =
                Intrinsic::ALL.iter().filter(|it| Some(shared(it)) == most).take(MOST_SUGGESTED);
            let near = Vec::from_iter(near.map(|it| format!("`%{}`", it.name()))).join(", ");
            Err(invalid(format!("unknown intrinsic `{name}`")).with_help(format!(
                "names that start with `xe_` are reserved for intrinsics such as {near}"
            )))
        }
        _ => Ok(()),
    }
}

fn check_signature(function: &Function, callee: FuncRef, intrinsic: Intrinsic) -> Result<()> {
    fn types(list: &[AbiParam]) -> impl Iterator<Item = Type> {
        list.iter().map(|item| item.value_type)
    }
    fn list(types: impl Iterator<Item = Type>) -> String {
        types.map(|ty| ty.to_string()).collect::<Vec<_>>().join(", ")
    }
    let signature = &function.dfg.signatures[function.dfg.ext_funcs[callee].signature];
    let is_generic = intrinsic.parameters().first() == Some(&Parameter::Declared);
    let declared = types(&signature.params).next().filter(|_| is_generic);
    let parameters = || intrinsic.parameters().iter().map(|parameter| parameter.ty(declared));
    let results_match = match intrinsic.returns() {
        Returns::Fixed(results) => types(&signature.returns).eq(results.iter().copied()),
        Returns::Declared if is_generic => types(&signature.returns).eq(declared),
        Returns::Declared => signature.returns.len() == 1,
    };
    let fixed = if intrinsic == Intrinsic::Printf { 1 } else { usize::MAX };
    if results_match && types(&signature.params).take(fixed).eq(parameters()) {
        return Ok(());
    }
    let results = match intrinsic.returns() {
        Returns::Fixed([]) => String::new(),
        Returns::Fixed(results) => format!(" -> {}", list(results.iter().copied())),
        Returns::Declared if is_generic => format!(" -> {}", Parameter::Declared.ty(declared)),
        Returns::Declared => " -> T, for one scalar or vector type T".to_owned(),
    };
    let name = intrinsic.name();
    Err(invalid(format!("`%{name}` is declared with the wrong signature"))
        .with_help(format!("declare it as %{name}({}){results}", list(parameters()))))
}

fn check_constants(function: &Function, inst: Inst, intrinsic: Intrinsic) -> Result<()> {
    let arguments = intrinsic.parameters().iter().zip(function.dfg.inst_args(inst));
    for (position, (parameter, &argument)) in (1..).zip(arguments) {
        let Parameter::Constant { below } = *parameter else { continue };
        let which = || format!("argument {position} of `%{}`", intrinsic.name());
        match unsigned_constant(&function.dfg, argument) {
            Some(value) if intrinsic.class() == Class::Constant => {
                if !function.dfg.constants.iter().any(|(it, _)| u64::from(it.as_u32()) == value) {
                    return Err(invalid(format!("the function declares no `const{value}`")));
                }
            }
            Some(value) if value < below.into() => {}
            Some(value) => {
                return Err(invalid(format!("{} is {value}, but must be below {below}", which())));
            }
            None => {
                return Err(invalid(format!("{} is not a constant", which()))
                    .with_help("pass the result of an `iconst.i32`"));
            }
        }
    }
    Ok(())
}

fn check_target(intrinsic: Intrinsic, target: Target) -> Result<()> {
    if intrinsic != Intrinsic::ImageGatherLevel || target.description().gathers_at_levels {
        return Ok(());
    }
    let message = format!("a gather with a level or a bias is not supported on {target}");
    Err(Error::new(ErrorKind::Unsupported, message).with_help("gather from a view of that level"))
}

fn check_stage(intrinsic: Intrinsic, stage: Stage) -> Result<()> {
    let allowed = intrinsic.stages();
    if allowed.contains(&stage) {
        return Ok(());
    }
    let names: Vec<_> = allowed.iter().map(|stage| stage.name()).collect();
    Err(invalid(format!("`%{}` cannot be used in the stage {stage}", intrinsic.name()))
        .with_help(format!("it belongs in {}", names.join(", "))))
}
