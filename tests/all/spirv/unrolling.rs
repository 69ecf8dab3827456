//! Counted loops that lanes can leave in any round.

use spirv::Op;
use xelift::Target;
use xelift::spirv::Module;

use super::assembler::Assembler;
use super::evaluate::launch;

/// How the code after the loop learns the round in which a lane left.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Use {
    Phi,
    /// It uses a value that the header defines.
    Value,
    /// It loads through a pointer that the header defines.
    Pointer,
}

/// `for (i = 0; i < 3; i++) if (i == x) break; output[x] = input[i];`
fn search(kind: Use) -> Vec<u8> {
    let mut m = Assembler::new();
    let (uint, bool) = (m.uint(), m.declare(Op::TypeBool, &[]));
    let (input, output, x) = (m.buffer(uint, 0), m.buffer(uint, 1), m.launch_x());
    let [zero, one, three] = [0, 1, 3].map(|number| m.number(number));
    let [before, header, body, latch, merge, next] = [(); 6].map(|()| m.id());
    let then = |m: &mut Assembler, op, operands: &[u32], label| {
        m.effect(op, operands);
        m.effect(Op::Label, &[label]);
    };
    then(&mut m, Op::Branch, &[before], before);
    then(&mut m, Op::Branch, &[header], header);
    let round = m.value(Op::Phi, uint, &[zero, before, next, latch]);
    let pointer = m.element(input, uint, round);
    let value = m.value(Op::Load, uint, &[pointer]);
    let goes_on = m.value(Op::ULessThan, bool, &[round, three]);
    m.effect(Op::LoopMerge, &[merge, latch, 0]);
    then(&mut m, Op::BranchConditional, &[goes_on, body, merge], body);
    let is_found = m.value(Op::IEqual, bool, &[round, x]);
    then(&mut m, Op::BranchConditional, &[is_found, merge, latch], latch);
    m.effect(Op::IAdd, &[uint, next, round, one]);
    then(&mut m, Op::Branch, &[header], merge);
    let result = match kind {
        Use::Phi => m.value(Op::Phi, uint, &[value, header, value, body]),
        Use::Value => value,
        Use::Pointer => m.value(Op::Load, uint, &[pointer]),
    };
    let place = m.element(output, uint, x);
    m.effect(Op::Store, &[place, result]);
    m.finish()
}

#[test]
fn a_loop_with_a_break_is_unrolled_unless_its_values_outlive_it() {
    for kind in [Use::Phi, Use::Value, Use::Pointer] {
        let bytes = search(kind);
        let outputs = launch(&bytes, Target::Xe2, 5, &[10, 11, 12, 13], 5);
        assert_eq!(outputs, [10, 11, 12, 13, 13], "{kind:?}");
        let module = Module::parse(&bytes).unwrap();
        let text = module.translate(&module.entry_points()[0], &[]).unwrap().to_string();
        assert_eq!(
            text.contains("icmp ult") || text.contains("icmp.i32 ult"),
            kind != Use::Phi,
            "{text}"
        );
    }
}
