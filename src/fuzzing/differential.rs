//! A random program must leave the same memory on the simulator as on Cranelift's interpreter.

use std::fmt::Display;

use arbitrary::{Result, Unstructured};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::types::{F16, F32, F64, I32, I64};
use cranelift_codegen::ir::{Function, Type};

use super::interpreter::{Buffer, estimate, interpret};
use super::program::{self, RUNTIME_DWORDS, SLOT_BYTES, interesting_bits};
use crate::ir::{self, Intrinsic, Shader};
use crate::runtime::{self, launch_raygen};
use crate::sim::{Options, Simulator};
use crate::{Module, Stage, Target, Workgroup, expand, legalize, simplify};

/// Where the buffer lies. It crosses a 4 GiB boundary, so that addresses carry.
const BUFFER_ADDRESS: u64 = 0x7_ffff_f000;

/// Generates a program of independent lanes and one of subgroup operations, and checks both.
pub fn differential(data: &[u8]) {
    check(data);
    super::subgroups::check(data);
}

/// Checks a program after the middle end and as machine code.
fn check(data: &[u8]) {
    if let Ok(case) = Case::generate(&mut Unstructured::new(data)) {
        case.check();
    }
}

struct Case {
    target: Target,
    shader: Shader,
    lanes: u32,
    seed: u64,
    runtime_values: Vec<u8>,
    buffer: Vec<u8>,
}

impl Case {
    fn generate(input: &mut Unstructured) -> Result<Self> {
        let target = *input.choose(&Target::ALL)?;
        // A compute shader is one workgroup, mostly of double width.
        let doubling = *input.choose(&[None, None, None, Some(0), Some(1), Some(1)])?;
        let width = target.lanes() << doubling.unwrap_or(0);
        let lanes = input.int_in_range(1..=width.max(16) + 4)?;
        let seed = input.arbitrary::<u16>()?.into();
        let mut random = fastrand::Rng::with_seed(seed);
        let mut runtime_values = BUFFER_ADDRESS.to_le_bytes().to_vec();
        runtime_values.extend(data(&mut random, 4 * RUNTIME_DWORDS as usize - 8)?);
        let buffer = data(&mut random, program::buffer_bytes(lanes))?;
        let shader = match doubling {
            None => program::generate(input, target, Stage::RayGen)?,
            Some(_) => program::generate(input, target, Stage::Compute)?
                .with_workgroup(Workgroup::new([lanes, 1, 1]).with_subgroup_size(width)),
        };
        Ok(Self { target, shader, lanes, seed, runtime_values, buffer })
    }

    fn check(&self) {
        let shader = &self.shader;
        let expected = self.interpret(&shader.function);

        // The middle end by itself, from text, with estimates further out than the simulator's.
        let mut middle =
            Module::parse(&shader.to_string()).expect("it reads back").shaders.remove(0);
        simplify::Simplifier::default().promote_and_run(&mut middle.function);
        legalize::legalize(&mut middle, self.target).expect("the reads are in range");
        expand::run(&mut middle, self.target, None, &mut Default::default());
        ir::verify(&middle, self.target)
            .unwrap_or_else(|error| panic!("{error}\n{shader}{middle}"));
        self.compare("the middle end", &middle, &self.interpret(&middle.function), &expected);

        let actual = self.simulate().unwrap_or_else(|error| panic!("{error}\n{shader}"));
        self.compare("the compiler", &"machine code", &actual, &expected);
    }

    /// The buffer after a launch.
    fn simulate(&self) -> Result<Vec<u8>, runtime::Error> {
        let mut gpu =
            Simulator::new(self.target, Options { seed: self.seed, ..Options::default() });
        gpu.map(BUFFER_ADDRESS, self.buffer.len() as u64)?;
        gpu.write(BUFFER_ADDRESS, &self.buffer)?;
        let module = Module { shaders: vec![self.shader.clone()], helpers: Vec::new() };
        let count = if self.shader.stage == Stage::Compute { 1 } else { self.lanes };
        launch_raygen(
            &mut gpu,
            module,
            super::options_for(self.seed),
            [count, 1, 1],
            self.runtime_values.clone(),
        )?;
        Ok(gpu.read(BUFFER_ADDRESS, self.buffer.len())?)
    }

