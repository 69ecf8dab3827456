//! Random pipelines, in a language that is simple enough to evaluate directly.

use arbitrary::{Result, Unstructured};

use crate::Stage;

/// Of those that statements name.
const VARIABLES: usize = 8;
/// Of the local array, of the attributes in use, and of the part of a payload that callees touch.
pub(super) const WORDS: u32 = 4;
/// The local payloads. Dword 0 of any payload is the callee's depth.
pub(super) const PAYLOAD_WORDS: [u32; 2] = [WORDS, WORDS + 3];
/// A shader at this depth neither traces nor calls.
pub(super) const MAX_DEPTH: u32 = 3;
/// Of the world. Each holds at most one primitive, so no result depends on traversal order.
pub(super) const COLUMNS: u32 = 5;
/// In the miss and callable tables, and for each kind of geometry in the hit table.
pub(super) const RECORDS: u32 = 2;
/// Eight sets of ray flags, a hexadecimal digit each.
pub(super) const FLAG_SETS: u32 = 0x65C8_4210;

pub(super) enum Expression {
    Constant(u32),
    Variable(usize),
    Load(Box<Place>),
    Builtin(Builtin),
    Binary(Operator, Box<[Expression; 2]>),
}

#[derive(Clone, Copy)]
pub(super) enum Operator {
    Add,
    Multiply,
    Xor,
    Below,
}

#[derive(Clone, Copy)]
pub(super) enum Builtin {
    LaunchId(u32),
    RecordData,
    Column,
    RayFlags,
    TMax,
    CustomIndex,
    HitKind,
    /// Of a procedural hit; 0 for a triangle.
    Attribute(u32),
}

pub(super) enum Place {
    /// The invocation's result, in application memory.
    Result,
    Array(Expression),
    Payload {
        which: usize,
        word: u32,
    },
    /// One of the dwords after the depth.
    Incoming(Expression),
    /// Of an intersection shader.
    Attribute(u32),
}

/// A local payload, or `None` for the incoming one.
pub(super) type Payload = Option<usize>;

pub(super) enum Statement {
    Set(usize, Expression),
    /// Mixes the value into what the place holds.
    Mix(Place, Expression),
    Store(Place, Expression),
    /// On the lowest bit.
    If(Expression, [Vec<Statement>; 2]),
    /// Up to twice.
    Repeat(Expression, Vec<Statement>),
    /// Gives each variable the value of the next, plus this if it is not zero.
    Rotate(u32),
    Break,
    Return,
    Trace {
        column: Expression,
        flag_set: Expression,
        record: Expression,
        payload: Payload,
    },
    Call {
        record: Expression,
        payload: Payload,
    },
    /// Sets the variable to whether the column holds an opaque triangle.
    Query(usize, Expression),
    Report {
        accepted: usize,
        t: Expression,
        kind: Expression,
    },
    Ignore,
    Terminate,
}

pub(super) struct Shader {
    pub stage: Stage,
    /// How many it has. Each starts as its number plus an axis of the launch ID.
    pub variables: usize,
    pub body: Vec<Statement>,
}

/// Shaders are indices into [`Program::shaders`]. Its data is its position in its table.
#[derive(Clone, Copy, Default)]
pub(super) struct Record {
    /// The closest-hit, miss or callable shader.
    pub main: Option<usize>,
    pub any_hit: Option<usize>,
    pub intersection: Option<usize>,
}

pub(super) struct Program {
    /// Raygen first.
    pub shaders: Vec<Shader>,
    pub miss: Vec<Record>,
    /// For triangles, then for AABBs.
    pub hit: Vec<Record>,
    pub callable: Vec<Record>,
}

impl Program {
    pub(super) fn generate(input: &mut Unstructured) -> Result<Self> {
        let style = Style {
            sites_per_shader: *input.choose(&[1, 2, 4, 12])?,
            nests: input.ratio(2, 3)?,
            indexes_payloads: input.ratio(1, 6)?,
            has_constant_flags: input.arbitrary()?,
        };
        let mut shaders = Vec::new();
        let mut add = |input: &mut Unstructured, stage| -> Result<usize> {
            let may_call = stage == Stage::RayGen || (style.nests && input.arbitrary()?);
            let sites = if may_call { style.sites_per_shader } else { 0 };
            let body = Generator { input, style, stage, sites }.block(0, false)?;
            let variables = if may_call && input.ratio(1, 8)? { 70 } else { VARIABLES };
            shaders.push(Shader { stage, variables, body });
            Ok(shaders.len() - 1)
        };
        add(input, Stage::RayGen)?;
        let mut choices = |stage| Ok([None, Some(add(input, stage)?), Some(add(input, stage)?)]);
        let (miss, callable) = (choices(Stage::Miss)?, choices(Stage::Callable)?);
        let (closest_hit, any_hit) = (choices(Stage::ClosestHit)?, choices(Stage::AnyHit)?);
        let intersection = choices(Stage::Intersection)?;

        let mut table = |main: &[_], any_hit: &[_], intersection: &[_]| -> Result<Vec<_>> {
            let record = |_| {
                let (main, any_hit) = (*input.choose(main)?, *input.choose(any_hit)?);
                Ok(Record { main, any_hit, intersection: *input.choose(intersection)? })
            };
            (0..RECORDS).map(record).collect()
        };
        let mut hit = table(&closest_hit, &any_hit, &[None])?;
        hit.extend(table(&closest_hit, &any_hit, &intersection[1..])?);
        let (miss, callable) =
            (table(&miss, &[None], &[None])?, table(&callable[1..], &[None], &[None])?);
        Ok(Self { shaders, miss, hit, callable })
    }
}

