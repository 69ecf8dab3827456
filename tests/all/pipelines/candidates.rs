//! Any-hit and intersection shaders.

use std::fmt::Write;

use super::harness::{INDEX_AND_SKY, TRACE_ONCE, callee, kernels, raygen, run, shader};

/// Appends the hit's t, kind and attributes 0 and 5, a digit each.
const DESCRIBE: &str = "
    function %describe() {
        ; stage: closest_hit
    block0:
        v0 = call %xe_incoming_payload_ptr()
        v1 = call %xe_ray_t_max()
        v2 = fcvt_to_uint_sat.i32 v1
        call %append(v0, v2, #10)
        v3 = call %xe_hit_kind()
        call %append(v0, v3, #10)
        v4 = call %xe_hit_attribute_ptr()
        v5 = load.i32 v4
        call %append(v0, v5, #10)
        v6 = load.i32 v4+20
        call %append(v0, v6, #10)
        return
    }

    ; Reports t, with the kind and both attributes equal to v1.
    function %report(f32, i32) -> i8 {
    block0(v0: f32, v1: i32):
        v2 = call %xe_hit_attribute_ptr()
        store v1, v2
        store v1, v2+20
        v3 = call %xe_report_intersection(v0, v1)
        return v3
    }

    ; Appends the kind that it sees, and ignores odd ones.
    function %only_even() {
        ; stage: any_hit
    block0:
        v0 = call %xe_incoming_payload_ptr()
        v1 = call %xe_hit_kind()
        call %append(v0, v1, #10)
        v2 = band v1, #1
        brif v2, block1, block2
    block1:
        call %xe_ignore_intersection()
        return
    block2:
        return
    }
";

/// As `%only_even`, but the kind goes through an array of 4 KiB, so all reports share one copy.
fn only_even_with_array() -> String {
    let body = "v1 = call %xe_hit_kind()
                v2 = imul v1, #400
                v3 = uextend.i64 v2
                v4 = stack_addr.i64 ss3
                v5 = iadd v4, v3
                store #0, v4
                store v1, v5
                v6 = load.i32 v4
                v7 = load.i32 v5
                v8 = iadd v6, v7
                call %append(v0, v8, #10)
                v9 = band v8, #1
                brif v9, block1, block2
            block1:
                call %xe_ignore_intersection()
                return
            block2:";
    callee("with_array", "any_hit", body)
}

/// Column 3 has the any-hit shader, and column 4 shares its intersection shader but has none. The
/// results must be the same whether the any-hit shader is copied or shared.
fn run_reports(body: &str) -> [u32; 2] {
    let shaders = shader("shape", "intersection", body) + &only_even_with_array();
    let [copied, shared] = ["only_even", "with_array"].map(|any_hit| {
        let records = format!(
            "miss = {{ shader = @sky }}
            hit = [
              {{}},
              {{ intersection = @shape, any_hit = @{any_hit}, closest_hit = @describe }},
              {{ intersection = @shape, closest_hit = @describe }},
            ]"
        );
        let [.., judged, unjudged] =
            run(&[TRACE_ONCE, INDEX_AND_SKY, DESCRIBE, &shaders], &records);
        [judged, unjudged]
    });
    assert_eq!(copied, shared);
    shared
}

#[test]
fn values_and_queries_live_on_across_reports_in_a_loop() {
    // Each turn reports kind 1 and then an even kind, 2 and later 4, a step nearer. The query's hit
    // at t = 2 gives the last report.
    let body = "v0 = call %report(#9.0, #1)
                v1 = stack_addr.i64 ss0
                call %query(#1, v1)
                v2 = call %xe_ray_t_min()
                jump block1(#2, #8.5)
            block1(v3: i32, v4: f32):
                v5 = fsub v4, v2
                v6 = call %report(v5, #1)
                v7 = iadd v3, #2
                v8 = fsub v5, v2
                v9 = call %report(v8, v3)
                v10 = icmp ult v7, #6
                brif v10, block1(v7, v8), block2
            block2:
                v11 = call %xe_query_proceed(v1)
                v12 = call %xe_query_t(v1, #1)
                v13 = call %report(v12, v7)";
    assert_eq!(run_reports(body), [1_121_462_666, 2666]);
}

#[test]
fn many_reports_share_the_code_and_the_slots_of_a_large_any_hit_shader() {
    let mut long = "v1 = load.i32 v0\n".to_owned();
    (1..300).for_each(|n| writeln!(long, "v{} = imul v{n}, v{n}", n + 1).unwrap());
    for any_hit in [only_even_with_array(), callee("long", "any_hit", &(long + "store v300, v0"))] {
        let [one, forty] = [1, 40].map(|count| {
            let report = |n| format!("v{n} = call %xe_report_intersection(#{n}.0, v0)\n");
            let reports = String::from_iter((1..=count).map(report));
            let shape =
                shader("shape", "intersection", &format!("v0 = call %xe_instance_id()\n{reports}"));
            let kernels = kernels(&[TRACE_ONCE, &shape, &any_hit]);
            let functions = || kernels.iter().map(|kernel| &kernel.function);
            let slots = functions().flat_map(|function| function.sized_stack_slots.values());
            let products = functions().map(|function| function.to_string().matches("imul").count());
            (slots.map(|slot| slot.size).sum::<u32>(), products.sum::<usize>())
        });
        assert!(one.0 == 4096 || one.1 >= 299, "{one:?}");
        assert_eq!(forty, one);
    }
}

#[test]
fn of_two_reports_the_first_is_ignored_only_in_the_group_with_the_any_hit_shader() {
    let body = "v0 = call %report(#4.0, #1)
                v1 = call %report(#6.0, #2)";
    assert_eq!(run_reports(body), [126_222, 4111]);
}

#[test]
fn t_max_is_that_of_the_nearer_report() {
    // The last report lies 1 before whatever t_max is by then.
    let body = "v0 = call %report(#5.0, #2)
                v1 = call %report(#9.0, #4)
                v2 = call %xe_ray_t_max()
                v3 = fsub v2, #1.0
                v4 = call %report(v3, #6)";
    assert_eq!(run_reports(body), [264_666, 4666]);
}

#[test]
fn a_rejected_report_leaves_the_accepted_attributes_alone() {
    // Too far, ignored, too near, and not a number.
    let body = "v0 = call %report(#5.0, #2)
                v1 = call %report(#7.0, #4)
                v2 = call %report(#3.0, #3)
                v3 = call %report(#0.25, #6)
                v4 = f32const +NaN
                v5 = call %report(v4, #8)";
    assert_eq!(run_reports(body), [235_222, 3333]);
}

#[test]
fn a_branch_sees_the_result_of_a_report() {
    let body = "v0 = call %report(#7.0, #1)
                brif v0, block1, block2
            block1:
                v1 = call %report(#2.0, #4)
                return
            block2:
                v2 = call %report(#8.0, #6)";
    assert_eq!(run_reports(body), [168_666, 2444]);
}

#[test]
fn with_nothing_accepted_the_ray_misses() {
    assert_eq!(run_reports("v0 = call %report(#21.0, #2)"), [9, 9]);
}

/// Column x traces down column v0 with the flags v1, and tells the any-hit shader x.
fn choose_exit(column: u32, flags: u32, closest_hit: &str) -> [u32; 5] {
    let exits = "v1 = load.i32 v0
                 br_table v1, block4, [block1, block2, block3]
             block1:
                 call %append(v0, #1, #10)
                 call %xe_ignore_intersection()
                 call %append(v0, #7, #10)
                 return
             block2:
                 call %append(v0, #2, #10)
                 call %xe_terminate_ray()
                 jump block1
             block3:
                 call %append(v0, #3, #10)
                 return
             block4:";
    let twice = "v0 = call %xe_report_intersection(#5.0, #0)
                 v1 = call %xe_report_intersection(#4.0, #0)";
    let shaders =
        raygen(&format!("store v0, v1\n call %trace_with(#{column}, #{flags}, #0, #0, v1)"))
            + &callee("exits", "any_hit", exits)
            + &shader("twice", "intersection", twice);
    let records = format!(
        "miss = {{ shader = @sky }}
         hit = [{{ any_hit = @exits {closest_hit} }}, {{ intersection = @twice, any_hit = @exits {closest_hit} }}]"
    );
    run(&[&shaders, INDEX_AND_SKY], &records)
}

const INDEX: &str = ", closest_hit = @index";

#[test]
fn an_any_hit_shader_leaves_by_each_of_its_exits() {
    assert_eq!(choose_exit(2, 0, INDEX), [19, 1222, 2322, 322, 422]);
    // Ignoring makes the payload 1, so the second report terminates.
    assert_eq!(choose_exit(3, 0, INDEX), [1233, 1233, 2333, 333, 433]);
}

#[test]
fn termination_honours_the_flags_and_a_null_closest_hit_shader() {
    let (first_hit, skip) = (4, 8);
    assert_eq!(choose_exit(2, first_hit, INDEX), [19, 1222, 2322, 322, 422]);
    assert_eq!(choose_exit(2, first_hit | skip, INDEX), [19, 12, 23, 3, 4]);
    assert_eq!(choose_exit(3, first_hit, ""), [12, 12, 23, 3, 4]);
}

#[test]
fn one_closest_hit_shader_serves_triangles_and_aabbs() {
    let kind = "v1 = call %xe_hit_kind()
                v2 = call %xe_primitive_id()
                v3 = iadd v1, v2
                store v3, v0";
    let shape = "v0 = call %xe_instance_id()
                 v1 = call %xe_report_intersection(#5.0, v0)";
    let shaders = callee("kind", "closest_hit", kind) + &shader("shape", "intersection", shape);
    let records = "
        miss = {}
        hit = [
          { closest_hit = @kind },
          { closest_hit = @kind, intersection = @shape },
          { closest_hit = @kind, intersection = @shape },
        ]";
    assert_eq!(run(&[TRACE_ONCE, &shaders], records), [0, 0xFE, 0xFE, 3, 4]);
}
