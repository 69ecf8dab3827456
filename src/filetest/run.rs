//! Runs Cranelift's `; run:` lines on the simulator.
//!
//! A function is inlined into a raygen shader that loads its arguments and stores its results. It
//! runs twice: with a different line in each lane, and with the same arguments in all the lanes of
//! a thread, which takes the compiler's paths for uniform values.

use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    ArgumentPurpose, ExtFuncData, ExternalName, Function, InstBuilder, MemFlagsData, Opcode,
    UserFuncName, Value,
};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_reader::{Comparison, Invocation, RunCommand, parse_run_command};

use super::helpers::Helpers;
use super::{Outcome, Verdict, guarded};
use crate::CompileOptions;
use crate::ir::{Definition, Line, SourceFile, bit_mask, contain, verify_body};
use crate::runtime::{self, launch_raygen};
use crate::sim::{Options, Simulator};
use crate::{Error, ErrorKind, Intrinsic, Module, Shader, Stage, Target, XeBuilder};

/// Each argument and result has this much room, which the reader's largest value fills.
const CELL_BYTES: usize = 16;
/// How many lanes run a line with uniform arguments.
const UNIFORM_LANES: usize = 3;
/// The name that the function under test gets, whatever it is called.
const TESTED: &str = "function_under_test";

pub(super) fn is_run_line(comment: &str) -> bool {
    let command = comment.trim_start_matches([';', ' ', '\t']);
    command == "run" || command.starts_with("run:")
}

/// Runs the lines that follow one function.
pub(super) fn run_lines(
    helpers: &Helpers,
    definition: &Definition,
    target: Target,
) -> Vec<Outcome> {
    let lines: Vec<_> = definition.comments.iter().filter(|line| is_run_line(line.text)).collect();
    if lines.is_empty() {
        return Vec::new();
    }
    let verdicts = guarded(|| judge(helpers, &definition.function, &lines, target))
        .map_err(Verdict::Failed)
        .flatten();
    let verdicts = verdicts.unwrap_or_else(|shared| vec![shared; lines.len()]);
    lines
        .iter()
        .zip(verdicts)
        .map(|(line, verdict)| Outcome { line: line.number, verdict })
        .collect()
}

/// Skips each run line of a file that uses a feature which xelift does not even read.
pub(super) fn skip_all(text: &str, error: &Error) -> Option<Vec<Outcome>> {
    let is_run = |line: &str| line.find(';').is_some_and(|at| is_run_line(line[at..].trim_end()));
    let skipped: Vec<_> = SourceFile::lines(text)
        .filter(|line| is_run(line.text))
        .map(|line| Outcome { line: line.number, verdict: refusal(error) })
        .collect();
    (error.kind() == ErrorKind::Unsupported && !skipped.is_empty()).then_some(skipped)
}

/// A verdict for each line, or one for them all.
fn judge(
    helpers: &Helpers,
    function: &Function,
    lines: &[&Line],
    target: Target,
) -> Result<Vec<Verdict>, Verdict> {
    if function.special_param(ArgumentPurpose::VMContext).is_some() {
        return Err(Verdict::Skipped("a `vmctx` comes from the host".into()));
    }
    verify_body(function, target).map_err(|error| refusal(&error))?;
    let commands = lines.iter().map(|line| parse(line, function)).collect::<Result<Vec<_>, _>>()?;
    let invocations: Vec<_> =
        commands.iter().map(|(RunCommand::Run(it, ..) | RunCommand::Print(it))| it).collect();

    let mut verdicts = vec![Verdict::Passed; commands.len()];
    for lanes in [Lanes::Uniform, Lanes::Varied] {
        let results = execute(module(helpers, function, lanes), &invocations, lanes, target)
            .map_err(|error| match error {
                runtime::Error::Refused(error) => refusal(&error),
                other => Verdict::Failed(format!("{}: {other}", lanes.describe())),
            })?;
        for (index, result) in results.into_iter().enumerate() {
            let line = index / lanes.per_line();
            let Err(problem) = commands[line].run(|_, _| result.clone().ok_or("it trapped".into()))
            else {
                continue;
            };
            if !result
                .is_some_and(|actual| differs_only_in_nans(function, &commands[line], &actual))
            {
                verdicts[line] = Verdict::Failed(format!("{}: {problem}", lanes.describe()));
            } else if verdicts[line] == Verdict::Passed {
                verdicts[line] = Verdict::Skipped("it expects the NaN bits of one host".into());
            }
        }
    }
    Ok(verdicts)
}

