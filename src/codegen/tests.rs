//! Damages the machine IR and the allocation, to show that their checkers can fail.

use super::mir::{self, Base, Body, Class, MInst, MOp, Operand, VReg};
use super::{Context, KernelConfig, Solver, regalloc};
use crate::analysis::BlockOrder;
use crate::compiler::Timer;
use crate::isa::AluOp;
use crate::passes::{Run, compile_kernel};
use crate::{Compiler, Module, Pass, Pipeline, Result, Target};

/// `v3` waits for `block2` while the thread runs `block1`, which makes the uniform `v6`.
const DIAMOND: &str = "
function %main() {
    ; stage: raygen
    fn0 = %xe_launch_id(i32) -> i32
    fn1 = %xe_runtime_value(i32) -> i64
block0:
    v0 = iconst.i32 0
    v1 = call fn0(v0)
    v2 = call fn1(v0)
    v3 = popcnt v1
    store v3, v2+128
    brif v1, block1, block2
block1:
    v5 = ireduce.i32 v2
    v6 = clz v5
    v7 = bxor v6, v1
    store v7, v2
    return
block2:
    store v3, v2+64
    return
}";

type Damage<'a> = &'a dyn Fn(&mut Body);

struct Kernel {
    cx: Context,
    order: BlockOrder,
    config: KernelConfig,
}

impl Kernel {
    fn new() -> Self {
        let pipeline = Pipeline::from_modules([Module::parse(DIAMOND).unwrap()]);
        let mut shader =
            Compiler::new(Target::Xe2).run_until(&pipeline, Pass::Lower).unwrap().remove(0);
        let config = KernelConfig::new(Target::Xe2, &shader, 16, KernelConfig::NO_BUDGET);
        let (mut cx, mut times) = (Context::default(), Timer::default());
        let mut run = Run { stopwatch: times.stopwatch(), verifies: true, last: Pass::Link };
        assert!(
            compile_kernel(&mut shader, config, (&mut cx, &mut Solver::default()), &mut run)
                .is_ok()
        );
        Self { cx, order: BlockOrder::compute(&shader.function), config }
    }

    fn index_of(&self, op: AluOp) -> usize {
        self.cx.body.insts.iter().position(|inst| inst.op == MOp::Alu(op)).unwrap()
    }

    fn result_of(&self, op: AluOp) -> VReg {
        self.cx.body.insts[self.index_of(op)].dst.vreg().unwrap()
    }

    /// Checks the allocation with one register moved to the place of another.
    fn check_with_move(&mut self, moved: VReg, onto: VReg) -> Result<()> {
        let (cx, solver) = (&mut self.cx, &mut Solver::default());
        let state = (&cx.flags, &mut cx.pressure);
        let assignment =
            regalloc::run(&cx.body, self.config, state, &mut cx.allocator, solver, true)?;
        let mut locations = assignment.locations.clone();
        locations[moved] = locations[onto];
        regalloc::check(&regalloc::Assignment { locations: &locations, ..assignment }, &self.order)
    }
}

#[test]
fn the_verifier_names_each_broken_invariant() {
    let kernel = Kernel::new();
    let [count, zeros, xor] = [AluOp::Cbit, AluOp::Lzd, AluOp::Xor].map(|it| kernel.index_of(it));
    let last_send = kernel
        .cx
        .body
        .insts
        .iter()
        .rposition(|it| it.exec == kernel.config.masked() && it.srcs[1].vreg().is_some())
        .unwrap();
    let insts = kernel.cx.body.insts.clone();
    let masked = kernel.config.masked();
    let damages: [(Damage, &str); 6] = [
        (&|body| body.insts[count] = MInst::deleted(), "read before it is written"),
        (&|body| body.insts[xor].dst = insts[count].dst, "written in two blocks"),
        (&|body| body.insts[last_send].srcs[1] = insts[xor].dst, "does not dominate"),
        (&|body| body.insts[count].exec.no_mask = true, "unmasked instruction names a per-lane"),
        (&|body| body.insts[zeros].exec = masked, "masked instruction writes a scalar"),
        (&|body| body.insts[count].dst.byte = 64, "outside its register"),
    ];
    for (damage, invariant) in damages {
        let mut body = kernel.cx.body.clone();
        damage(&mut body);
        let error = mir::verify(&body, &kernel.order, kernel.config).expect_err(invariant);
        assert!(error.message().contains(invariant), "{invariant}: {error}");
    }
}

#[test]
fn the_checker_sees_a_value_that_is_overwritten() {
    let mut kernel = Kernel::new();
    let inst = kernel.cx.body.insts[kernel.index_of(AluOp::Cbit)];
    let Operand { base: Base::Virtual(launch_id), .. } = inst.srcs[0] else { panic!("{inst:?}") };
    let error = kernel.check_with_move(kernel.result_of(AluOp::Cbit), launch_id).unwrap_err();
    assert!(error.message().contains("the allocation is wrong"), "{error}");
}

#[test]
fn only_a_masked_write_may_share_a_grf_with_a_parked_lane() {
    let mut kernel = Kernel::new();
    let [parked, scalar, vector] =
        [AluOp::Cbit, AluOp::Lzd, AluOp::Xor].map(|it| kernel.result_of(it));
    assert_eq!(kernel.cx.body.vregs[scalar].class, Class::Scalar);
    kernel.check_with_move(vector, parked).unwrap();
    kernel.check_with_move(scalar, parked).unwrap_err();
}
