//! Builds fences and the messages to the ray-tracing unit and to BTD (raytracing.md 2).

use super::Builder;
use crate::codegen::config::{STACK_IDS, THREAD_HEADER};
use crate::codegen::mir::{Cond, Layout, MInst, MOp, Operand, Pair, Request};
use crate::isa::{AluOp, DataType, Exec, Fence, Message, Unit};

/// The dword of a trace's header that makes it synchronous.
const SYNCHRONOUS: u32 = 4;
/// In dword 0 of a spawn's header, in place of the globals.
const RELEASE: u32 = 1;
/// Where the stack ID goes in a trace's control dword.
const STACK_ID_SHIFT: u32 = 16;

pub(in crate::codegen) fn stack_ids() -> Operand {
    Operand::grf(STACK_IDS).view(DataType::Uw).with_stride(1)
}

/// A fence. Nothing reads `response`, but later messages wait for it.
pub(in crate::codegen) fn fence(unit: Unit, fence: Fence, response: Operand) -> MInst {
    let descriptor = Message::Fence(fence).with_lengths(1, 1);
    let request = Request::new(unit, descriptor, 0);
    MInst::new(MOp::Send(request), Exec::SCALAR, response, [Operand::grf(THREAD_HEADER)])
}

impl Builder<'_> {
    pub fn fence(&mut self, unit: Unit, kind: Fence) {
        let response = self.tuple(1, Layout::Opaque);
        self.send_unmasked(fence(unit, kind, response));
    }

    /// A tuple whose first GRF is zero.
    pub fn header(&mut self, rows: u8) -> Operand {
        let header = self.tuple(rows, Layout::Opaque);
        self.push(MInst::mov(self.config.unmasked(), header, Operand::ZERO));
        header.with_stride(0)
    }

    pub fn set_dword(&mut self, header: Operand, dword: u32, value: Operand) {
        self.push(MInst::mov(Exec::SCALAR, header.offset(4 * dword), value));
    }

    fn header_with_globals(&mut self, rows: u8, globals: Pair) -> Operand {
        let globals = globals.map(|half| self.first_lane(half));
        let header = self.header(rows);
        self.copy_qword(MOp::Alu(AluOp::Mov), header, globals);
        header
    }

    fn is_simd16(&self) -> bool {
        self.config.lanes >= 16
    }

    pub fn trace(&mut self, globals: Pair, control: Operand, synchronous: bool) {
        let header = self.header_with_globals(1, globals);
        let (control, response) = if synchronous {
            self.set_dword(header, SYNCHRONOUS, Operand::immediate(1));
            (control, self.tuple(1, Layout::Opaque))
        } else {
            let ids = self.alu(
                AluOp::Shl,
                DataType::Ud,
                [stack_ids(), Operand::immediate(STACK_ID_SHIFT)],
            );
            (self.add(ids, control).view(DataType::Ud), Operand::NONE)
        };
        let control = self.payload(&[control]);
        let descriptor =
            Message::TraceRay { simd16: self.is_simd16() }.with_lengths(1, synchronous.into());
        let request = Request::new(Unit::Rta, descriptor, 1);
        self.push(MInst::new(
            MOp::Send(request),
            self.config.masked(),
            response,
            [header, control],
        ));
    }

    pub fn spawn(&mut self, globals: Pair, record: Pair) {
        let header = self.header_with_globals(2, globals);
        let records = self.lane_qwords(record);
        let spawn = self.dispatcher_message(header, records);
        self.push(spawn);
    }

    pub fn release(&mut self, only_where: Option<Cond>) {
        let header = self.header(2);
        self.set_dword(header, 0, Operand::immediate(RELEASE));
        // The records have to be there, but nothing reads them.
        let release = self.dispatcher_message(header, Operand::grf(THREAD_HEADER));
        self.push(only_where.map_or(release, |cond| release.predicated(cond)));
    }

    fn dispatcher_message(&mut self, header: Operand, records: Operand) -> MInst {
        let ids = header.offset(self.config.row_bytes()).with_stride(1);
        self.push(MInst::mov(self.config.unmasked(), ids, Operand::grf(STACK_IDS).with_stride(1)));
        let descriptor = Message::Spawn { simd16: self.is_simd16() }.with_lengths(2, 0);
        let request = Request::new(Unit::Btd, descriptor, 2);
        MInst::new(MOp::Send(request), self.config.masked(), Operand::NONE, [header, records])
    }
}
