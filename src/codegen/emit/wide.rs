//! Double width: counts messages in GRFs, and cuts what the hardware takes only in halves
//! (compute.md 1).

use super::{Emitter, dwords, grf};
use crate::abi::layout::globals;
use crate::codegen::KernelConfig;
use crate::codegen::mir::{Body, DST, MInst, MOp, Operand, Request};
use crate::isa::{AluOp, DataType, Exec, Grf, LscOp, Message, Reg, Shape};

/// A sampler message has at most 11 GRFs, and one of them is its header.
const MOST_SAMPLER_ROWS: u8 = 5;
/// `a0` has a word for so many lanes, and a message to the ray-tracing unit has room for so many.
const MOST_LANES: u8 = 16;

/// Sets rows aside for the largest message that goes in halves.
pub(crate) fn with_staging(config: KernelConfig, body: &Body) -> KernelConfig {
    if !config.is_double_width() {
        return config;
    }
    let staged = body.insts.iter().filter_map(|inst| match &inst.op {
        MOp::Send(request) if goes_in_halves(request, inst.exec) => Some(Staging::of(request).end),
        _ => None,
    });
    KernelConfig { staging_rows: staged.max().unwrap_or(0).div_ceil(2), ..config }
}

fn goes_in_halves(request: &Request, exec: Exec) -> bool {
    match request.descriptor.message {
        Message::Image { .. } | Message::ImageAtomic { .. } => true,
        Message::Sample { op, .. } => {
            op.has_gradients()
                || op.takes_words()
                || request.has_null_mask
                || request.src1_length > MOST_SAMPLER_ROWS
        }
        Message::TraceRay { .. } => exec.size > MOST_LANES,
        _ => false,
    }
}

/// Whether src0 is one GRF for all lanes.
fn has_header(request: &Request) -> bool {
    matches!(request.descriptor.message, Message::Sample { .. } | Message::TraceRay { .. })
}

/// Where the operands of a message's halves start among the staging GRFs. The halves take turns with
/// the payloads, but each has its own response, so that both can be in flight.
struct Staging {
    payloads: [u8; 2],
    responses: [u8; 2],
    end: u8,
}

impl Staging {
    fn of(request: &Request) -> Self {
        let (src0, response) = (request.descriptor.src0_length, request.descriptor.response_length);
        let sent = src0 + request.src1_length;
        Self { payloads: [0, src0], responses: [sent, sent + response], end: sent + 2 * response }
    }
}

