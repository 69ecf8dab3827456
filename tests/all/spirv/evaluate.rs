//! Runs one instruction on the simulator, for many rows of operands.

use std::path::Path;

use spirv::{FPEncoding, GlslStd450Op, Op};
use xelift::scene::{Runtime, Scene};
use xelift::sim::Options;
use xelift::{Compiler, Target};

use super::assembler::{Assembler, GLSL, Id};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lane {
    Bool,
    Int(u32),
    Float(u32),
    BFloat,
}

/// A scalar, a vector or a matrix.
#[derive(Clone, Copy, Debug)]
pub struct Type {
    pub lane: Lane,
    pub rows: u32,
    pub columns: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Core(Op),
    Glsl(GlslStd450Op),
}

impl From<Op> for Operation {
    fn from(op: Op) -> Self {
        Self::Core(op)
    }
}

impl From<GlslStd450Op> for Operation {
    fn from(op: GlslStd450Op) -> Self {
        Self::Glsl(op)
    }
}

/// An operation with its types. Two results are the members of a structure.
#[derive(Clone, Debug)]
pub struct Signature {
    pub operation: Operation,
    pub operands: Vec<Type>,
    pub results: Vec<Type>,
}

impl Lane {
    pub fn scalar(self) -> Type {
        self.vector(1)
    }

    pub fn vector(self, rows: u32) -> Type {
        Type { lane: self, rows, columns: 1 }
    }

    fn declare(self, module: &mut Assembler) -> Id {
        match self {
            Self::Bool => module.declare(Op::TypeBool, &[]),
            Self::Int(bits) => module.declare(Op::TypeInt, &[bits, 0]),
            Self::BFloat => module.declare(Op::TypeFloat, &[16, FPEncoding::BFloat16KHR as u32]),
            Self::Float(bits) => module.declare(Op::TypeFloat, &[bits]),
        }
    }

    fn constant(self, module: &mut Assembler, bits: u64) -> Id {
        let words = [self.declare(module), bits as u32, (bits >> 32) as u32];
        let is_wide = matches!(self, Self::Int(64) | Self::Float(64));
        module.declare(Op::Constant, &words[..2 + usize::from(is_wide)])
    }
}

impl Type {
    pub fn scalars(self) -> usize {
        (self.rows * self.columns) as usize
    }

    fn declare(self, module: &mut Assembler) -> Id {
        let levels = [(Op::TypeVector, self.rows), (Op::TypeMatrix, self.columns)];
        let levels = levels.into_iter().filter(|&(_, count)| count > 1);
        levels.fold(self.lane.declare(module), |inner, (op, n)| module.declare(op, &[inner, n]))
    }

    /// The indices that lead to each scalar.
    fn paths(self) -> impl Iterator<Item = Vec<u32>> {
        (0..self.rows * self.columns).map(move |at| {
            let indices = [(at / self.rows, self.columns), (at % self.rows, self.rows)];
            indices.into_iter().filter(|&(_, count)| count > 1).map(|(index, _)| index).collect()
        })
    }
}

