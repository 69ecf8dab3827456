//! Random structured programs, for the promotion of variables, inlining and unrolling.

use fastrand::Rng;
use spirv::{Op, StorageClass};
use xelift::Target;

use super::assembler::{Assembler, Id};
use super::evaluate::launch;

/// Each function sees these: the first two are private, and the others its own.
const VARIABLES: usize = 5;
const PRIVATE: usize = 2;
const LANES: u32 = 19;

type State = [u32; VARIABLES];

#[derive(Debug)]
enum Statement {
    Set(usize, u32),
    /// `a = a * 3 + b`
    Mix(usize, usize),
    /// If a bit of a variable is set.
    If(usize, u32, Vec<Self>, Vec<Self>),
    /// A number of rounds, masked by a variable if there is one. Each adds its number to variable 0.
    Loop(u32, Option<usize>, Vec<Self>),
    Call(Vec<Self>),
    Leave(Exit),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Exit {
    Break,
    Continue,
    Return,
}

fn generate(rng: &mut Rng, depth: u32, exits: &[Exit]) -> Vec<Statement> {
    let statement = |rng: &mut Rng| {
        let (a, b, number) = (rng.usize(..VARIABLES), rng.usize(..VARIABLES), rng.u32(..4));
        match rng.u32(..if depth == 0 { 3 } else { 9 }) {
            0 => Statement::Set(a, rng.u32(..100)),
            1 | 2 => Statement::Mix(a, b),
            3..=5 => {
                let (mut yes, no) =
                    (generate(rng, depth - 1, exits), generate(rng, depth - 1, exits));
                yes.extend(exits.get(rng.usize(..5)).map(|&exit| Statement::Leave(exit)));
                Statement::If(a, 1 << number, yes, no)
            }
            6 | 7 => {
                let exits = [&[Exit::Break, Exit::Continue], exits].concat();
                Statement::Loop(number, rng.bool().then_some(a), generate(rng, depth - 1, &exits))
            }
            _ => Statement::Call(generate(rng, depth - 1, &[Exit::Return])),
        }
    };
    (0..rng.u32(..4)).map(|_| statement(rng)).collect()
}

fn interpret(statements: &[Statement], state: &mut State) -> Option<Exit> {
    statements.iter().find_map(|statement| {
        match *statement {
            Statement::Set(a, value) => state[a] = value,
            Statement::Mix(a, b) => state[a] = state[a].wrapping_mul(3).wrapping_add(state[b]),
            Statement::If(a, bit, ref yes, ref no) => {
                return interpret(if state[a] & bit != 0 { yes } else { no }, state);
            }
            Statement::Loop(rounds, mask, ref body) => {
                for round in 0..rounds & mask.map_or(u32::MAX, |a| state[a]) {
                    state[0] = state[0].wrapping_add(round);
                    match interpret(body, state) {
                        Some(Exit::Break) => break,
                        Some(Exit::Return) => return Some(Exit::Return),
                        _ => {}
                    }
                }
            }
            Statement::Call(ref body) => {
                let mut inner = [1; VARIABLES];
                inner[..PRIVATE].copy_from_slice(&state[..PRIVATE]);
                interpret(body, &mut inner);
                state[..PRIVATE].copy_from_slice(&inner[..PRIVATE]);
            }
            Statement::Leave(exit) => return Some(exit),
        }
        None
    })
}

struct Writer<'p> {
    module: Assembler,
    uint: Id,
    variables: [Id; VARIABLES],
    /// Where `break` and `continue` go.
    targets: [Id; 2],
    callees: Vec<(Id, &'p [Statement])>,
}

impl<'p> Writer<'p> {
    fn local(&mut self, initial: u32) -> Id {
        let pointer = self.module.pointer(StorageClass::Function, self.uint);
        let operands = [StorageClass::Function as u32, self.module.number(initial)];
        self.module.value(Op::Variable, pointer, &operands)
    }

    fn load(&mut self, pointer: Id) -> Id {
        self.module.value(Op::Load, self.uint, &[pointer])
    }

    fn with_number(&mut self, op: Op, value: Id, number: u32) -> Id {
        let number = self.module.number(number);
        self.module.value(op, self.uint, &[value, number])
    }

    fn add_to(&mut self, pointer: Id, factor: u32, addend: Id) {
        let old = self.load(pointer);
        let scaled = self.with_number(Op::IMul, old, factor);
        let sum = self.module.value(Op::IAdd, self.uint, &[scaled, addend]);
        self.module.effect(Op::Store, &[pointer, sum]);
    }

    /// Ends the block, and starts another.
    fn then(&mut self, op: Op, operands: &[Id], label: Id) {
        self.module.effect(op, operands);
        self.module.effect(Op::Label, &[label]);
    }

