//! Ray queries.

use super::harness::{INDEX_AND_SKY, INDEX_AND_SKY_RECORDS, TRACE_ONCE, callee, raygen, run};

const STEPS: &str = "
    ; Accepts the candidate that the query has stopped at, at t = 7 if it is an AABB.
    function %accept(i64) {
    block0(v0: i64):
        v1 = call %xe_query_type(v0, #0)
        brif v1, block1, block2
    block1:
        call %xe_query_generate(v0, #7.0)
        return
    block2:
        call %xe_query_confirm(v0)
        return
    }

    function %finish(i64) {
    block0(v0: i64):
        jump block1
    block1:
        v1 = call %xe_query_proceed(v0)
        brif v1, block2, block3
    block2:
        call %accept(v0)
        jump block1
    block3:
        return
    }

    ; Appends the committed hit's type and t, and the last digit of its custom index.
    function %describe(i64, i64) {
    block0(v0: i64, v1: i64):
        v2 = call %xe_query_type(v0, #1)
        call %append(v1, v2, #10)
        brif v2, block1, block2
    block1:
        v3 = call %xe_query_t(v0, #1)
        v4 = fcvt_to_uint_sat.i32 v3
        call %append(v1, v4, #10)
        v5 = call %xe_query_instance_custom_index(v0, #1)
        v6 = urem v5, #10
        call %append(v1, v6, #10)
        return
    block2:
        return
    }
";

/// Runs a raygen shader in which v0 is the column, v1 the result, and v2 and v3 are queries.
fn run_raygen(body: &str) -> [u32; 5] {
    let raygen = raygen(&format!("v2 = stack_addr.i64 ss1\n v3 = stack_addr.i64 ss2\n {body}"));
    run(&[&raygen, STEPS, INDEX_AND_SKY], INDEX_AND_SKY_RECORDS)
}

#[test]
fn a_query_commits_triangles_and_aabbs() {
    let body = "call %query(v0, v2)
                call %finish(v2)
                call %describe(v2, v1)";
    assert_eq!(run_raygen(body), [0, 121, 132, 273, 274]);
}

#[test]
fn a_terminated_query_proceeds_no_further() {
    let body = "call %query(v0, v2)
                call %xe_query_terminate(v2)
                call %finish(v2)
                call %describe(v2, v1)";
    assert_eq!(run_raygen(body), [0; 5]);
}

/// Stops v2 at its first candidate, runs `between`, and then finishes it.
fn interrupted(between: &str) -> [u32; 5] {
    run_raygen(&format!(
        "call %query(v0, v2)
            v10 = call %xe_query_proceed(v2)
            {between}
            brif v10, block1, block2
        block1:
            call %accept(v2)
            jump block2
        block2:
            call %finish(v2)
            call %describe(v2, v1)"
    ))
}

#[test]
fn two_traversals_interleave() {
    let between = "v4 = isub #4, v0
                   call %query(v4, v3)
                   call %finish(v3)
                   call %describe(v3, v1)";
    assert_eq!(interrupted(between), [2740, 273_121, 132_132, 121_273, 274]);
}

#[test]
fn a_traversal_goes_on_after_a_trace() {
    assert_eq!(interrupted("call %trace(#1, v1)"), [110, 11_121, 11_132, 11_273, 11_274]);
}

#[test]
fn each_lane_chooses_its_query() {
    let body = "call %query(#1, v2)
                call %query(#3, v3)
                v4 = band v0, #1
                v5 = select v4, v3, v2
                call %finish(v5)
                call %describe(v2, v1)
                call %describe(v3, v1)";
    assert_eq!(run_raygen(body), [1210, 273, 1210, 273, 1210]);
}

#[test]
fn an_any_hit_shader_can_query() {
    let body = "v1 = stack_addr.i64 ss0
                call %query(#4, v1)
                call %finish(v1)
                call %describe(v1, v0)";
    let shaders = [TRACE_ONCE, STEPS, INDEX_AND_SKY, &callee("peek", "any_hit", body)];
    let records = "miss = {}\n hit = [{ any_hit = @peek, closest_hit = @index }, {}, {}]";
    assert_eq!(run(&shaders, records), [0, 11, 27422, 0, 0]);
}

#[test]
fn a_query_gives_the_vertices_and_the_ray_in_object_space() {
    let body = "call %query(#2, v2)
                call %finish(v2)
                v4 = call %xe_query_triangle_vertex(v2, #1, #1, #0)
                v5 = call %xe_query_triangle_vertex(v2, #1, #2, #0)
                v6 = call %xe_query_object_ray_origin(v2, #1, #2)
                v7 = call %xe_query_barycentric(v2, #1, #0)
                v8 = fma v4, #10.0, v5
                v9 = fma v8, #10.0, v6
                v10 = fadd v9, v7
                v11 = fmul v10, #100.0
                v12 = nearest v11
                v13 = fcvt_to_uint_sat.i32 v12
                store v13, v1";
    assert_eq!(run_raygen(body), [10325; 5]);
}