impl Signature {
    pub fn targets(&self) -> &'static [Target] {
        match self.operands.iter().chain(&self.results).any(|ty| ty.lane == Lane::Float(64)) {
            true => &[Target::Xe2, Target::Xe3],
            false => &Target::ALL,
        }
    }

    fn outputs(&self) -> usize {
        self.results.iter().map(|ty| ty.scalars()).sum()
    }

    /// Emits the instruction on scalars from `input`, and passes on those of its result.
    fn apply(
        &self,
        module: &mut Assembler,
        mut input: impl FnMut(&mut Assembler, Lane) -> Id,
        mut output: impl FnMut(&mut Assembler, Id, Id),
    ) {
        let (op, mut operands) = match self.operation {
            Operation::Core(op) => (op, Vec::new()),
            Operation::Glsl(op) => (Op::ExtInst, vec![GLSL, op as u32]),
        };
        for operand in &self.operands {
            let ty = operand.declare(module);
            let mut value = module.declare(Op::Undef, &[ty]);
            for path in operand.paths() {
                let scalar = input(module, operand.lane);
                value = module.value(Op::CompositeInsert, ty, &[&[scalar, value], &*path].concat());
            }
            operands.push(value);
        }
        let members: Vec<Id> = self.results.iter().map(|ty| ty.declare(module)).collect();
        let is_struct = members.len() > 1;
        let ty = if is_struct { module.declare(Op::TypeStruct, &members) } else { members[0] };
        let result = module.value(op, ty, &operands);
        for (member, ty) in (0..).zip(&self.results) {
            for path in ty.paths() {
                let mut lane = ty.lane.declare(module);
                let whole = &[result, member][..1 + usize::from(is_struct)];
                let mut scalar = module.value(Op::CompositeExtract, lane, &[whole, &path].concat());
                if ty.lane == Lane::Bool {
                    let operands = [scalar, module.number(1), module.number(0)];
                    lane = module.uint();
                    scalar = module.value(Op::Select, lane, &operands);
                }
                output(module, lane, scalar);
            }
        }
    }

    /// Each invocation loads one row.
    fn on_variables(&self, mut module: Assembler, inputs: usize) -> Vec<u8> {
        let row = module.launch_x();
        let cursor = |binding, length: usize| {
            let mut next = 0..;
            move |module: &mut Assembler, ty| {
                let (uint, length) = (module.uint(), module.number(length as u32));
                let start = module.value(Op::IMul, uint, &[row, length]);
                let offset = module.number(next.next().unwrap());
                let index = module.value(Op::IAdd, uint, &[start, offset]);
                let buffer = module.buffer(ty, binding);
                module.element(buffer, ty, index)
            }
        };
        let (mut source, mut sink) = (cursor(0, inputs), cursor(1, self.outputs()));
        let load = |module: &mut Assembler, lane: Lane| {
            let ty = lane.declare(module);
            let pointer = source(module, ty);
            module.value(Op::Load, ty, &[pointer])
        };
        self.apply(&mut module, load, |module, ty, scalar| {
            let pointer = sink(module, ty);
            module.effect(Op::Store, &[pointer, scalar]);
        });
        module.finish()
    }

    /// One invocation computes every row from constants, which the compiler may fold.
    fn on_constants(&self, mut module: Assembler, rows: &[Vec<u64>]) -> Vec<u8> {
        let mut next = 0..;
        let mut buffers = std::collections::BTreeMap::new();
        for row in rows {
            let mut row = row.iter();
            let constant = |module: &mut _, lane: Lane| lane.constant(module, *row.next().unwrap());
            self.apply(&mut module, constant, |module, ty, scalar| {
                let buffer = *buffers.entry(ty).or_insert_with(|| module.buffer(ty, 1));
                let index = module.number(next.next().unwrap());
                let pointer = module.element(buffer, ty, index);
                module.effect(Op::Store, &[pointer, scalar]);
            });
        }
        module.finish()
    }

    /// Calls `judge` with the number of each row and the bits of its results: on every target, and
    /// for some rows again with constant operands.
    pub fn evaluate(&self, rows: &[Vec<u64>], judge: impl Fn(usize, &[u64]) -> Result<(), String>) {
        self.evaluate_in(Assembler::new, rows, judge);
    }

    /// As [`Self::evaluate`], in modules that `start` begins.
    pub fn evaluate_in(
        &self,
        start: impl Fn() -> Assembler,
        rows: &[Vec<u64>],
        judge: impl Fn(usize, &[u64]) -> Result<(), String>,
    ) {
        const CONSTANT_ROWS: usize = 12;
        let check = |how: &dyn std::fmt::Display, step: usize, results: Vec<u64>| {
            for (row, results) in (0..).step_by(step).zip(results.chunks(self.outputs())) {
                judge(row, results).unwrap_or_else(|why| panic!("{how}: {why}\n{self:?}"));
            }
        };
        let module = self.on_variables(start(), rows[0].len());
        for &target in self.targets() {
            let outputs = rows.len() * self.outputs();
            check(&target, 1, launch(&module, target, rows.len(), &rows.concat(), outputs));
        }
        let step = rows.len().div_ceil(CONSTANT_ROWS) | 1;
        let some: Vec<_> = rows.iter().step_by(step).cloned().collect();
        let outputs = some.len() * self.outputs();
        check(
            &"constants",
            step,
            launch(&self.on_constants(start(), &some), Target::Xe2, 1, &[0], outputs),
        );
    }
}

/// Runs a scene whose files are in memory, and returns its first output.
pub fn run_scene(text: &str, files: &[(&str, &[u8])], target: Target) -> Vec<u64> {
    let scene = Scene::parse(text, "scene.toml").unwrap();
    let read =
        |path: &Path| Ok(files.iter().find(|file| path.ends_with(file.0)).unwrap().1.to_vec());
    let runtime = Runtime::with_files(&scene, read).unwrap();
    let compiled = Compiler::new(target).compile(runtime.pipeline()).unwrap();
    let run = runtime.run(&compiled, Options { seed: 1, ..Options::default() }, |_| {}).unwrap();
    run.outputs[0].as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)).collect()
}

/// Runs a raygen shader with its input at binding 0 and its output at binding 1.
pub fn launch(
    module: &[u8],
    target: Target,
    width: usize,
    input: &[u64],
    outputs: usize,
) -> Vec<u64> {
    let input: Vec<i64> = input.iter().map(|bits| bits.cast_signed()).collect();
    let text = format!(
        "launch = [{width}]
        raygen.shader = 'main.spv'
        set.0 = {{ 0.storage_buffer = 'input', 1.storage_buffer = 'output' }}
        buffer = {{ input.data.i64 = {input:?}, output.size = {} }}
        [output.output]",
        8 * outputs
    );
    run_scene(&text, &[("main.spv", module)], target)
}

/// Every way to take one item from each list.
pub fn combinations<T: Copy>(lists: &[&[T]]) -> Vec<Vec<T>> {
    lists.iter().fold(vec![Vec::new()], |rows, list| {
        rows.iter()
            .flat_map(|row| list.iter().map(move |&item| [&row[..], &[item]].concat()))
            .collect()
    })
}
