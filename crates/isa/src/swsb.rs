//! Pipes, and the scoreboard annotations that an instruction can carry (isa.md section 6).

use super::{
    AluOp, DataType, Distance, Encoding, Inst, Operation, Pipe, Reg, Src, Swsb, Target, Token,
    TokenUse, WaitPipe,
};

impl Inst {
    /// Whether it finishes out of order, so that others wait for it by token.
    pub fn takes_token(&self, target: Target) -> bool {
        match &self.op {
            Operation::Send(_) => true,
            Operation::Alu(alu) => {
                matches!(alu.op, AluOp::Math(_)) && !target.description().has_math_pipe
            }
            _ => false,
        }
    }

    /// The in-order pipe whose distances count it. IGC and Mesa both count branches as integer
    /// instructions.
    pub fn pipe(&self, target: Target) -> Option<Pipe> {
        match &self.op {
            Operation::Alu(alu) => match (alu.op, alu.dst.ty) {
                (AluOp::Math(_), _) => target.description().has_math_pipe.then_some(Pipe::Math),
                (AluOp::Mov, _)
                    if self.writes(Reg::Scalar) && matches!(alu.srcs[0], Src::Imm { .. }) =>
                {
                    Some(Pipe::Scalar)
                }
                (_, DataType::Df) => Some(Pipe::Long),
                (_, ty) if ty.is_float() => Some(Pipe::Float),
                _ => Some(Pipe::Integer),
            },
            Operation::Branch(_) => Some(Pipe::Integer),
            Operation::Send(_) | Operation::Sync { .. } | Operation::Nop => None,
        }
    }

    /// The pipe that a plain `@n` on it waits for. Only ALU instructions have the source types
    /// that suggest one.
    pub fn inferred_pipe(&self) -> Option<Pipe> {
        let Operation::Alu(alu) = &self.op else { return None };
        Some(if alu.source_types().any(|ty| ty == DataType::Df) {
            Pipe::Long
        } else if alu.source_types().all(DataType::is_float) {
            Pipe::Float
        } else {
            Pipe::Integer
        })
    }

    /// Whether the annotation fits on this instruction. An annotation that does not fit goes on a
    /// `sync.nop` before it.
    pub fn can_carry(&self, target: Target, swsb: Swsb) -> bool {
        let carrier = Carrier::of(target, self);
        // Mesa puts a lone distance on Xe2's last send, but `iga64` will not assemble that.
        let is_lone = swsb.distance.is_some() && swsb.token.is_none();
        encode(target, carrier, swsb).is_some()
            && !(target.description().encoding == Encoding::Xe2
                && carrier == Carrier::Send
                && is_lone)
    }
}

/// The kinds of instruction that read the field differently.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Carrier {
    Send,
    OutOfOrderMath,
    InOrder,
}

impl Carrier {
    #[inline]
    pub(super) fn of(target: Target, inst: &Inst) -> Self {
        match inst.op {
            Operation::Send(_) => Self::Send,
            _ if inst.takes_token(target) => Self::OutOfOrderMath,
            _ => Self::InOrder,
        }
    }
}

/// One way to fill the field: a base, to which the distance and the token are added.
#[derive(Clone, Copy)]
struct Form(Option<WaitPipe>, Option<TokenUse>, u16);

const AT: Option<WaitPipe> = Some(WaitPipe::Inferred);
const A: Option<WaitPipe> = Some(WaitPipe::All);
const F: Option<WaitPipe> = Some(WaitPipe::One(Pipe::Float));
const I: Option<WaitPipe> = Some(WaitPipe::One(Pipe::Integer));
const L: Option<WaitPipe> = Some(WaitPipe::One(Pipe::Long));
const M: Option<WaitPipe> = Some(WaitPipe::One(Pipe::Math));
const S: Option<WaitPipe> = Some(WaitPipe::One(Pipe::Scalar));
const SET: Option<TokenUse> = Some(TokenUse::Set);
const SRC: Option<TokenUse> = Some(TokenUse::Src);
const DST: Option<TokenUse> = Some(TokenUse::Dst);

