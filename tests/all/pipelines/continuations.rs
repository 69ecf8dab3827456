//! What survives a trace or a call, in any control flow.

use std::fmt::Write;

use xelift::cranelift_codegen::dominator_tree::DominatorTree;
use xelift::cranelift_codegen::flowgraph::ControlFlowGraph;
use xelift::cranelift_codegen::ir::Opcode;
use xelift::cranelift_codegen::loop_analysis::LoopAnalysis;
use xelift::{Compiler, Launch, MemoryRegion, Shader, Target, Topology};

use super::harness::{
    INDEX_AND_SKY, INDEX_AND_SKY_RECORDS, TRACE_ONCE, callee, kernels, pipeline, raygen, run,
};

fn run_raygen(body: &str) -> [u32; 5] {
    run(&[&raygen(body), INDEX_AND_SKY], INDEX_AND_SKY_RECORDS)
}

/// For each load or store of the software stack of this type, whether it lies in a loop.
fn frame_accesses(kernels: &[Shader], opcode: Opcode, ty: &str) -> Vec<bool> {
    let mut found = Vec::new();
    for function in kernels.iter().map(|kernel| &kernel.function) {
        let graph = ControlFlowGraph::with_function(function);
        let mut loops = LoopAnalysis::new();
        loops.compute(function, &graph, &DominatorTree::with_function(function, &graph));
        let dfg = &function.dfg;
        for block in function.layout.blocks() {
            for inst in function.layout.block_insts(block) {
                let flags = dfg.insts[inst].memflags_data(dfg);
                if dfg.insts[inst].opcode() == opcode
                    && MemoryRegion::declared_by(dfg, flags.unwrap()) == Some(MemoryRegion::SwStack)
                    && dfg.ctrl_typevar(inst).to_string() == ty
                {
                    found.push(loops.innermost_loop(block).is_some());
                }
            }
        }
    }
    found
}

