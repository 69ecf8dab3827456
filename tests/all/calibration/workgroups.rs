//! The kernels of `workgroups.cl`, at every width: shared local memory, barriers, subgroup
//! operations and half floats.

use half::f16;
use xelift::Target;
use xelift::sim::{Dispatch, Workgroup};

use super::ocloc::{WORKGROUP, compile_workgroups, widths};
use super::{Kernel, input, number};

const SIZE: usize = (WORKGROUP[0] * WORKGROUP[1]) as usize;
const GROUPS: usize = 3;

/// What a kernel writes for item `id` of a group that has these inputs.
fn reference(kernel: &str, width: usize, group: &[u32], id: usize) -> [u32; 4] {
    let (a, lane) = (group[id], id % width);
    let thread = group.chunks(width).nth(id / width).unwrap();
    let sum = |words: &[u32]| words.iter().fold(0, |sum: u32, &word| sum.wrapping_add(word));
    match kernel {
        "reverse" => {
            let (other, b) = (SIZE - 1 - id, group[SIZE - 1 - id]);
            let mixed = b ^ b.wrapping_add(1) ^ b.wrapping_add(2);
            [b & 0xFF, b >> 8 & 0xFFFF, mixed, group[5].wrapping_add(other as u32)]
        }
        "prefix_sum" => {
            [sum(&group[..=id]), sum(group), id as u32 % WORKGROUP[0], id as u32 / WORKGROUP[0]]
        }
        "atomics" => [
            group.iter().filter(|&&word| word as usize % 8 == id % 8).count() as u32,
            greatest_odd(group),
            group.iter().fold(0, |bits, word| bits ^ word),
            sum(group),
        ],
        "shuffles" => [thread[a as usize % 4], thread[lane ^ 1], thread[2], id as u32],
        "reductions" => [
            sum(thread),
            sum(&thread[..lane]),
            thread.iter().rfold(0, |ballot, word| ballot << 1 | word >> 1 & 1),
            if a % 2 == 1 { greatest_odd(thread) } else { 0 },
        ],
        "global_exchange" => [group[(id + width + 1) % SIZE], 0, 0, 0],
        "halves" => {
            let [x, y] = [a & 0xBFFF, a >> 16 & 0xDFFF].map(|bits| value(bits as u16));
            let wide = f64::from(f32::from_bits(a & 0x87FF_FFFF | 0x3800_0000));
            let [toward_zero, away] = neighbours(wide);
            let up = if wide < 0.0 { toward_zero } else { away };
            // An `f64` holds each of these results exactly.
            [nearest(x + y), nearest(x * y), nearest(x * y + x), toward_zero << 16 | up]
        }
        _ => panic!("`{kernel}` has no reference"),
    }
}

fn greatest_odd(words: &[u32]) -> u32 {
    words.iter().copied().filter(|word| word % 2 == 1).max().unwrap_or(0)
}

fn value(bits: u16) -> f64 {
    f16::from_bits(bits).to_f64()
}

/// The bits of the half floats next to a number, toward zero and away from it, found by search.
fn neighbours(number: f64) -> [u32; 2] {
    let magnitudes = Vec::from_iter(0..=f16::MAX.to_bits());
    let below = magnitudes.partition_point(|&bits| value(bits) <= number.abs()) as u32 - 1;
    let is_inexact = value(below as u16) != number.abs();
    let sign = u32::from(number.is_sign_negative()) << 15;
    [sign | below, sign | (below + u32::from(is_inexact))]
}

fn nearest(number: f64) -> u32 {
    let key = |&bits: &u32| ((value(bits as u16) - number).abs().to_bits(), bits % 2);
    neighbours(number).into_iter().min_by_key(key).unwrap()
}

fn calibrate(target: Target) {
    let mut failures = Vec::new();
    for width in widths(target) {
        let binary = compile_workgroups(target, width);
        let kernels = Kernel::all_in(&binary);
        assert_eq!(kernels.len(), 7);
        for kernel in kernels {
            let mut workgroup = Workgroup::new(WORKGROUP, width);
            workgroup.slm_bytes = number(kernel.info, "slm_size").unwrap_or(0);
            workgroup.has_barrier = number(kernel.info, "barrier_count").is_some();
            let (_, local_ids) = kernel.info.split_once("local_id").unwrap();
            let axis_bytes = (2 * width).next_multiple_of(target.grf_bytes());
            workgroup.local_id_axes = number(local_ids, "size").unwrap() / axis_bytes;
            let dispatch = Dispatch::workgroups(0, [GROUPS as u32, 1, 1], workgroup, &[]);
            let failure = kernel.failure(target, &dispatch, |seed| {
                let input = input(seed)[..GROUPS * SIZE].to_vec();
                let items = input.chunks(SIZE).flat_map(|group| {
                    (0..SIZE).flat_map(|id| reference(kernel.name, width as usize, group, id))
                });
                (input.clone(), items.collect())
            });
            failures.extend(failure.map(|failure| format!("SIMD{width}: {failure}")));
        }
    }
    assert!(failures.is_empty(), "on {target}:\n{}", failures.join("\n"));
}

#[test]
#[ignore = "needs ocloc"]
fn igc_workgroups_for_dg2_give_the_reference_results() {
    calibrate(Target::XeHpg);
}

#[test]
#[ignore = "needs ocloc"]
fn igc_workgroups_for_bmg_give_the_reference_results() {
    calibrate(Target::Xe2);
}

#[test]
#[ignore = "needs ocloc"]
fn igc_workgroups_for_ptl_give_the_reference_results() {
    calibrate(Target::Xe3);
}