/// Choices for the whole pipeline, since they decide the calling convention.
#[derive(Clone, Copy)]
struct Style {
    sites_per_shader: u32,
    nests: bool,
    indexes_payloads: bool,
    has_constant_flags: bool,
}

struct Generator<'a, 'b> {
    input: &'a mut Unstructured<'b>,
    style: Style,
    stage: Stage,
    /// How many more traces and calls there may be.
    sites: u32,
}

impl Generator<'_, '_> {
    fn below(&mut self, bound: u32) -> Result<u32> {
        self.input.int_in_range(0..=bound - 1)
    }

    fn variable(&mut self) -> Result<usize> {
        self.input.choose_index(VARIABLES)
    }

    fn has_payload(&self) -> bool {
        !matches!(self.stage, Stage::RayGen | Stage::Intersection)
    }

    fn block(&mut self, depth: u32, in_loop: bool) -> Result<Vec<Statement>> {
        let length = if depth == 0 { 3 + self.sites + self.below(8)? } else { self.below(4)? };
        let mut block: Vec<_> =
            (0..length).map(|_| self.statement(depth, in_loop)).collect::<Result<_>>()?;
        match self.below(8)? {
            _ if depth == 0 => {}
            0 if in_loop => block.push(Statement::Break),
            1 => block.push(Statement::Return),
            2 | 3 if self.stage == Stage::AnyHit => block.push(Statement::Ignore),
            4 | 5 if self.stage == Stage::AnyHit => block.push(Statement::Terminate),
            _ => {}
        }
        Ok(block)
    }

    fn statement(&mut self, depth: u32, in_loop: bool) -> Result<Statement> {
        let value = self.expression(2)?;
        Ok(match self.below(24)? {
            0..4 => Statement::Set(self.variable()?, value),
            4..6 => Statement::Store(self.place()?, value),
            6..9 if depth < 3 => Statement::If(
                value,
                [self.block(depth + 1, in_loop)?, self.block(depth + 1, in_loop)?],
            ),
            9 | 10 if depth < 2 => Statement::Repeat(value, self.block(depth + 1, true)?),
            11 if self.input.ratio(1, 4)? => Statement::Query(self.variable()?, value),
            12..18 if self.stage == Stage::Intersection => Statement::Report {
                accepted: self.variable()?,
                t: value,
                kind: self.expression(1)?,
            },
            12..20
                if self.sites > 0
                    && self.stage != Stage::AnyHit
                    && self.stage != Stage::Intersection =>
            {
                self.site(value)?
            }
            22 => Statement::Rotate(self.below(2)?),
            20 | 21 => Statement::Mix(Place::Result, value),
            _ => Statement::Mix(self.place()?, value),
        })
    }

    fn site(&mut self, record: Expression) -> Result<Statement> {
        self.sites -= 1;
        let forwards = self.has_payload() && self.input.ratio(1, 4)?;
        let payload = if forwards { None } else { Some(self.input.choose_index(2)?) };
        if self.stage == Stage::Callable || self.input.ratio(1, 4)? {
            return Ok(Statement::Call { record, payload });
        }
        let column = [self.expression(1)?, Expression::Builtin(Builtin::LaunchId(0))];
        let flag_set = match self.style.has_constant_flags {
            true => Expression::Constant(self.below(8)?),
            false => self.expression(1)?,
        };
        Ok(Statement::Trace {
            column: Expression::Binary(Operator::Add, column.into()),
            flag_set,
            record,
            payload,
        })
    }

    fn place(&mut self) -> Result<Place> {
        Ok(match self.below(8)? {
            0 => Place::Array(self.expression(0)?),
            1..5 if self.stage == Stage::Intersection => Place::Attribute(self.below(WORDS)?),
            1 if self.has_payload() && self.style.indexes_payloads => {
                Place::Incoming(self.expression(0)?)
            }
            1..5 if self.has_payload() => {
                Place::Incoming(Expression::Constant(self.below(WORDS - 1)?))
            }
            _ => {
                let which = self.input.choose_index(2)?;
                Place::Payload { which, word: 1 + self.below(PAYLOAD_WORDS[which] - 1)? }
            }
        })
    }

    fn expression(&mut self, depth: u32) -> Result<Expression> {
        use Operator::*;
        Ok(match self.below(if depth == 0 { 4 } else { 9 })? {
            0 => Expression::Constant(self.below(256)?),
            1 | 2 => Expression::Variable(self.variable()?),
            3 => Expression::Builtin(self.builtin()?),
            4 | 5 => Expression::Load(self.place()?.into()),
            _ => {
                let operator = *self.input.choose(&[Add, Add, Multiply, Xor, Xor, Below])?;
                Expression::Binary(
                    operator,
                    [self.expression(depth - 1)?, self.expression(depth - 1)?].into(),
                )
            }
        })
    }

    fn builtin(&mut self) -> Result<Builtin> {
        use Builtin::*;
        let (axis, word) = (self.below(2)?, self.below(WORDS)?);
        let all = [
            LaunchId(axis),
            RecordData,
            Column,
            RayFlags,
            TMax,
            CustomIndex,
            HitKind,
            Attribute(word),
        ];
        let visible = match self.stage {
            Stage::RayGen | Stage::Callable => 2,
            Stage::Miss => 5,
            Stage::Intersection => 6,
            _ => all.len(),
        };
        self.input.choose(&all[..visible]).copied()
    }
}