/// The table of isa.md 6.2.
#[rustfmt::skip]
const fn forms(target: Target, carrier: Carrier) -> &'static [Form] {
    match (target.description().encoding, carrier) {
        (Encoding::XeHpg, Carrier::InOrder) => &[
            Form(F, None, 0x10), Form(I, None, 0x18), Form(A, None, 0x08), Form(AT, None, 0x00),
            Form(L, None, 0x50), Form(None, DST, 0x20), Form(None, SRC, 0x30), Form(AT, DST, 0x80),
        ],
        (Encoding::XeHpg, Carrier::OutOfOrderMath) => &[
            Form(None, SET, 0x40), Form(AT, SET, 0x80), Form(F, None, 0x10), Form(I, None, 0x18),
            Form(A, None, 0x08), Form(AT, None, 0x00), Form(L, None, 0x50), Form(None, DST, 0x20),
            Form(None, SRC, 0x30),
        ],
        (Encoding::XeHpg, Carrier::Send) => &[
            Form(None, SET, 0x40), Form(A, SET, 0x80), Form(F, None, 0x10), Form(I, None, 0x18),
            Form(A, None, 0x08), Form(AT, None, 0x00), Form(L, None, 0x50), Form(None, DST, 0x20),
            Form(None, SRC, 0x30),
        ],
        (Encoding::Xe2, Carrier::Send) => &[
            Form(None, SET, 0xC0), Form(A, SET, 0x100), Form(F, SET, 0x200), Form(I, SET, 0x300),
            Form(F, None, 0x10), Form(I, None, 0x18), Form(A, None, 0x08),
        ],
        (Encoding::Xe2, _) => {
            const ALL: &[Form] = &[
                Form(S, None, 0x30),
                Form(F, None, 0x10), Form(I, None, 0x18), Form(A, None, 0x08), Form(AT, None, 0x00),
                Form(L, None, 0x20), Form(M, None, 0x28), Form(None, DST, 0x80), Form(None, SRC, 0xA0),
                Form(AT, DST, 0x100), Form(AT, SRC, 0x200), Form(A, DST, 0x300),
            ];
            if target.description().has_gather_sends { ALL } else { ALL.split_at(1).1 }
        }
    }
}

/// Numbers each combination of a pipe and a use of a token.
const fn key(pipe: Option<WaitPipe>, usage: Option<TokenUse>) -> usize {
    let pipe = match pipe {
        None => 0,
        Some(WaitPipe::Inferred) => 1,
        Some(WaitPipe::All) => 2,
        Some(WaitPipe::One(pipe)) => 3 + pipe as usize,
    };
    4 * pipe + if let Some(usage) = usage { 1 + usage as usize } else { 0 }
}

/// The base of each form, by [`key`].
type Bases = [Option<u16>; key(S, DST) + 1];

const fn bases(target: Target, carrier: Carrier) -> Bases {
    let (mut bases, mut forms): (Bases, _) = ([None; _], forms(target, carrier));
    bases[key(None, None)] = Some(0);
    while let [Form(pipe, usage, base), rest @ ..] = forms {
        (bases[key(*pipe, *usage)], forms) = (Some(*base), rest);
    }
    bases
}

const fn token_bits(target: Target) -> u32 {
    match target.description().encoding {
        Encoding::XeHpg => 4,
        Encoding::Xe2 => 5,
    }
}

#[inline]
pub(super) fn encode(target: Target, carrier: Carrier, swsb: Swsb) -> Option<u32> {
    const fn of(target: Target) -> [Bases; 3] {
        use Carrier::*;
        [bases(target, Send), bases(target, OutOfOrderMath), bases(target, InOrder)]
    }
    static BASES: [[Bases; 3]; Target::ALL.len()] =
        [of(Target::XeHpg), of(Target::Xe2), of(Target::Xe3)];
    let (pipe, usage) = (swsb.distance.map(|d| d.pipe), swsb.token.map(|(_, usage)| usage));
    let base = u32::from(BASES[target as usize][carrier as usize][key(pipe, usage)]?);
    let count = swsb.distance.map_or(0, |distance| u32::from(distance.count));
    let token = swsb.token.map_or(0, |(token, _)| u32::from(token.0));
    let shift = if usage.is_some() { token_bits(target) } else { 0 };
    let fits = (pipe.is_none() || (1..=7).contains(&count)) && token >> shift == 0;
    fits.then_some(base | count << shift | token)
}

pub(super) fn decode(target: Target, carrier: Carrier, field: u32) -> Option<Swsb> {
    let shaped = |&Form(pipe, usage, _): &Form| {
        let shift = if usage.is_some() { token_bits(target) } else { 0 };
        Swsb {
            distance: pipe.map(|pipe| Distance { pipe, count: (field >> shift & 7) as u8 }),
            token: usage.map(|usage| (Token((field % (1 << shift)) as u8), usage)),
        }
    };
    let mut candidates = forms(target, carrier).iter().map(shaped).chain([Swsb::default()]);
    candidates.find(|&swsb| encode(target, carrier, swsb) == Some(field))
}
