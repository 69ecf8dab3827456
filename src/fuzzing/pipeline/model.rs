//! Evaluates a pipeline by Vulkan's rules, with plain recursion.

use std::ops::ControlFlow::{self, Break, Continue};

use super::program::*;

pub(super) const T_MAX: u32 = 20;
/// Of the triangles; the AABBs span every t that is reported.
pub(super) const TRIANGLE_T: u32 = 2;
const FRONT_FACE: u32 = 0xFE;
const MAX_STEPS: u32 = 20_000;

type Words = [u32; 8];

#[derive(Clone, Copy, Default)]
struct Hit {
    t: u32,
    kind: u32,
    attributes: Words,
}

/// What a shader is run for.
#[derive(Clone, Copy, Default)]
struct Context {
    record: Record,
    data: u32,
    column: u32,
    flags: u32,
    hit: Hit,
}

impl Context {
    fn is_opaque(&self) -> bool {
        self.flags & 1 != 0 || (self.flags & 2 == 0 && matches!(self.column, 1 | 4))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Exit {
    Break,
    Return,
    Ignore,
    Terminate,
}

#[derive(Default)]
struct Frame {
    context: Context,
    depth: u32,
    variables: Vec<u32>,
    array: Words,
    payloads: [Words; 2],
    incoming: Words,
    attributes: Words,
    has_accepted: bool,
}

struct Invocation<'p> {
    program: &'p Program,
    launch_id: [u32; 2],
    result: u32,
    steps: u32,
}

/// The result of one invocation, unless it takes too long.
pub(super) fn evaluate(program: &Program, launch_id: [u32; 2]) -> Option<u32> {
    let mut invocation = Invocation { program, launch_id, result: 0, steps: 0 };
    invocation.run(Some(0), Context::default(), &mut Words::default());
    (invocation.steps < MAX_STEPS).then_some(invocation.result)
}

fn mix(old: u32, value: u32) -> u32 {
    old.wrapping_mul(31).wrapping_add(value)
}

impl Invocation<'_> {
    fn run(
        &mut self,
        shader: Option<usize>,
        context: Context,
        payload: &mut Words,
    ) -> (Exit, Frame) {
        let mut frame =
            Frame { context, depth: payload[0], incoming: *payload, ..Frame::default() };
        let Some(shader) = shader else { return (Exit::Return, frame) };
        let Shader { variables, body, .. } = &self.program.shaders[shader];
        frame.variables = (0..*variables).map(|it| self.launch_id[it % 2] + it as u32).collect();
        let exit = self.block(body, &mut frame).break_value();
        if exit.is_none() {
            // Whatever is still there counts, so that it has to survive.
            let payloads = frame.payloads.iter().flat_map(|payload| &payload[1..WORDS as usize]);
            self.result =
                frame.variables.iter().chain(payloads).fold(self.result, |a, &b| mix(a, b));
        }
        *payload = frame.incoming;
        (exit.unwrap_or(Exit::Return), frame)
    }

    fn block(&mut self, block: &[Statement], frame: &mut Frame) -> ControlFlow<Exit> {
        block.iter().try_for_each(|statement| self.statement(statement, frame))
    }

    fn statement(&mut self, statement: &Statement, frame: &mut Frame) -> ControlFlow<Exit> {
        self.steps += 1;
        match statement {
            _ if self.steps >= MAX_STEPS => return Break(Exit::Return),
            Statement::Set(variable, value) => {
                frame.variables[*variable] = self.value(value, frame)
            }
            Statement::Store(place, value) => {
                let value = self.value(value, frame);
                *self.place(place, frame) = value;
            }
            Statement::Mix(place, value) => {
                let value = self.value(value, frame);
                let place = self.place(place, frame);
                *place = mix(*place, value);
            }
            Statement::If(condition, arms) => {
                let arm = self.value(condition, frame) & 1;
                self.block(&arms[arm as usize], frame)?;
            }
            Statement::Repeat(count, body) => {
                let rounds =
                    (0..self.value(count, frame) % 3).try_for_each(|_| self.block(body, frame));
                if rounds != Break(Exit::Break) {
                    return rounds;
                }
            }
            Statement::Rotate(step) => {
                frame.variables.rotate_left(1);
                frame.variables.iter_mut().for_each(|it| *it = it.wrapping_add(*step));
            }
            Statement::Break => return Break(Exit::Break),
            Statement::Return => return Break(Exit::Return),
            Statement::Ignore => return Break(Exit::Ignore),
            Statement::Terminate => return Break(Exit::Terminate),
            Statement::Trace { .. } | Statement::Call { .. } if frame.depth >= MAX_DEPTH => {}
            Statement::Trace { column, flag_set, record, payload } => {
                let column = self.value(column, frame) % COLUMNS;
                let flags = FLAG_SETS >> (4 * (self.value(flag_set, frame) % 8)) & 0xF;
                let record = self.value(record, frame) % RECORDS;
                self.trace(column, flags, record, frame.pass(*payload));
            }
            Statement::Call { record, payload } => {
                let data = self.value(record, frame) % RECORDS;
                let shader = self.program.callable[data as usize].main;
                self.run(shader, Context { data, ..Context::default() }, frame.pass(*payload));
            }
            Statement::Query(variable, column) => {
                frame.variables[*variable] = (self.value(column, frame) % COLUMNS == 1).into();
            }
            Statement::Report { accepted, t, kind } => {
                let (t, kind) = (self.value(t, frame) % 10, self.value(kind, frame) % 128);
                frame.variables[*accepted] = self.report(t, kind, frame)?.into();
            }
        }
        Continue(())
    }