#[test]
fn a_value_that_crosses_two_traces_is_saved_once() {
    let body = "v3 = imul v0, v0
                v4 = fcvt_from_uint.f32 v3
                v5 = sqrt v4
                call %trace(#1, v1)
                v6 = fcvt_to_uint_sat.i32 v5
                call %trace(v6, v1)
                v7 = fadd v5, v5
                v8 = fcvt_to_uint_sat.i32 v7
                call %append(v1, v8, #10)";
    assert_eq!(run_raygen(body), [1190, 11112, 11224, 1196, 1198]);
    let kernels = kernels(&[&raygen(body), INDEX_AND_SKY]);
    assert_eq!(frame_accesses(&kernels, Opcode::Store, "f32").len(), 1);
}

#[test]
fn a_saved_value_is_loaded_once_outside_the_loop_that_uses_it() {
    let body = "v3 = fcvt_from_uint.f32 v0
                v4 = fdiv v3, #0.5
                call %trace(v0, v1)
                v5 = load.i32 v1
                jump block1(v5, #0.0)
            block1(v6: i32, v7: f32):
                v8 = fadd v7, v4
                v9 = isub v6, #1
                brif v9, block1(v9, v8), block2
            block2:
                v10 = fcvt_to_uint_sat.i32 v8
                store v10, v1";
    assert_eq!(run_raygen(body), [0, 11 * 2, 22 * 4, 9 * 6, 9 * 8]);
    let kernels = kernels(&[&raygen(body), INDEX_AND_SKY]);
    assert_eq!(frame_accesses(&kernels, Opcode::Load, "f32"), [false]);
}

#[test]
fn a_trace_can_leave_a_loop() {
    let body = "jump block1(#0)
            block1(v3: i32):
                v4 = icmp eq v3, v0
                brif v4, block2, block3
            block2:
                call %trace(v3, v1)
                jump block4
            block3:
                call %append(v1, #7, #10)
                v5 = iadd v3, #1
                v6 = icmp ult v5, #4
                brif v6, block1(v5), block4
            block4:
                call %append(v1, v3, #10)";
    assert_eq!(run_raygen(body), [90, 7111, 77222, 77793, 77773]);
}

#[test]
fn one_arm_traces_and_another_returns_early() {
    let body = "call %output(#1234)
                br_table v0, block3, [block2, block1, block1]
            block1:
                call %trace(v0, v1)
                jump block3
            block2:
                return
            block3:
                call %append(v1, v0, #10)";
    assert_eq!(run_raygen(body), [1234, 111, 222, 3, 4]);
}

#[test]
fn an_irreducible_loop_can_trace() {
    let body = "v3 = band v0, #1
                brif v3, block1(#0), block2(#0)
            block1(v4: i32):
                call %trace(v4, v1)
                jump block2(v4)
            block2(v5: i32):
                v6 = iadd v5, #1
                v7 = icmp ule v6, v0
                brif v7, block1(v6), block3
            block3:";
    assert_eq!(run_raygen(body), [0, 911, 1122, 911_229, 112_299]);
}

#[test]
fn a_pointer_to_a_local_stays_good() {
    let body = "v3 = stack_addr.i64 ss2
                v4 = imul v0, #4
                v5 = uextend.i64 v4
                v6 = iadd v3, v5
                store #0, v3+8
                store v0, v6
                call %trace(v0, v1)
                v7 = load.i32 v1
                call %append(v6, v7, #100)
                v8 = load.i32 v3+8
                call %append(v6, v8, #1000)
                v9 = load.i32 v6
                store v9, v1";
    assert_eq!(run_raygen(body), [9_000, 111_000, 222_222, 309_000, 409_000]);
}

/// As [`run_raygen`], with a second payload v2, whose last three digits end the result.
fn run_with_two_payloads(body: &str) -> [u32; 5] {
    run_raygen(&format!(
        "v2 = stack_addr.i64 ss1
         store #0, v2
         {body}
         v10 = load.i32 v2
         call %append(v1, v10, #1000)"
    ))
}

#[test]
fn two_traces_with_different_payloads_resume_at_one_point() {
    let apart = "store #5, v1
                store #6, v2
                v3 = band v0, #1
                brif v3, block1, block2
            block1:
                call %trace(v0, v1)
                jump block3
            block2:
                call %trace(v0, v2)
                jump block3
            block3:";
    let merged = "store #5, v1
                store #6, v2
                v3 = band v0, #1
                v4 = select v3, v1, v2
                call %trace(v0, v4)";
    for body in [apart, merged] {
        let found = run_with_two_payloads(body);
        assert_eq!(found, [5_069, 511_006, 5_622, 59_006, 5_069]);
    }
}

#[test]
fn values_of_every_width_survive() {
    let body = "v3 = sdiv v0, #-1
                v4 = ireduce.i8 v3
                v5 = sdiv v4, v4
                v6 = sextend.i64 v3
                v7 = rotl v6, #36
                v8 = splat.i32x4 v3
                v9 = iabs v8
                call %trace(v0, v1)
                v12 = ushr v7, #60
                v13 = ireduce.i32 v12
                call %append(v2, v13, #100)
                v14 = extractlane v9, 3
                call %append(v2, v14, #10)
                v15 = uextend.i32 v5
                v16 = select v0, v15, #1
                call %append(v1, v16, #10)";
    let found = run_with_two_payloads(body);
    assert_eq!(found, [91_000, 111_151, 221_152, 91_153, 91_154]);
}

#[test]
fn many_sites_return_by_spawning() {
    let mut body = String::new();
    for site in 0..20 {
        let [sum, column] = [0, 1].map(|value| 100 + 2 * site + value);
        writeln!(body, "v{sum} = iadd v0, #{site}\n v{column} = urem v{sum}, #3").unwrap();
        writeln!(body, "call %trace(v{column}, v1)").unwrap();
    }
    let expected = [0, 1, 2, 3, 4].map(|column| {
        let steps = (0..20).map(|site| [(10, 9), (100, 11), (100, 22)][(column + site) % 3]);
        steps.fold(0_u32, |sum, (scale, digits)| sum.wrapping_mul(scale).wrapping_add(digits))
    });
    assert_eq!(run_raygen(&body), expected);
}

#[test]
fn values_that_are_never_alive_together_share_their_place() {
    let stack_bytes = |traces: usize| {
        let mut body = "v100 = iadd v0, v0\n".to_owned();
        for value in (100..).step_by(3).take(traces) {
            let [quotient, payload, next] = [1, 2, 3].map(|offset| value + offset);
            writeln!(body, "v{quotient} = udiv v{value}, v0\n call %trace(v0, v1)").unwrap();
            writeln!(body, "v{payload} = load.i32 v1\n v{next} = iadd v{quotient}, v{payload}")
                .unwrap();
            writeln!(body, "store v{next}, v1").unwrap();
        }
        let pipeline = pipeline(&[&raygen(&body), INDEX_AND_SKY]);
        let descriptors = [((0, 0), vec![]), ((0, 1), vec![])].into();
        let launch = Launch { descriptors, ..Launch::default() };
        let compiled = Compiler::new(Target::Xe2).compile(&pipeline).unwrap();
        compiled.memory(Topology::new(1), &launch).unwrap().stacks.size
    };
    assert_eq!(stack_bytes(40), stack_bytes(2));
}

#[test]
fn a_value_that_a_loop_reloads_keeps_its_place_until_the_loop_ends() {
    // v3 is reloaded for the last time in the block that then saves v5, but the loop comes back.
    let body = "v3 = urem v0, #3
                jump block1
            block1:
                call %trace(#0, v1)
                call %append(v1, v3, #10)
                v4 = load.i32 v1
                call %output(v4)
                v5 = udiv v4, #1000
                call %trace(#0, v1)
                brif v5, block2, block1
            block2:
                return
            block3:";
    assert_eq!(run_raygen(body), [90990, 91991, 92992, 90990, 91991]);
}

#[test]
fn one_value_crosses_a_call_whose_callee_has_a_frame() {
    let body = "v3 = imul v0, #3
                store v0, v1
                call %xe_execute_callable(#0, v1)
                call %append(v1, v3, #100)";
    // Counts down by calling itself, and appends each count on the way back.
    let count = "v1 = load.i32 v0
                brif v1, block1, block2
            block1:
                v2 = stack_addr.i64 ss0
                v3 = isub v1, #1
                store v3, v2
                call %xe_execute_callable(#0, v2)
                call %append(v2, v1, #10)
                v4 = load.i32 v2
                store v4, v0
                return
            block2:";
    let callable = &callee("count", "callable", count);
    let found = run(&[&raygen(body), callable], "callable = { shader = @count }");
    assert_eq!(found, [0, 103, 1206, 12309, 123_412]);
}

#[test]
fn builtins_and_record_data_are_the_outer_rays_after_a_nested_trace() {
    let outer = "; local_bytes: 4
                v1 = call %xe_launch_id(#0)
                v2 = isub #3, v1
                call %trace_with(v2, #0, #3, #0, v0)
                v3 = call %xe_instance_custom_index()
                call %append(v0, v3, #100)
                v4 = call %xe_ray_t_max()
                v5 = call %xe_world_ray_origin(#0)
                v6 = fmul v4, v5
                v7 = fcvt_to_uint_sat.i32 v6
                call %append(v0, v7, #10)
                v8 = call %xe_local_ptr()
                v9 = load.i32 notrap aligned readonly v8
                call %append(v0, v9, #10)";
    let shaders = &callee("outer", "closest_hit", outer);
    let records = "
        max_recursion_depth = 2
        miss = { shader = @sky }
        hit = [{ closest_hit = @outer, data.u32 = 7 }, {}, {}, { closest_hit = @index, data.u32 = 8 }]";
    let found = run(&[TRACE_ONCE, INDEX_AND_SKY, shaders], records);
    assert_eq!(found, [9, 221_127, 112_267, 9, 9]);
}

#[test]
fn recursion_reaches_the_stated_depth() {
    // Each level adds its own number after the levels below it have.
    let deeper = "v1 = load.i32 v0
                v2 = iadd v1, #1
                store v2, v0
                v3 = icmp ult v2, #31
                brif v3, block1, block2
            block1:
                call %trace(#0, v0)
                jump block2
            block2:
                call %append(v0, v2, #3)";
    let shaders = &callee("deeper", "miss", deeper);
    let records = "max_recursion_depth = 31\n miss = { shader = @deeper }\n hit = [{}, {}, {}]";
    let sum = (1..=31).rev().fold(31_u32, |sum, level| sum.wrapping_mul(3).wrapping_add(level));
    assert_eq!(run(&[TRACE_ONCE, shaders], records), [sum, 0, 0, sum, sum]);
}

#[test]
fn a_long_chain_that_crosses_a_trace_is_neither_searched_nor_copied() {
    const LENGTH: usize = 40_000;
    // The harness numbers its own values from above the number of lines.
    let mut body = "v3 = iconst.i32 3\n v4 = iadd v0, v3\n".to_owned();
    for link in 4..4 + LENGTH {
        let (operation, operand) = if link % 2 == 0 { ("imul", "v3") } else { ("bxor", "v0") };
        writeln!(body, "v{} = {operation} v{link}, {operand}", link + 1).unwrap();
    }
    write!(body, "call %trace(v0, v1)\n store v{}, v1", 4 + LENGTH).unwrap();

    let expected = [0, 1, 2, 3, 4_u32]
        .map(|column| (0..LENGTH / 2).fold(column + 3, |value, _| value.wrapping_mul(3) ^ column));
    assert_eq!(run_raygen(&body), expected);
    let kernels = kernels(&[&raygen(&body), INDEX_AND_SKY]);
    let instructions: usize = kernels.iter().map(|kernel| kernel.function.dfg.num_insts()).sum();
    assert!(instructions < 2 * LENGTH, "{instructions}");
}
