use super::*;

const KEEP_DENORMALS: u32 = 0x4C0;

fn bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|value| value.to_bits()).collect()
}

/// Lane 0 of `op` on floats, in a mode of `cr0`.
fn float(op: Inst, mode: u32, inputs: &[f32]) -> f32 {
    let inputs = bits(inputs);
    let mut rig = Rig::new(Target::Xe2, 0, &inputs.chunks(1).collect::<Vec<_>>());
    f32::from_bits(rig.r10_after(&[set(Reg::Control, mode), op]).unwrap()[0])
}

fn on_floats(op: AluOp) -> Inst {
    alu(op, &[r(10, F), r(2, F), r(3, F), r(4, F)][..=op.source_count()])
}

#[test]
fn mad_rounds_once() {
    // Rounding to f64 first would land on a tie, and then go the wrong way.
    let (a, b, c) =
        (1.0 + f32::EPSILON, (1.0 + f32::EPSILON) / 4096.0, (1.0 - f32::EPSILON) / 4096.0);
    assert_ne!((f64::from(a) + f64::from(b) * f64::from(c)) as f32, b.mul_add(c, a));
    assert_eq!(float(on_floats(AluOp::Mad), 0, &[a, b, c]), b.mul_add(c, a));

    let mut rng = fastrand::Rng::with_seed(0);
    for _ in 0..50 {
        let mut random = || [(); 8].map(|()| f32::from_bits(rng.u32(..) & 0xC7FF_FFFF));
        let (a, b, c) = (random(), random(), random());
        let mut rig = Rig::new(Target::XeHpg, 0, &[&bits(&a), &bits(&b), &bits(&c)]);
        let found = rig.r10_after(&[set(Reg::Control, KEEP_DENORMALS), on_floats(AluOp::Mad)]);
        assert_eq!(
            found.unwrap(),
            bits(&std::array::from_fn::<_, 8, _>(|i| b[i].mul_add(c[i], a[i])))
        );
    }
}

#[test]
fn cr0_chooses_the_rounding() {
    let in_each_mode =
        |op, inputs: &[f32]| [0, 0x10, 0x20, 0x30].map(|mode| float(on_floats(op), mode, inputs));
    let (above, below) = (1f32.next_up(), 1f32.next_down());
    assert_eq!(in_each_mode(AluOp::Add, &[1.0, 1e-30]), [1.0, above, 1.0, 1.0]);
    assert_eq!(in_each_mode(AluOp::Add, &[-1.0, 1e-30]), [-1.0, -below, -1.0, -below]);
    assert_eq!(
        in_each_mode(AluOp::Mul, &[1e30, 1e30]),
        [f32::INFINITY, f32::INFINITY, f32::MAX, f32::MAX]
    );
    assert_eq!(bits(&in_each_mode(AluOp::Add, &[1.0, -1.0])), bits(&[0.0, 0.0, -0.0, 0.0]));
}

#[test]
fn denormals_are_flushed_until_cr0_says_otherwise_but_copies_keep_them() {
    let tiny = f32::MIN_POSITIVE / 4.0;
    let mut rig = Rig::new(Target::Xe2, 0, &[&bits(&[tiny]), &bits(&[8.0])]);
    assert_eq!(rig.r10_after(&[on_floats(AluOp::Mul)]).unwrap()[0], 0);
    assert_eq!(float(on_floats(AluOp::Mul), 0, &[f32::MIN_POSITIVE, 0.25]), 0.0);
    assert_eq!(float(on_floats(AluOp::Mul), KEEP_DENORMALS, &[tiny, 8.0]), 8.0 * tiny);
    assert_eq!(float(on_floats(AluOp::Mov), 0, &[tiny]), tiny);
    let mut negated = r(2, F);
    if let Src::Reg { modifier, .. } = &mut negated.0 {
        *modifier = Modifier::Negate;
    }
    assert_eq!(
        float(alu(AluOp::Sel, &[r(10, F), negated, negated]).predicated(), 0, &[tiny]),
        -tiny
    );
}

#[test]
fn minimum_ignores_a_nan_and_orders_zeros() {
    let minimum = |a, b| float(on_floats(AluOp::Sel).condition(Condition::Lt), 0, &[a, b]);
    let found =
        [minimum(f32::NAN, 2.0), minimum(2.0, f32::NAN), minimum(-0.0, 0.0), minimum(-1.0, -2.0)];
    assert_eq!(bits(&found), bits(&[2.0, 2.0, -0.0, -2.0]));
}