/// CLIF leaves the sign and payload of the quiet NaN that `fmin` and `fmax` give to the host, and
/// Cranelift has a file of contradictory answers for each.
fn differs_only_in_nans(function: &Function, command: &RunCommand, actual: &[DataValue]) -> bool {
    let (RunCommand::Run(_, Comparison::Equals, expected), [result]) =
        (command, &function.signature.returns[..])
    else {
        return false;
    };
    let ty = result.value_type;
    let returned = function.layout.last_block().and_then(|block| function.layout.last_inst(block));
    let source = returned
        .and_then(|inst| function.dfg.value_def(*function.dfg.inst_args(inst).first()?).inst());
    if !source.is_some_and(|inst| {
        matches!(function.dfg.insts[inst].opcode(), Opcode::Fmin | Opcode::Fmax)
    }) {
        return false;
    }
    let quiet = crate::ir::fold::quiet_nan(ty.lane_type());
    let lanes = |value: &DataValue| {
        let mut bytes = [0; CELL_BYTES];
        value.write_to_slice_le(&mut bytes);
        let bits = u128::from_le_bytes(bytes);
        (0..ty.lane_count())
            .map(move |lane| (bits >> (lane * ty.lane_bits())) as u64 & bit_mask(ty))
    };
    lanes(&expected[0]).zip(lanes(&actual[0])).all(|(a, b)| a == b || a & b & quiet == quiet)
}

fn refusal(error: &Error) -> Verdict {
    match error.kind() {
        ErrorKind::Unsupported => Verdict::Skipped(error.message().into()),
        _ => Verdict::Failed(error.message().into()),
    }
}

fn parse(line: &Line, function: &Function) -> Result<RunCommand, Verdict> {
    let malformed =
        |cause: &str| Verdict::Failed(format!("line {} is malformed: {cause}", line.number));
    let command = contain(ErrorKind::Syntax, || parse_run_command(line.text, &function.signature))
        .map_err(|error| malformed(error.message()))?
        .map_err(|error| malformed(&error.message))?;
    command.ok_or_else(|| malformed("expected `run:`"))
}

/// How lines are spread over lanes.
#[derive(Clone, Copy)]
pub(super) enum Lanes {
    /// Lines lie along x, so that neighbouring lanes differ.
    Varied,
    /// Lines lie along z, so that each has a thread to itself.
    Uniform,
}

impl Lanes {
    fn per_line(self) -> usize {
        match self {
            Self::Varied => 1,
            Self::Uniform => UNIFORM_LANES,
        }
    }

    fn describe(self) -> &'static str {
        match self {
            Self::Varied => "with a line in each lane",
            Self::Uniform => "with uniform arguments",
        }
    }
}

/// A shader that calls `function`, which is its first helper.
pub(super) fn module(helpers: &Helpers, function: &Function, lanes: Lanes) -> Module {
    let mut tested = function.clone();
    tested.name = UserFuncName::testcase(TESTED);
    let helpers = [tested].into_iter().chain(helpers.reached_from(function)).collect();
    Module { shaders: vec![wrapper(function, lanes)], helpers }
}