    fn is_less(&mut self, a: Id, b: Id) -> Id {
        let bool = self.module.declare(Op::TypeBool, &[]);
        self.module.value(Op::ULessThan, bool, &[a, b])
    }

    fn function(&mut self, body: &'p [Statement]) {
        (PRIVATE..VARIABLES).for_each(|index| self.variables[index] = self.local(1));
        self.block(body);
    }

    fn block(&mut self, statements: &'p [Statement]) {
        statements.iter().for_each(|statement| self.statement(statement));
    }

    fn statement(&mut self, statement: &'p Statement) {
        let (variables, [first, second, third, merge]) =
            (self.variables, [(); 4].map(|()| self.module.id()));
        match *statement {
            Statement::Set(a, value) => {
                let value = self.module.number(value);
                self.module.effect(Op::Store, &[variables[a], value]);
            }
            Statement::Mix(a, b) => {
                let addend = self.load(variables[b]);
                self.add_to(variables[a], 3, addend);
            }
            Statement::If(a, bit, ref yes, ref no) => {
                let (zero, value) = (self.module.number(0), self.load(variables[a]));
                let masked = self.with_number(Op::BitwiseAnd, value, bit);
                let is_set = self.is_less(zero, masked);
                self.module.effect(Op::SelectionMerge, &[merge, 0]);
                self.then(Op::BranchConditional, &[is_set, first, second], first);
                for (arm, next) in [(yes, second), (no, merge)] {
                    self.block(arm);
                    self.then(Op::Branch, &[merge], next);
                }
            }
            Statement::Loop(rounds, mask, ref body) => {
                let (all, one) = (self.module.number(u32::MAX), self.module.number(1));
                let mask = mask.map_or(all, |a| self.load(variables[a]));
                let (rounds, counter) =
                    (self.with_number(Op::BitwiseAnd, mask, rounds), self.local(0));
                self.then(Op::Branch, &[first], first);
                let round = self.load(counter);
                let goes_on = self.is_less(round, rounds);
                self.module.effect(Op::LoopMerge, &[merge, third, 0]);
                self.then(Op::BranchConditional, &[goes_on, second, merge], second);
                self.add_to(variables[0], 1, round);
                let outer = std::mem::replace(&mut self.targets, [merge, third]);
                self.block(body);
                self.targets = outer;
                self.then(Op::Branch, &[third], third);
                self.add_to(counter, 1, one);
                self.then(Op::Branch, &[first], merge);
            }
            Statement::Call(ref body) => {
                self.module.call(first);
                self.callees.push((first, body));
            }
            Statement::Leave(Exit::Return) => self.then(Op::Return, &[], first),
            Statement::Leave(exit) => self.then(Op::Branch, &[self.targets[exit as usize]], first),
        }
    }
}

/// The private variables start as the launch ID, and all end up in the output.
fn assemble(program: &[Statement]) -> Vec<u8> {
    let mut module = Assembler::new();
    let (uint, x) = (module.uint(), module.launch_x());
    let mut variables = [0; VARIABLES];
    for private in &mut variables[..PRIVATE] {
        *private = module.global(StorageClass::Private, uint);
        module.effect(Op::Store, &[*private, x]);
    }
    let mut writer = Writer { module, uint, variables, targets: [0; 2], callees: Vec::new() };
    writer.function(program);
    let (buffer, start) =
        (writer.module.buffer(uint, 1), writer.with_number(Op::IMul, x, VARIABLES as u32));
    for (offset, variable) in (0..).zip(writer.variables) {
        let (value, index) = (writer.load(variable), writer.with_number(Op::IAdd, start, offset));
        let pointer = writer.module.element(buffer, uint, index);
        writer.module.effect(Op::Store, &[pointer, value]);
    }
    while let Some((id, body)) = writer.callees.pop() {
        writer.module.next_function(id);
        writer.function(body);
    }
    writer.module.finish()
}

#[test]
fn random_programs_agree_with_an_interpreter() {
    for (seed, target) in (0..150).zip(Target::ALL.into_iter().cycle()) {
        let rng = &mut Rng::with_seed(seed);
        let program: Vec<_> = (0..3).flat_map(|_| generate(rng, 3, &[])).collect();
        let lane = |x| {
            let mut state = std::array::from_fn(|index| if index < PRIVATE { x } else { 1 });
            interpret(&program, &mut state);
            state.map(u64::from)
        };
        let expected: Vec<u64> = (0..LANES).flat_map(lane).collect();
        let found = launch(&assemble(&program), target, LANES as usize, &[0], expected.len());
        assert!(found == expected, "seed {seed} on {target}: {program:?}");
    }
}
