use xelift_isa::TokenUse::{Dst, Set, Src};

use super::*;

const I: WaitPipe = WaitPipe::One(Pipe::Integer);
const FLOAT: WaitPipe = WaitPipe::One(Pipe::Float);

fn run(target: Target, insts: &[Inst]) -> Result<Counts> {
    Rig::new(target, 0, &[]).run(insts)
}

#[track_caller]
fn needs(insts: &[Inst], wait: &str) {
    for target in Target::ALL {
        assert_faults(run(target, insts), FaultKind::MissingWait, wait);
    }
}

#[track_caller]
fn passes(insts: &[Inst]) {
    for target in Target::ALL {
        run(target, insts).unwrap();
    }
}

fn integer(dst: u8, src: u8) -> Inst {
    mov(r(dst, D), r(src, D))
}

fn float(dst: u8, src: u8) -> Inst {
    mov(r(dst, F), r(src, F))
}

#[test]
fn a_distance_counts_its_own_pipe() {
    let (producer, consumer) = (integer(10, 2), integer(11, 10));
    let between = [producer, float(20, 2), integer(21, 2)];
    needs(&[&between[..], &[consumer]].concat(), "`I@2`");
    needs(&[&between[..], &[consumer.distance(I, 3)]].concat(), "`I@2`");
    needs(&[&between[..], &[consumer.distance(FLOAT, 1)]].concat(), "`I@2`");
    for pipe in [I, WaitPipe::Inferred, WaitPipe::All] {
        passes(&[&between[..], &[consumer.distance(pipe, 2)]].concat());
    }
    let after = |count| [&[producer], &vec![integer(21, 2); count][..], &[consumer]].concat();
    needs(&after(9), "`I@7`");
    passes(&after(10));
}

#[test]
fn overwriting_needs_a_wait_only_across_pipes() {
    passes(&[integer(10, 2), integer(10, 3), integer(2, 4)]);
    needs(&[integer(10, 2), float(10, 3)], "still be writing");
    needs(&[integer(10, 2), float(2, 3)], "still be reading");
    needs(&[float(10, 2), alu(AluOp::Rndd, &[r(11, F), r(2, F)]), set(Reg::Control, 0)], "cr0");
}

#[test]
fn dependencies_are_by_the_byte() {
    let write = mov(r(10, W).at(1), imm(0, W)).scalar();
    passes(&[write, mov(r(11, W), r(10, W).at(0))]);
    needs(&[write, mov(r(11, D), r(10, D).at(0))], "r10");
}

#[test]
fn a_token_guards_result_and_sources() {
    let load = load(10, 1).token(3, Set);
    needs(&[load, integer(11, 10)], "`$3.dst`");
    needs(&[load, integer(11, 10).token(3, Src)], "`$3.dst`");
    needs(&[load, integer(11, 10).token(4, Dst)], "`$3.dst`");
    needs(&[load, integer(1, 2)], "`$3.src`");
    passes(&[load, integer(11, 1), integer(1, 2).token(3, Src), integer(12, 10).token(3, Dst)]);
    // Taking a token waits for its holder.
    passes(&[load, store(1, 10, 1).token(3, Set)]);
    needs(&[load, store(1, 10, 1).token(4, Set)], "`$3.dst`");
}

#[test]
fn math_takes_a_token_on_xe_hpg_and_has_a_pipe_on_xe2() {
    let math = alu(AluOp::Math(MathFunction::Inv), &[r(10, F), r(2, F)]);
    let consumer = float(11, 10).distance(FLOAT, 1);
    assert_faults(
        run(Target::XeHpg, &[math.token(1, Set), consumer]),
        FaultKind::MissingWait,
        "`$1.dst`",
    );
    assert_faults(run(Target::Xe2, &[math, consumer]), FaultKind::MissingWait, "`M@1`");
}

#[test]
fn a_wait_is_lost_with_an_instruction_that_has_no_lane() {
    let program = |flag| {
        let carrier = integer(11, 10).predicated().token(0, Dst);
        [set(Reg::Flag(0), flag), load(10, 1), carrier, integer(12, 10)]
    };
    passes(&program(1));
    needs(&program(0), "`$0.dst`");
    let lenient = Options { masks_drop_waits: false, ..Options::default() };
    Rig::with_options(Target::Xe2, lenient, &[]).run(&program(0)).unwrap();
}