/// What the function under test returns in each lane, or `None` where it trapped.
fn execute(
    module: Module,
    lines: &[&Invocation],
    lanes: Lanes,
    target: Target,
) -> Result<Vec<Option<Vec<DataValue>>>, runtime::Error> {
    let signature = module.helpers[0].signature.clone();
    let mut arguments = vec![0; CELL_BYTES * signature.params.len() * lines.len()];
    for (cell, value) in arguments.chunks_mut(CELL_BYTES).zip(lines.iter().flat_map(|it| &it.args))
    {
        value.write_to_slice_le(cell);
    }
    // After its results, each lane has a cell that says that it returned.
    let record_bytes = CELL_BYTES * (signature.returns.len() + 1);
    let results = vec![0; record_bytes * lanes.per_line() * lines.len()];

    let seed = lines.len() as u64;
    let mut gpu = Simulator::new(target, Options { seed, ..Options::default() });
    let mut addresses = [0; 2];
    for (address, bytes) in addresses.iter_mut().zip([&arguments, &results]) {
        *address = gpu.allocate(bytes.len().max(1) as u64, CELL_BYTES as u64)?;
        gpu.write(*address, bytes)?;
    }
    let size = match lanes {
        Lanes::Varied => [lines.len(), 1, 1],
        Lanes::Uniform => [UNIFORM_LANES, 1, lines.len()],
    };
    let runtime_values = addresses.map(u64::to_le_bytes).concat();
    launch_raygen(
        &mut gpu,
        module,
        CompileOptions::VERIFIED,
        size.map(|n| n as u32),
        runtime_values,
    )?;

    let read = |record: &[u8]| {
        let cells = record.chunks(CELL_BYTES).zip(&signature.returns);
        let values = cells.map(|(cell, it)| DataValue::read_from_slice_le(cell, it.value_type));
        (record[record_bytes - CELL_BYTES] != 0).then(|| values.collect())
    };
    Ok(gpu.read(addresses[1], results.len())?.chunks(record_bytes).map(read).collect())
}

/// The shader that calls `tested`. Its runtime values are the addresses of all the arguments and
/// of all the results.
fn wrapper(tested: &Function, lanes: Lanes) -> Shader {
    let mut function = Function::new();
    function.name = UserFuncName::testcase("main");
    let signature = function.import_signature(tested.signature.clone());
    let name = ExternalName::testcase(TESTED);
    let callee = function.import_function(ExtFuncData {
        name,
        signature,
        colocated: false,
        patchable: false,
    });

    let mut context = FunctionBuilderContext::new();
    let builder = &mut FunctionBuilder::new(&mut function, &mut context);
    let entry = builder.create_block();
    builder.switch_to_block(entry);
    let x = builder.launch_id(0);
    let (line, lane) = match lanes {
        Lanes::Varied => (x, x),
        Lanes::Uniform => {
            let z = builder.launch_id(2);
            let line = builder.intrinsic(Intrinsic::FirstLane, None, &[z]);
            let first = scaled(builder, z, UNIFORM_LANES);
            (builder.inst_results(line)[0], builder.ins().iadd(first, x))
        }
    };

    let flags = MemFlagsData::trusted();
    let offsets = || (0..).step_by(CELL_BYTES);
    let parameters = &tested.signature.params;
    let source = record(builder, 0, line, parameters.len());
    let arguments: Vec<_> = (parameters.iter().zip(offsets()))
        .map(|(parameter, offset)| builder.ins().load(parameter.value_type, flags, source, offset))
        .collect();
    let call = builder.ins().call(callee, &arguments);
    let mut results = builder.inst_results(call).to_vec();
    results.push(builder.ins().iconst(I32, 1));
    let destination = record(builder, 2, lane, results.len());
    for (result, offset) in results.into_iter().zip(offsets()) {
        builder.ins().store(flags, result, destination, offset);
    }
    builder.ins().return_(&[]);
    Shader::new(function, Stage::RayGen)
}

/// The address of a record of `cells` cells, in the array whose address is at a runtime dword.
fn record(builder: &mut FunctionBuilder, dword: u32, index: Value, cells: usize) -> Value {
    let array = builder.runtime_value(I64, dword);
    let offset = scaled(builder, index, cells * CELL_BYTES);
    let offset = builder.ins().uextend(I64, offset);
    builder.ins().iadd(array, offset)
}

fn scaled(builder: &mut FunctionBuilder, value: Value, factor: usize) -> Value {
    let factor = builder.ins().iconst(I32, factor as i64);
    builder.ins().imul(value, factor)
}
