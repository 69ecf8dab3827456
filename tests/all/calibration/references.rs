//! The kernels of `kernels.cl`, in plain Rust.

use half::f16;

use super::{ITEMS, UNWRITTEN};

/// The words after the results, which all items share.
pub const SHARED_WORDS: usize = ITEMS;

/// What one work item sees.
pub struct Item<'a> {
    pub id: usize,
    pub a: u32,
    pub b: u32,
    pub c: u32,
    pub d: u32,
    pub input: &'a [u32],
    /// The inputs of the items in its thread.
    pub group: &'a [[u32; 4]],
    pub shared: &'a mut [u32],
}

pub type Reference = fn(Item) -> [u32; 4];

fn join(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn wide(first: u64, second: u64) -> [u32; 4] {
    [first as u32, (first >> 32) as u32, second as u32, (second >> 32) as u32]
}

fn real(word: u32) -> f32 {
    (word as i32 >> 8) as f32 / 65536.0
}

fn floats(values: [f32; 4]) -> [u32; 4] {
    values.map(f32::to_bits)
}

fn update(word: &mut u32, change: impl FnOnce(u32) -> u32) -> u32 {
    std::mem::replace(word, change(*word))
}

fn private_array([a, b, c, d]: [u32; 4], uniform: u32, length: u32) -> [u32; 4] {
    let mut array: Vec<u32> = (0..length).map(|i| a.wrapping_mul(i).wrapping_add(b)).collect();
    array[(c % length) as usize] = d;
    [a, b, uniform, 1].map(|index| array[(index % length) as usize])
}

macro_rules! kernels {
    ($($name:ident($($field:ident),*) $body:block)*) => {
        pub const KERNELS: &[(&str, Reference)] =
            &[$((stringify!($name), |Item { $($field,)* .. }| $body),)*];
    };
}

kernels! {
    add_subtract(a, b, c, d) {
        let sum = a.wrapping_add(b);
        [sum, a.wrapping_sub(b), sum.wrapping_add(c), (d as i32).unsigned_abs()]
    }
    logic(a, b, c, d) { [a & b | !a & c, a ^ b ^ d, !(a | c), b & !d | c & d] }
    shifts(a, b, c, d) {
        [a.wrapping_shl(b), a.wrapping_shr(c), (a as i32).wrapping_shr(d) as u32, a.rotate_left(b)]
    }
    bit_counts(a, b, c, d) { [a.leading_zeros(), b.trailing_zeros(), c.count_ones(), d >> 7 & 0x7FF] }
    multiply(a, b, c, d) {
        let [low, high, ..] = wide(u64::from(a) * u64::from(b), 0);
        let signed = i64::from(c as i32) * i64::from(d as i32);
        [low, high, (signed >> 32) as u32, (a & 0xFFFF).wrapping_mul(c).wrapping_add(d)]
    }
    uniform_multiply(input) {
        let (x, y) = (join(input[0], input[1]), join(input[2], input[3]));
        wide(x.wrapping_mul(y), x.wrapping_add(y))
    }
    divide_unsigned(a, b, c, d) { [a / (b | 1), a % (b | 1), c / 7, d % 1000] }
    divide_signed(a, b, c, d) {
        let divisor = (b as i32 >> 1 | 2) - 1;
        [a as i32 / divisor, a as i32 % divisor, c as i32 / -9, d as i32 % 16].map(|x| x as u32)
    }
    min_max(a, b, c, d) {
        let signed_max = (a as i32).max(b as i32) as u32;
        [a.min(b), signed_max, (c as i32).clamp(-99, 99) as u32, if a < d { b } else { c }]
    }
    saturate(a, b, c, d) {
        let difference = (a as i32).saturating_sub(c as i32) as u32;
        let mean = (u64::from(a) + u64::from(b)).div_ceil(2) as u32;
        [a.saturating_add(b), difference, (d as i32).clamp(0, 255) as u32, mean]
    }
    narrow_integers(a, b, c, d) {
        let (product, sum) = ((a as i8).wrapping_mul(b as i8), (a as u16).wrapping_add(c as u16));
        [product as u32, sum.into(), (b as i16 >> (c & 7)) as u32, ((d as u8) < a as u8).into()]
    }
    narrow_memory(id, a, b, c, d, input, shared) {
        let (byte, word) = (8 * (id % 4), 16 * (id % 2));
        update(&mut shared[id / 4], |old| old & !(0xFF << byte) | (c & 0xFF) << byte);
        update(&mut shared[(ITEMS + id) / 2], |old| old & !(0xFFFF << word) | (d & 0xFFFF) << word);
        let signed = (input[b as usize % 128 / 2] >> (b % 2 * 16)) as i16;
        [input[a as usize % 256 / 4] >> (a % 4 * 8) & 0xFF, signed as u32, 0, 0]
    }

    wide_add(a, b, c, d) { wide(join(a, b).wrapping_add(join(c, d)), join(a, b).wrapping_sub(join(c, d))) }
    wide_multiply(a, b, c, d) {
        let product = u128::from(join(a, b)) * u128::from(join(c, d));
        wide(product as u64, (product >> 64) as u64)
    }
    wide_shifts(a, b, c, d) { wide(join(a, b).wrapping_shl(c), (join(a, b) as i64).wrapping_shr(d) as u64) }
    wide_compare(a, b, c, d) {
        let (x, y) = (join(a, b), join(c, d));
        [(x < y).into(), (x as i64 >= y as i64).into(), (x == y).into(), x.leading_zeros()]
    }
    wide_divide(a, b, c, d) {
        let (x, y) = (join(a, b), join(c, d));
        wide(x / (y | 1), (x as i64 % (y >> 20 | 1) as i64) as u64)
    }

    float_arithmetic(a, b, c) {
        let [x, y, z] = [a, b, c].map(real);
        floats([x + y, x * z, x.mul_add(y, z), y.abs() - z])
    }
    float_compare(a, b, c, d) {
        let [x, y] = [a, b].map(f32::from_bits);
        let extreme = real(c).max(real(d).min(3.0));
        [(x < y).into(), (x != y).into(), (x.is_nan() || y.is_nan()).into(), extreme.to_bits()]
    }
    float_round(a) {
        let x = real(a);
        floats([x.floor(), x.ceil(), x.round_ties_even(), x.trunc()])
    }
    float_divide(a, b, c, d) {
        let extreme = f32::from_bits(d >> 2) / f32::from_bits(a >> 2 | 0x100);
        floats([real(a) / (real(b).abs() + 1.0), real(c).abs().sqrt(), extreme, 0.0])
    }
    float_denormals(a, b) {
        let [x, y] = [a & 0x807F_FFFF, b & 0x80FF_FFFF].map(f32::from_bits);
        floats([x + y, y * 0.25, x * 1_048_576.0, x.mul_add(3.0, y)])
    }
    to_float(a, b, c) {
        let truncated = c & !(u32::MAX >> 24).checked_shr(c.leading_zeros()).unwrap_or(0);
        floats([a as f32, b as i32 as f32, truncated as f32, join(a, b) as i64 as f32])
    }
    from_float(a, b, c, d) {
        let nearest = real(d).round_ties_even() as i32;
        [real(a) as i32 as u32, f32::from_bits(b) as i32 as u32, f32::from_bits(c) as u32, nearest as u32]
    }
    halves(a, b) {
        let widened = f16::from_bits(b as u16 & 0xBFFF).to_f32();
        [f16::from_f32(real(a)).to_bits().into(), widened.to_bits(), 0, 0]
    }
    approximate_math(a) {
        let x = f64::from(a % 16 + 1);
        [x.exp2(), (x * x).log2(), x.sin() + 1.0, x.powf(-0.5)].map(|y| (y * 10.0 + 0.25) as u32)
    }
    doubles(a, b) {
        let (x, y) = (f64::from(a as i32), f64::from(real(b)));
        let [low, high, ..] = wide((x.mul_add(y, 0.1) + x * 0.3).to_bits(), 0);
        [low, high, ((x * y) as f32).to_bits(), ((y * 1000.0) as i32 + i32::from(x < y)) as u32]
    }

    branches(a, b, c, d, input) {
        let at = |index: u32| input[index as usize % 64];
        match (a & 1, c & 2, d & 4) {
            (1, 0, _) => [at(b), 0, 0, 0],
            (1, _, _) => [at(b), at(at(b)), 0, 0],
            (_, _, 4) => [0, 0, at(c).wrapping_add(1), 0],
            _ => [0, 0, 0, at(d).wrapping_add(2)],
        }
    }
    collatz(a) {
        let (mut n, mut steps, mut peak) = (a % 1000 + 1, 0, 0);
        while n != 1 {
            n = if n % 2 == 1 { 3 * n + 1 } else { n / 2 };
            (steps, peak) = (steps + 1, n.max(peak));
        }
        [steps, peak, 0, 0]
    }
    nested_loops(a, b, c, input) {
        let (mut sum, mut rows) = (0u32, 0);
        for i in (0..a & 7).filter(|i| b >> i & 1 == 0) {
            for j in 0..c & 15 {
                sum = sum.wrapping_add(input[(i + j) as usize]);
                if sum & 15 == 3 {
                    return [sum, rows, 0, 0];
                } else if sum & 7 == 1 {
                    break;
                }
            }
            rows += 1;
        }
        [sum, rows, 1, 0]
    }
    switch_in_loop(a, b, c, d, input) {
        (0..input[0] % 5 + 3).fold([0u32; 4], |[x, y, z, w], i| match a >> (3 * i) & 7 {
            0 => [x.wrapping_add(input[i as usize]), y ^ b, z, w],
            1 => [x, y ^ b, z, w],
            4 => [x, y, z.wrapping_add(input[c as usize % 64]), w],
            6 => [x, y, z, w.wrapping_mul(3).wrapping_add(d)],
            _ => [x.wrapping_add(1), y, z, w],
        })
    }
    early_return(a, b, c, d) { if a & 2 == 0 { [d, c, b, a] } else { [UNWRITTEN; 4] } }
    lane_exchange(c, group) {
        let sum = group.iter().fold(0u32, |sum, lane| sum.wrapping_add(lane[3]));
        [group[3][0], group[c as usize % 8][1], sum, group.iter().any(|lane| lane[0] < 99).into()]
    }

    atomic_counters(a, b, c, d, shared) {
        let mut change = |index: u32, change: &dyn Fn(u32) -> u32| update(&mut shared[index as usize], change);
        change(a & 3, &|old| old.wrapping_add(b));
        change(4 + (a & 1), &|old| old + 1);
        change(6 + (a & 1), &|old| old.wrapping_sub(c));
        change(8 + (b & 3), &|old| old.max(c));
        change(12 + (b & 3), &|old| (old as i32).min(d as i32) as u32);
        change(16 + (c & 1), &|old| old | d & a & b);
        change(18, &|old| old ^ a);
        [0; 4]
    }
    atomic_results(id, a, b, c, d, shared) {
        let (word, expected) = (&mut shared[id], if b & 1 == 1 { a } else { b });
        [
            update(word, |_| a),
            update(word, |old| if old == expected { c } else { old }),
            update(word, |old| old & d),
            update(word, |old| old.wrapping_sub(1)),
        ]
    }
    atomic_retry(a, b, shared) {
        update(&mut shared[a as usize % 4], |old| old.wrapping_add(b));
        [0; 4]
    }

    small_private_array(a, b, c, d, input) { private_array([a, b, c, d], input[0], 8) }
    large_private_array(a, b, c, d, input) { private_array([a, b, c, d], input[0], 200) }
    spills(id, a, input) {
        let mut live: Vec<u32> = (0..160).map(|i| input[(id + i) % 256] ^ i as u32).collect();
        for i in (0..a & 3).flat_map(|_| 0..160) {
            live[i] = live[i].wrapping_add(live[(i + 77) % 160] >> 3);
        }
        [live.iter().fold(0u32, |hash, word| hash.rotate_left(1) ^ word), 0, 0, 0]
    }
}