#[test]
fn math_errs_by_under_one_ulp_as_the_seed_says_and_is_exact_where_it_can_be() {
    let inputs = [3.0, 7.0, 0.1, 1234.5, 1e-9, 0.25, 16.0, 1.0];
    let functions = [
        (MathFunction::Inv, f64::recip as fn(f64) -> f64),
        (MathFunction::Sqt, f64::sqrt),
        (MathFunction::Rsqt, |x| x.sqrt().recip()),
        (MathFunction::Log, f64::log2),
    ];
    for (function, exact) in functions {
        let math = on_floats(AluOp::Math(function));
        let run = |seed| Rig::new(Target::Xe2, seed, &[&bits(&inputs)]).r10_after(&[math]).unwrap();
        let results: Vec<_> = (0..4).map(run).collect();
        assert!(results.iter().any(|result| *result != results[0]));
        for (&input, &found) in results.iter().flat_map(|result| inputs.iter().zip(result)) {
            let (found, exact) = (f32::from_bits(found), exact(input.into()));
            assert!(f64::from(found.next_down()) < exact && exact < f64::from(found.next_up()));
        }
    }
}

#[test]
fn a_high_product_needs_its_mul_in_the_same_place_of_the_accumulator() {
    let (a, b) = (0xFEDC_BA98_u32, 0x89AB_CDEF_u32);
    let mul = alu(AluOp::Mul, &[named(Reg::Accumulator(0), Ud), r(2, Ud), r(3, Uw)]).scalar();
    let high = |element: u8| {
        let mach = alu(AluOp::Mach, &[r(10, Ud).at(element), r(2, Ud), r(3, Ud)]).scalar();
        Rig::new(Target::Xe2, 0, &[&[a], &[b]]).r10_after(&[mul, mach]).unwrap()
            [usize::from(element)]
    };
    assert_eq!(u64::from(high(0)), (u64::from(a) * u64::from(b)) >> 32);
    assert_ne!(high(1), high(0));
}

#[test]
fn indirect_addresses_are_checked_in_disabled_lanes_too() {
    let place = Place::IndirectRows { word: 0, offset: 0 };
    let rows = Arg(Src::Reg { place, region: Region::SCALAR, ty: Ud, modifier: Modifier::None });
    let gather = |addresses: [u32; 4]| {
        let mut rig = Rig::new(Target::XeHpg, 0, &[&addresses, LANE_NUMBERS]);
        rig.dispatch.lane_mask = Some(0b11);
        rig.r10_after(&[mov(named(Reg::Address, Uw), r(2, Uw)).unmasked(), mov(r(10, Ud), rows)])
    };
    let r3 = 3 * 32;
    assert_eq!(gather([(r3 + 8) << 16 | (r3 + 20), 0, 0, 0]).unwrap()[..2], [5, 2]);
    let fault =
        assert_faults(gather([0, 0, 4096, 0]), FaultKind::IllegalInstruction, "past the last GRF");
    assert_eq!(fault.lane(), Some(4));
}

/// The bits of `op` on half floats, in a mode of `cr0`.
fn half_float(op: AluOp, mode: u32, inputs: &[u16]) -> u16 {
    let inputs: Vec<_> = inputs.iter().map(|&bits| u32::from(bits)).collect();
    let mut rig = Rig::new(Target::Xe2, 0, &inputs.chunks(1).collect::<Vec<_>>());
    let op = alu(op, &[r(10, Hf), r(2, Hf), r(3, Hf), r(4, Hf)][..=op.source_count()]);
    rig.r10_after(&[set(Reg::Control, mode), op]).unwrap()[0] as u16
}

#[test]
fn half_floats_round_once_and_follow_cr0() {
    const ONE: u16 = 0x3C00;
    const KEEP_HALF_DENORMALS: u32 = 0x400;
    // 1.5 × (1 + 3 × 2⁻¹⁰) is a tie, which the least denormal must break.
    let near_a_tie = |tiny| half_float(AluOp::Mad, KEEP_HALF_DENORMALS, &[tiny, 0x3E00, 0x3C03]);
    assert_eq!([0x8001, 0, 1].map(near_a_tie), [0x3E04, 0x3E04, 0x3E05]);

    let in_each_mode = |op, inputs| [0, 0x10, 0x20, 0x30].map(|mode| half_float(op, mode, inputs));
    assert_eq!(in_each_mode(AluOp::Add, &[ONE, 0x0400]), [ONE, ONE + 1, ONE, ONE]);
    assert_eq!(in_each_mode(AluOp::Mul, &[0x7000, 0x7000]), [0x7C00, 0x7C00, 0x7BFF, 0x7BFF]);
    let halved = |mode| half_float(AluOp::Mul, mode, &[0x0400, 0x3800]);
    assert_eq!([0, 0xC0, KEEP_HALF_DENORMALS].map(halved), [0, 0, 0x0200]);
}