#[test]
fn a_taken_branch_drains_the_pipes_but_not_the_tokens() {
    let jump = |to| branch(BranchOp::Jmpi, to, 0).scalar();
    needs(&[integer(10, 2), jump(1), integer(11, 10)], "`I@2`");
    passes(&[integer(10, 2), jump(2), integer(12, 2), integer(11, 10)]);
    needs(&[load(10, 1), jump(2), integer(12, 2), integer(11, 10)], "`$0.dst`");
}

#[test]
fn the_cycle_estimate_stalls_on_waits_and_busy_pipes() {
    // The end of the thread takes one more.
    let cycles = |insts: &[Inst]| run(Target::Xe2, insts).unwrap().cycles - 1;
    assert_eq!(cycles(&[integer(10, 2), integer(11, 2)]), 2);
    assert_eq!(cycles(&[integer(10, 2), integer(11, 10).distance(I, 1)]), 11 + 1);
    assert_eq!(cycles(&[load(10, 1), integer(11, 10).token(0, Dst)]), 45 + 1);
    assert_eq!(cycles(&[load(10, 1), integer(12, 2), integer(11, 10).token(0, Dst)]), 45 + 1);
    let math = |dst| alu(AluOp::Math(MathFunction::Inv), &[r(dst, F), r(2, F)]);
    assert_eq!(cycles(&[math(10), math(11)]), 4 + 1);
}

#[test]
fn a_unit_reads_its_sources_in_order() {
    let first = [mov(r(3, Ud), r(1, Ud)).unmasked(), wait_for_all(), load(10, 1).token(1, Set)];
    let then = |rest: &[Inst]| [&first, rest].concat();
    passes(&then(&[load(1, 3).token(2, Set)]));
    passes(&then(&[load(11, 3).token(2, Set), integer(1, 2).token(2, Src)]));
    needs(&then(&[fence(Unit::Tgm, Fence::LOCAL), integer(1, 2).token(0, Dst)]), "`$1.src`");
}

#[test]
fn an_indirect_operand_depends_on_what_it_reaches() {
    let place = Place::Indirect { word: 0, offset: 0 };
    let (region, modifier) = (Region::strided(1), Modifier::None);
    let indirect = Arg(isa::Src::Reg { place, region, ty: D, modifier });
    for target in Target::ALL {
        let aim = set(Reg::Address, 10 * target.grf_bytes());
        let after_writes = |last| [&[aim], &[mov(indirect, r(2, D)); 200][..], &[last]].concat();
        run(target, &after_writes(integer(12, 11))).unwrap();
        assert_faults(run(target, &after_writes(integer(12, 10))), FaultKind::MissingWait, "r10");
        let read = [aim, integer(10, 2), mov(r(12, D), indirect)];
        assert_faults(run(target, &read), FaultKind::MissingWait, "r10");

        // With no lane active, the address is garbage and so may the value be.
        let [park, join] = [branch(BranchOp::Goto, 1, 2), branch(BranchOp::Join, 1, 0)];
        let stray = mov(r(12, D), indirect).scalar();
        let idle = [aim, load(10, 1), park, stray, join];
        assert_faults(run(target, &idle), FaultKind::MissingWait, "r10");
        let lenient = Options { idle_reads_wait: false, ..Options::default() };
        Rig::with_options(target, lenient, &[]).run(&idle).unwrap();
        assert_faults(run(target, &[aim, load(10, 1), stray]), FaultKind::MissingWait, "r10");
    }
}

#[test]
fn a_message_still_reads_its_sources_after_its_lanes_have_left() {
    // No jump is taken: the lanes park at the next instruction.
    let [park, join] = [branch(BranchOp::Goto, 1, 1), branch(BranchOp::Join, 1, 0)];
    let insts = [load(10, 1), park, join, integer(1, 2)];
    needs(&insts, "`$0.src`");
    for target in Target::ALL {
        let lenient = Options { sources_outlast_jumps: false, ..Options::default() };
        Rig::with_options(target, lenient, &[]).run(&insts).unwrap();
    }
}
