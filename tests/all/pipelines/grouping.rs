//! Shaders that are each within the limits, but would pass them together in one kernel.

use std::fmt::Write;

use super::harness::{INDEX_AND_SKY, callee, kernels, pipeline, raygen, run};
use xelift::{Compiler, Shader, Target};

/// Code that counts as `thousands` of instructions towards the limit of 300,000, and leaves the
/// payload `pointer` as it is. A square root counts as 80, and a payload is never 77.
fn ballast(pointer: &str, thousands: u32) -> String {
    // The harness numbers its own values from 1,000, and a text's numbers are limited in sum.
    let first = if thousands < 10 { 100 } else { 10_000 };
    let mut code = format!(
        "v50 = load.i32 {pointer}
         v51 = icmp eq v50, #77
         brif v51, block50, block51
     block50:
         v{first} = fcvt_from_uint.f32 v50\n"
    );
    let last = first + thousands * 1000 / 80;
    (first..last).for_each(|n| writeln!(code, "v{} = sqrt v{n}", n + 1).unwrap());
    code + &format!("store v{last}, {pointer}\n jump block51\n block51:\n")
}

/// Closest-hit shaders `%hit0` and on, each of which runs `work` and appends its number plus 100.
fn hit_shaders(count: u32, work: &str) -> String {
    let body = |n| format!("{work}\n call %append(v0, #{}, #1000)", 100 + n);
    (0..count).map(|n| callee(&format!("hit{n}"), "closest_hit", &body(n))).collect()
}

/// Tables with all of those, the last one first.
fn records(count: u32) -> String {
    let hit = (0..count).rev().map(|n| format!("{{ closest_hit = @hit{n} }}, "));
    format!("miss = {{ shader = @sky }}\n hit = [{}]", hit.collect::<String>())
}

#[test]
fn a_very_large_raygen_shader_has_hundreds_of_hit_shaders() {
    let main = raygen(&format!("call %trace(v0, v1)\n {}", ballast("v1", 280)));
    let shaders = [&main, &hit_shaders(200, &ballast("v0", 1)), INDEX_AND_SKY];
    // Each shader's code is there once: raygen is not copied for every few hit shaders.
    let roots = |kernel: &Shader| kernel.function.to_string().matches("sqrt").count();
    assert_eq!(
        kernels(&shaders).iter().map(roots).sum::<usize>(),
        280_000 / 80 + 200 * (1000 / 80)
    );
}

#[test]
fn a_stage_with_one_caller_spawns_it_if_they_cannot_share_a_kernel() {
    let calls = "call %trace(v0, v1)\n call %xe_execute_callable(#0, v1)";
    let main = raygen(&format!("{calls}\n {}", ballast("v1", 160)));
    let seven = callee("seven", "callable", &(ballast("v0", 160) + "call %append(v0, #7, #10)"));
    let records = records(3) + "\n callable = { shader = @seven }";
    let results = run(&[&main, &seven, &hit_shaders(3, ""), INDEX_AND_SKY], &records);
    assert_eq!(results, [97, 1027, 1027, 97, 97]);
}

#[test]
fn large_hit_shaders_are_spread_over_kernels() {
    let main = raygen("call %trace(v0, v1)");
    for work in [ballast("v0", 110), ballast("v0", 110) + "call %trace(#0, v0)"] {
        assert!(kernels(&[&main, &hit_shaders(3, &work), INDEX_AND_SKY]).len() > 2);
    }
}

#[test]
fn the_shaders_of_a_kernel_share_its_scratch_memory() {
    // Two arrays of each shader get a value at an index that is known only at run time.
    let work = "v1 = call %xe_instance_id()
                v2 = imul v1, #4
                v3 = uextend.i64 v2
                v4 = stack_addr.i64 ss2
                v5 = stack_addr.i64 ss3
                v6 = iadd v4, v3
                v7 = iadd v5, v3
                store #3, v4+4
                store #4, v5+4
                store #5, v6
                store #6, v7
                v8 = load.i32 v4+4
                v9 = load.i32 v5+4
                call %append(v0, v8, #10)
                call %append(v0, v9, #10)";
    let main = raygen("call %trace(v0, v1)");
    let shaders = [&main, &hit_shaders(12, work), INDEX_AND_SKY];
    assert_eq!(run(&shaders, &records(12)), [9, 56_111, 34_111, 9, 9]);
    assert_eq!(Compiler::new(Target::Xe2).compile(&pipeline(&shaders)).unwrap().kernels().len(), 2);
}
