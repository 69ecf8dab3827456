//! Ray queries.

use xelift::{Compiler, Target};

use super::harness::{
    INDEX_AND_SKY, INDEX_AND_SKY_RECORDS, TRACE_ONCE, callee, pipeline, raygen, run,
};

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

/// A raygen shader in which v0 is the column, v1 the result, and v2 and v3 are queries.
fn with_queries(body: &str) -> String {
    raygen(&format!("v2 = stack_addr.i64 ss1\n v3 = stack_addr.i64 ss2\n {body}"))
}

fn run_raygen(body: &str) -> [u32; 5] {
    run(&[&with_queries(body), STEPS, INDEX_AND_SKY], INDEX_AND_SKY_RECORDS)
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

/// Generates each distance at the one candidate of column 3, whose ray runs from 0.5 to 20.
fn generated(distances: &[&str]) -> u32 {
    let each = distances.iter().map(|t| format!("call %xe_query_generate(v2, #{t})\n"));
    let body = format!(
        "call %query(#3, v2)
         v4 = call %xe_query_proceed(v2)
         {}
         call %finish(v2)
         call %describe(v2, v1)",
        each.collect::<String>()
    );
    run_raygen(&body)[0]
}

#[test]
fn a_generated_hit_outside_the_interval_changes_nothing() {
    assert_eq!(generated(&["3.0", "5.0"]), 233);
    assert_eq!(generated(&["5.0", "3.0", "4.0", "0.25"]), 233);
    assert_eq!(generated(&["21.0", "0.25"]), 0);
    assert_eq!(generated(&["20.0"]), 2 * 100 + 20 * 10 + 3);
}

/// Goes twice round a loop that runs `first`, a trace, and `second`. v11 is 1 and then 0.
fn twice_round_a_trace(first: &str, second: &str) -> String {
    format!(
        "   jump block10(#1)
        block10(v11: i32):
            {first}
            call %trace(#0, v1)
            {second}
            brif v11, block10(#0), block11
        block11:"
    )
}

const GUARDED: &str = "
    ; Starts the query v1 down the column v0 and finishes it, each only if that is not column 1.
    function %guarded(i32, i64, i64) {
    block0(v0: i32, v1: i64, v2: i64):
        v3 = icmp ne v0, #1
        brif v3, block1, block2
    block1:
        call %query(v0, v1)
        jump block2
    block2:
        brif v3, block3, block4
    block3:
        call %finish(v1)
        call %describe(v1, v2)
        jump block4
    block4:
        return
    }

    ; The same as naga has it: flags say whether the query has started (1) and ended (4).
    function %tracked(i32, i64, i64) {
    block0(v0: i32, v1: i64, v2: i64):
        v3 = icmp ne v0, #1
        brif v3, block1, block2(#0)
    block1:
        call %query(v0, v1)
        jump block2(#1)
    block2(v4: i32):
        v5 = band v4, #5
        v6 = icmp eq v5, #1
        v7 = iconst.i8 0
        brif v6, block3, block4(v7, v4)
    block3:
        v8 = call %xe_query_proceed(v1)
        v9 = select v8, #2, #6
        v10 = bor v4, v9
        jump block4(v8, v10)
    block4(v11: i8, v12: i32):
        brif v11, block5, block6
    block5:
        call %accept(v1)
        jump block2(v12)
    block6:
        brif v12, block7, block8
    block7:
        call %describe(v1, v2)
        jump block8
    block8:
        return
    }

    function %plain(i32, i64, i64) {
    block0(v0: i32, v1: i64, v2: i64):
        v3 = icmp ne v0, #1
        brif v3, block1, block2
    block1:
        call %query(v0, v1)
        call %finish(v1)
        call %describe(v1, v2)
        jump block2
    block2:
        return
    }
";

#[test]
fn a_guarded_query_sends_no_more_messages_than_a_plain_one() {
    let (first, second) = ("call %QUERY(v0, v2, v1)\n", "call %QUERY(v0, v3, v1)\n");
    for (body, results) in [
        (first.to_owned(), [0, 0, 132, 273, 274]),
        (format!("{first}{second}"), [0, 0, 132_132, 273_273, 274_274]),
        (twice_round_a_trace(first, ""), [909, 99, 13_291_329, 27_392_739, 27_492_749]),
    ] {
        let sends = ["plain", "guarded", "tracked"].map(|form| {
            let main = with_queries(&body.replace("QUERY", form));
            let shaders = [&main, GUARDED, STEPS, INDEX_AND_SKY];
            assert_eq!(run(&shaders, INDEX_AND_SKY_RECORDS), results, "{form}: {body}");
            let compile = |target| Compiler::new(target).compile(&pipeline(&shaders)).unwrap();
            Target::ALL.map(|target| compile(target).counts().sends)
        });
        for target in 0..Target::ALL.len() {
            assert!(sends.iter().all(|it| it[target] <= sends[0][target]), "{sends:?}: {body}");
        }
    }
}

#[test]
fn a_guarded_query_still_outlives_a_trace() {
    // It starts in the first turn and ends in the second, on opposite sides of one condition.
    let steps = "brif v11, block1, block2
             block1:
                 call %query(v0, v2)
                 jump block2
             block2:
                 brif v11, block4, block3
             block3:
                 call %finish(v2)
                 call %describe(v2, v1)
                 jump block4
             block4:";
    let other = "call %query(#1, v3)\n call %finish(v3)";
    let results = run_raygen(&twice_round_a_trace(steps, other));
    assert_eq!(results, [909, 91_219, 91_329, 92_739, 92_749]);
}

/// A query that is chosen at run time always copies its whole stack, so it is the reference.
#[test]
fn randomly_guarded_operations_give_what_queries_chosen_at_run_time_give() {
    for seed in 0..12 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut steps = "v12 = bxor v11, #1\n v13 = band v0, #1\n".to_owned();
        for block in (20..).step_by(2).take(rng.usize(3..8)) {
            let (query, column) = (rng.choice(["v4", "v4", "v5"]).unwrap(), rng.u32(1..5));
            let operation = match rng.u32(..8) {
                0 | 1 => format!("call %query(#{column}, {query})"),
                2 => format!("v{block} = call %xe_query_proceed({query})"),
                3 | 4 => format!("call %finish({query})\n call %describe({query}, v1)"),
                5 => format!("call %xe_query_terminate({query})"),
                6 => format!("call %describe({query}, v1)"),
                _ => format!("call %trace(#{column}, v1)"),
            };
            let (guard, next) = (rng.choice(["v11", "v12", "v13"]).unwrap(), block + 1);
            steps += &format!(
                "brif {guard}, block{block}, block{next}
                 block{block}:\n{operation}\n jump block{next}\n block{next}:\n"
            );
        }
        let turns = format!(
            "call %query(v0, v5)\n call %finish(v5)\n call %query(v0, v4)\n jump block10(#1)
             block10(v11: i32):\n{steps} brif v11, block10(#0), block11\n block11:"
        );
        let known = "v4 = stack_addr.i64 ss1\n v5 = stack_addr.i64 ss2\n";
        let chosen = "v4 = select v0, v2, v3\n v5 = select v0, v3, v2\n";
        let [results, reference] = [known, chosen].map(|it| run_raygen(&format!("{it}{turns}")));
        assert_eq!(results, reference, "{turns}");
    }
}