impl Emitter<'_> {
    pub(super) fn push_wide(&mut self, mut inst: MInst) {
        if self.config.flag_halves() > 1 {
            let flags = inst.operands_mut().filter(|it| it.as_flag().is_some());
            flags.for_each(|flag| flag.ty = DataType::Ud);
        }
        let is_wide = inst.exec.size > self.config.description().lanes;
        match inst.op {
            MOp::Send(request) if goes_in_halves(&request, inst.exec) => {
                self.send_halves(&inst, request);
            }
            MOp::Send(request) => {
                self.push_legal(&MInst { op: MOp::Send(self.in_grfs(request, is_wide)), ..inst });
            }
            // The accumulator has the native width, so each half needs its own `mul` just before it.
            _ if is_wide && inst.reads_accumulator() => {
                for half in self.halves(&inst) {
                    let [a, b, _] = half.srcs;
                    let product = Operand::fixed(Reg::Accumulator(0)).with_stride(1).view(a.ty);
                    let sources = [a, b.view(DataType::Uw)];
                    self.push_legal(&MInst::alu(AluOp::Mul, half.exec, product, sources));
                    self.push_legal(&half);
                }
            }
            _ if is_wide && inst.uses_accumulator() => {}
            _ if self.is_too_wide(&inst) => {
                self.halves(&inst).into_iter().for_each(|it| self.push_wide(it))
            }
            _ => self.push_legal(&inst),
        }
    }

    fn is_too_wide(&self, inst: &MInst) -> bool {
        let (lanes, limit) = (inst.exec.size, 2 * self.config.target.grf_bytes());
        let spans_more = |operand: &Operand| {
            let last = u32::from(operand.byte) + u32::from(lanes - 1) * u32::from(operand.pitch());
            last >= limit
        };
        match inst.op {
            MOp::Indirect { .. } => lanes > MOST_LANES,
            MOp::Alu(AluOp::Math(_)) if inst.dst.ty == DataType::Hf => {
                lanes > self.config.description().lanes
            }
            _ => inst.operands().iter().any(spans_more),
        }
    }

    fn halves(&self, inst: &MInst) -> [MInst; 2] {
        let size = inst.exec.size / 2;
        let lower = MInst { exec: Exec { size, ..inst.exec }, ..*inst };
        let mut upper = lower;
        if !inst.exec.no_mask || inst.predicate.is_some() || inst.condition.is_some() {
            upper.exec.first_lane += size;
        }
        let tables = usize::from(matches!(inst.op, MOp::Indirect { .. }));
        for operand in upper.operands_mut().skip(tables) {
            let Some(first) = grf(*operand) else { continue };
            let bytes = u32::from(size) * u32::from(operand.pitch());
            *operand = operand.placed(first, bytes, self.config.target);
        }
        [lower, upper]
    }

    /// A message that goes whole. Each row that holds something for each lane is two GRFs.
    fn in_grfs(&self, mut request: Request, is_per_lane: bool) -> Request {
        let [src0, others] = [is_per_lane && !has_header(&request), is_per_lane].map(u8::from);
        let descriptor = &mut request.descriptor;
        descriptor.src0_length <<= src0;
        request.src1_length <<= others;
        descriptor.response_length = match &mut descriptor.message {
            Message::Lsc(lsc) if let LscOp::Load(Shape::Transposed(dwords)) = lsc.op => {
                (4 * u32::from(dwords)).div_ceil(self.config.target.grf_bytes()) as u8
            }
            Message::TraceRay { .. } => descriptor.response_length,
            Message::Sample { double_width, .. } => {
                *double_width = true;
                2 * descriptor.response_length
            }
            _ => descriptor.response_length << others,
        };
        request
    }

    /// A half wants its own GRF of each row, and wants those GRFs side by side.
    fn send_halves(&mut self, inst: &MInst, request: Request) {
        let (staging, first) = (Staging::of(&request), self.config.staging().0);
        let staged = |offset: u8| dwords(Grf(first + offset));
        let rows = |index| inst.message_rows(index).unwrap_or(0);
        let grf_of_half = |index: usize, row: u8, half: u8| {
            grf(inst.operands()[index])
                .map_or(Operand::NONE, |it| dwords(Grf(it.0 + 2 * row + half)))
        };
        let size = inst.exec.size / 2;
        let exec = |half: u8| Exec { size, first_lane: half * size, ..inst.exec };
        let takes_words =
            matches!(request.descriptor.message, Message::Sample { op, .. } if op.takes_words());

        for half in 0..2 {
            let (mut send, mut request) = (MInst { exec: exec(half), ..*inst }, request);
            for index in usize::from(has_header(&request))..2 {
                send.srcs[index] = grf_of_half(index, 0, half);
                if rows(index) > 1 || takes_words {
                    send.srcs[index] = staged(staging.payloads[index]);
                    for row in 0..rows(index) {
                        let to = staged(staging.payloads[index] + row);
                        let [to, from] = match takes_words {
                            true => {
                                [to, grf_of_half(index, row, 0).offset((2 * half * size).into())]
                                    .map(|it| Operand { ty: DataType::Uw, ..it })
                            }
                            false => [to, grf_of_half(index, row, half)],
                        };
                        self.push_legal(&MInst::mov(exec(half), to, from));
                    }
                }
            }
            send.dst = match rows(DST) {
                ..=1 => grf_of_half(DST, 0, half),
                _ => staged(staging.responses[usize::from(half)]),
            };
            match &mut request.descriptor.message {
                Message::Image { upper_lanes, .. } | Message::ImageAtomic { upper_lanes, .. } => {
                    *upper_lanes = half == 1;
                }
                Message::TraceRay { .. } if half == 1 => {
                    send.srcs[0] =
                        self.upper_trace_header(inst.srcs[0], staged(staging.payloads[0]));
                }
                _ => {}
            }
            self.push_legal(&MInst { op: MOp::Send(request), ..send });
        }
        for half in (0..2).filter(|_| rows(DST) > 1) {
            for row in 0..rows(DST) {
                let mut from = staged(staging.responses[usize::from(half)] + row);
                if request.has_null_mask && row + 1 == rows(DST) {
                    from = from.with_stride(0);
                }
                self.push_legal(&MInst::mov(exec(half), grf_of_half(DST, row, half), from));
            }
        }
    }

    /// The upper lanes have stacks of their own, which the hardware finds through other globals.
    fn upper_trace_header(&mut self, header: Operand, copy: Operand) -> Operand {
        let whole = Exec::unmasked(self.config.description().lanes);
        self.push_legal(&MInst::mov(whole, copy, header.with_stride(1)));
        let sources = [header, Operand::immediate(globals::FOR_UPPER_LANES)];
        self.push_legal(&MInst::alu(AluOp::Add, Exec::SCALAR, copy.with_stride(0), sources));
        copy
    }
}
