//! Intrinsics for users of `cranelift-frontend`.

use cranelift_codegen::ir::{Inst, InstBuilder, Type, Value};
use cranelift_frontend::FunctionBuilder;

use super::Intrinsic;

/// Extends [`FunctionBuilder`] with xelift's intrinsics.
pub trait XeBuilder {
    /// Calls any intrinsic. `result` is as for [`Intrinsic::import`].
    fn intrinsic(&mut self, intrinsic: Intrinsic, result: Option<Type>, args: &[Value]) -> Inst;
}

impl XeBuilder for FunctionBuilder<'_> {
    fn intrinsic(&mut self, intrinsic: Intrinsic, result: Option<Type>, args: &[Value]) -> Inst {
        let callee = intrinsic.import(&mut self.func.dfg, result);
        self.ins().call(callee, args)
    }
}