    fn trace(&mut self, column: u32, flags: u32, index: u32, payload: &mut Words) {
        let is_procedural = column >= 3;
        let data = index + if is_procedural { RECORDS } else { 0 };
        let record = self.program.hit[data as usize];
        let nothing = Hit { t: T_MAX, ..Hit::default() };
        let mut context = Context { record, data, column, flags, hit: nothing };
        let is_hit = if is_procedural {
            let (_, frame) = self.run(record.intersection, context, payload);
            context = frame.context;
            frame.has_accepted
        } else {
            context.hit = Hit { t: TRIANGLE_T, kind: FRONT_FACE, ..nothing };
            column != 0 && self.judge(context, payload) != Exit::Ignore
        };
        if !is_hit {
            let context = Context { data: index, hit: nothing, ..context };
            self.run(self.program.miss[index as usize].main, context, payload);
        } else if flags & 8 == 0 {
            self.run(record.main, context, payload);
        }
    }

    fn judge(&mut self, context: Context, payload: &mut Words) -> Exit {
        self.run(context.record.any_hit.filter(|_| !context.is_opaque()), context, payload).0
    }

    fn report(&mut self, t: u32, kind: u32, frame: &mut Frame) -> ControlFlow<Exit, bool> {
        let context =
            Context { hit: Hit { t, kind, attributes: frame.attributes }, ..frame.context };
        if t == 0 || t > frame.context.hit.t {
            return Continue(false);
        }
        let verdict = self.judge(context, &mut frame.incoming);
        if verdict == Exit::Ignore {
            return Continue(false);
        }
        (frame.context, frame.has_accepted) = (context, true);
        if verdict == Exit::Terminate || context.flags & 4 != 0 {
            Break(Exit::Return)
        } else {
            Continue(true)
        }
    }

    fn place<'a>(&'a mut self, place: &Place, frame: &'a mut Frame) -> &'a mut u32 {
        let (index, words) = match place {
            Place::Result => return &mut self.result,
            Place::Array(index) => (self.value(index, frame) % WORDS, &mut frame.array),
            Place::Payload { which, word } => (*word, &mut frame.payloads[*which]),
            Place::Incoming(index) => {
                (1 + self.value(index, frame) % (WORDS - 1), &mut frame.incoming)
            }
            Place::Attribute(word) => (*word, &mut frame.attributes),
        };
        &mut words[index as usize]
    }

    fn value(&mut self, expression: &Expression, frame: &mut Frame) -> u32 {
        let context = frame.context;
        match expression {
            Expression::Constant(value) => *value,
            Expression::Variable(variable) => frame.variables[*variable],
            Expression::Load(place) => *self.place(place, frame),
            Expression::Builtin(builtin) => match *builtin {
                Builtin::LaunchId(axis) => self.launch_id[axis as usize],
                Builtin::RecordData => context.data,
                Builtin::Column | Builtin::CustomIndex => context.column,
                Builtin::RayFlags => context.flags,
                Builtin::TMax => context.hit.t,
                Builtin::HitKind => context.hit.kind,
                Builtin::Attribute(word) => context.hit.attributes[word as usize],
            },
            Expression::Binary(operator, operands) => {
                let [a, b] = operands.each_ref().map(|operand| self.value(operand, frame));
                match operator {
                    Operator::Add => a.wrapping_add(b),
                    Operator::Multiply => a.wrapping_mul(b),
                    Operator::Xor => a ^ b,
                    Operator::Below => (a < b).into(),
                }
            }
        }
    }
}

impl Frame {
    fn pass(&mut self, payload: Payload) -> &mut Words {
        let words = payload.map_or(&mut self.incoming, |which| &mut self.payloads[which]);
        words[0] = self.depth + 1;
        words
    }
}