    fn compare(&self, pass: &str, result: &dyn Display, actual: &[u8], expected: &[u8]) {
        if let Some(at) = actual.iter().zip(expected).position(|(a, b)| a != b) {
            let [actual, expected] = [actual, expected].map(|bytes| &bytes[at / 8 * 8..][..8]);
            let (target, lanes, shader) = (self.target, self.lanes, &self.shader);
            panic!(
                "{pass} turned\n{shader}into\n{result}\n\
                 on {target} with {lanes} lanes, {} holds {actual:02x?}, not {expected:02x?}",
                program::describe(at / 8 * 8)
            );
        }
    }

    /// The buffer after all the lanes have run, one after another.
    fn interpret(&self, function: &Function) -> Vec<u8> {
        // The lanes take turns with one hardware stack, which follows the buffer.
        let mut bytes = [&self.buffer[..], &[0; SLOT_BYTES as usize]].concat();
        for lane in 0..self.lanes {
            let buffer = Buffer { address: BUFFER_ADDRESS, bytes: &mut bytes };
            interpret(function, &[], buffer, |intrinsic, arguments, ty| {
                self.answer(lane, intrinsic, arguments, ty)
            });
        }
        bytes.truncate(self.buffer.len());
        bytes
    }

    fn answer(
        &self,
        lane: u32,
        intrinsic: Intrinsic,
        arguments: &[DataValue],
        ty: Type,
    ) -> DataValue {
        let read = |dword: i32| {
            DataValue::read_from_slice_le(&self.runtime_values[4 * dword as usize..], ty)
        };
        match (intrinsic, arguments) {
            (Intrinsic::WalkerLaunchId | Intrinsic::LocalIndex, _) => {
                DataValue::I32(lane.cast_signed())
            }
            (Intrinsic::RuntimeValue, &[DataValue::I32(first)]) => read(first),
            (
                Intrinsic::RuntimeElement,
                &[DataValue::I32(first), DataValue::I32(count), DataValue::I32(index)],
            ) => {
                let last = count.cast_unsigned() - ty.bytes().div_ceil(4);
                read(first + index.cast_unsigned().min(last).cast_signed())
            }
            (Intrinsic::AsyncStackPtr | Intrinsic::SyncStackPtr, _) => {
                DataValue::I64((BUFFER_ADDRESS + self.buffer.len() as u64).cast_signed())
            }
            _ => estimate(intrinsic, &arguments[0], lane as i32 % 5 - 2),
        }
    }
}

/// Bytes that hold interesting numbers of several types.
fn data(random: &mut fastrand::Rng, length: usize) -> Result<Vec<u8>> {
    let mut entropy = [0; 4096];
    random.fill(&mut entropy);
    let mut input = Unstructured::new(&entropy);
    let mut words = Vec::new();
    while !input.is_empty() {
        let ty = *input.choose(&[I32, I32, F16, F16, F32, F32, I64, F64])?;
        words.push((interesting_bits(&mut input, ty)?, ty.bytes() as usize));
    }
    let bytes = std::iter::repeat_with(|| words[random.usize(..words.len())]);
    Ok(bytes
        .flat_map(|(bits, size)| bits.to_le_bytes().into_iter().take(size))
        .take(length)
        .collect())
}

#[test]
fn random_programs_keep_their_meaning() {
    super::seeded_inputs(100, 4096).for_each(|input| check(&input));
}

/// The code of the seeded programs that are for a target.
#[cfg(test)]
pub(crate) fn compiled(target: Target) -> impl Iterator<Item = crate::CompiledPipeline> {
    let generate = |input: Vec<u8>| Case::generate(&mut Unstructured::new(&input)).unwrap();
    let cases = super::seeded_inputs(200, 4096).map(generate);
    let plain = cases.filter(move |case| case.target == target).map(move |case| {
        let module = Module { shaders: vec![case.shader], helpers: Vec::new() };
        crate::Compiler::new(target)
            .with_options(super::options_for(case.seed))
            .compile(&crate::Pipeline::from_modules([module]))
            .unwrap()
    });
    plain.chain(super::subgroups::compiled(target))
}

#[test]
#[ignore = "needs iga64"]
fn iga64_gives_the_bytes_of_random_programs() {
    Target::ALL.into_iter().flat_map(compiled).for_each(|it| crate::iga::assert_agrees(&it));
}

#[test]
fn the_small_budgets_make_programs_spill() {
    let all = Target::ALL.into_iter().flat_map(compiled);
    let spilling = all.filter(|it| it.counts().spills > 0).count();
    assert!(spilling >= 50, "{spilling}");
}
