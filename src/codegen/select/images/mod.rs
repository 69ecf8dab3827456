//! Lowers the image intrinsics (isa.md 8). Their handles are the same in all active lanes.

mod sampler;
mod storage;

use cranelift_codegen::ir::{Inst, Value};
use smallvec::SmallVec;

use super::Selector;
use crate::Intrinsic;
use crate::codegen::mir::{MInst, Operand, Pair};

type Parts = SmallVec<[Operand; 8]>;

impl Selector<'_> {
    pub(super) fn image(&mut self, inst: Inst, intrinsic: Intrinsic) -> Option<()> {
        let (&image, arguments) = self.function.dfg.inst_args(inst).split_first()?;
        let handle = self.builder.first_lane(self.dword(image));
        let results = self.function.dfg.inst_results(inst);
        let response = if intrinsic.accesses_storage_image() {
            let is_used = results.iter().any(|&result| self.uses[result] > 0);
            self.access_storage(intrinsic, handle, arguments, is_used)?
        } else {
            self.ask_sampler(intrinsic, handle, arguments)?
        };
        if response == Operand::NONE {
            return Some(());
        }
        for (channel, &result) in (0..).zip(results) {
            let pair = match intrinsic {
                Intrinsic::ImageAtomic64 => Pair::of_qword(response),
                _ => Pair::narrow(self.channel(response, channel)),
            };
            self.bind(result, pair);
        }
        Some(())
    }

    fn channel(&self, response: Operand, channel: u32) -> Operand {
        response.offset(channel * self.builder.config.row_bytes())
    }

    /// Returns the response.
    fn send_to(&mut self, handle: Operand, send: MInst) -> Operand {
        self.builder.push(MInst { srcs: [send.srcs[0], send.srcs[1], handle], ..send });
        send.dst
    }

    /// The coordinates that count. A message takes at least one.
    fn first_few(&self, count: Value, coordinates: &[Value]) -> Option<Parts> {
        let count = self.dword(count).constant()?.max(1) as usize;
        Some(coordinates.iter().take(count).map(|&value| self.dword(value)).collect())
    }
}
