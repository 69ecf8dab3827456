//! Damages good code, one instruction at a time, to show that the simulator notices.

use super::{CompiledPipeline, Compiler};
use crate::isa::{self, Exec, Inst, Operation, Swsb, Target, TokenUse, Unit};
use crate::scene::{RunError, Runtime, Scene};
use crate::sim::{FaultKind, Options};

/// What became of each mutant: the fault that stopped it, or `None` if its results were unchanged.
fn outcomes(
    example: &str,
    target: Target,
    damage: impl Fn(&Inst, &mut [u8]) -> bool,
) -> Vec<Option<FaultKind>> {
    let mut scene = Scene::load(format!("examples/{example}/scene.toml")).unwrap();
    // Partly outside any tile, and small enough to run hundreds of times.
    scene.launch = [5, 5, 1];
    let runtime = Runtime::load(&scene).unwrap();
    let good = Compiler::new(target).compile(runtime.pipeline()).unwrap();
    let run = |code: &CompiledPipeline| runtime.run(code, Options::default(), |_| {});
    let expected = run(&good).unwrap().outputs;

    let mut outcomes = Vec::new();
    for kernel in good.kernels() {
        let mut offset = kernel.range.start;
        while offset < kernel.range.end {
            let (inst, length) = isa::decode(target, &good.code()[offset..]).unwrap();
            let mut code = good.code().to_vec();
            if damage(&inst, &mut code[offset..offset + length]) {
                let mutant = CompiledPipeline { image: code.into(), ..good.clone() };
                outcomes.push(match run(&mutant) {
                    Ok(run) => {
                        assert!(run.outputs == expected, "{}", inst.display(target));
                        None
                    }
                    Err(RunError::Simulator(fault)) => Some(fault.kind()),
                    Err(error) => panic!("{error}"),
                });
            }
            offset += length;
        }
    }
    outcomes
}

fn encode(target: Target, inst: Inst) -> Vec<u8> {
    let mut bytes = Vec::new();
    isa::assemble(target, &[inst], &mut bytes);
    bytes
}

/// Replaces each of some sends by a wait for everything, so that only the message is missing.
fn without_sends(
    example: &str,
    target: Target,
    choose: fn(&isa::Send) -> bool,
) -> Vec<Option<FaultKind>> {
    outcomes(example, target, |inst, bytes| {
        let chosen = matches!(&inst.op, Operation::Send(send) if choose(send));
        if chosen {
            let op = Operation::Sync { function: isa::SyncFunction::AllWrite, mask: None };
            let distance = Some(isa::Distance { pipe: isa::WaitPipe::All, count: 1 });
            let swsb = Swsb { distance, token: None };
            let wait = Inst { exec: Exec::SCALAR, predicate: None, op, swsb, ..*inst };
            bytes.copy_from_slice(&encode(target, wait));
        }
        chosen
    })
}

#[track_caller]
fn assert_caught(outcomes: &[Option<FaultKind>], kinds: &[FaultKind], at_least: usize) {
    let caught = outcomes.iter().flatten().count();

    assert!(outcomes.iter().flatten().all(|kind| kinds.contains(kind)), "{outcomes:?}");
    assert!(caught >= at_least.max(1), "only {caught} of {} mutants fault", outcomes.len());
}

#[test]
fn a_missing_fence_is_a_fault() {
    let is_fence = |send: &isa::Send| send.descriptor == isa::Descriptor::Immediate(0x0210_021F);
    for target in Target::ALL {
        for example in ["triangle", "queries", "protocol"] {
            let outcomes = without_sends(example, target, is_fence);
            assert_caught(&outcomes, &[FaultKind::MissingFence], outcomes.len());
        }
    }
}

#[test]
fn a_missing_release_spawn_or_trace_leaks_a_stack_id() {
    for target in Target::ALL {
        let outcomes =
            without_sends("protocol", target, |send| matches!(send.unit, Unit::Btd | Unit::Rta));
        assert_caught(&outcomes, &[FaultKind::StackIdLeaked], outcomes.len());
    }
}

#[test]
fn a_missing_wait_is_a_fault() {
    for target in Target::ALL {
        let outcomes = outcomes("protocol", target, |inst, bytes| {
            let token = inst.swsb.token.filter(|&(_, how)| how == TokenUse::Set);
            let swsb = Swsb { distance: None, token };
            // The field has the same place in a compacted instruction: byte 1, and two more bits.
            let op = if let Operation::Branch(_) = inst.op { Operation::Nop } else { inst.op };
            let bare = encode(target, Inst { swsb, op, ..*inst });
            let more = if target == Target::XeHpg { 0 } else { 3 };
            (bytes[1], bytes[2]) = (bare[1], bytes[2] & !more | bare[2] & more);
            swsb != inst.swsb
        });
        // A fence that is not waited for counts as missing. The mutants that pass have lost the
        // `A@1` of a workaround or an architecture register, or a wait that another one implies.
        let kinds = [FaultKind::MissingWait, FaultKind::MissingFence];
        assert_caught(&outcomes, &kinds, outcomes.len() / 2);
    }
}
