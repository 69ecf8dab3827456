//! Pipeline flags, which skip one kind of geometry.

use super::harness::{callee, raygen, run, shader};

/// Traces with a ray flag, and has each shader append the flags that it sees and then a digit of its
/// own: 1 for the closest hit, and 9 for a miss.
fn outcomes(keys: &str, ray_flags: u32) -> [u32; 5] {
    let append = |digit| {
        format!(
            "v1 = call %xe_ray_flags()\n call %append(v0, v1, #1000)\n call %append(v0, #{digit}, #10)"
        )
    };
    let shaders = [
        &*raygen(&format!("call %trace_with(v0, #{ray_flags}, #0, #0, v1)")),
        &callee("hit", "closest_hit", &append(1)),
        &callee("sky", "miss", &append(9)),
        &shader("report", "intersection", "v0 = call %xe_report_intersection(#4.0, #0)"),
    ];
    let boxes = "{ closest_hit = @hit, intersection = @report }";
    let records = format!(
        "{keys}\n miss = {{ shader = @sky }}\n hit = [{{ closest_hit = @hit }}, {boxes}, {boxes}]\n"
    );
    run(&shaders, &records)
}

#[test]
fn traces_skip_a_kind_of_geometry_and_shaders_see_only_their_own_flags() {
    assert_eq!(outcomes("", 1), [19, 11, 11, 11, 11]);
    assert_eq!(outcomes("skip_triangles = true", 1), [19, 19, 19, 11, 11]);
    assert_eq!(outcomes("skip_aabbs = true", 1), [19, 11, 11, 19, 19]);
    // The trace itself skips triangles too.
    assert_eq!(outcomes("skip_triangles = true", 256), [2569, 2569, 2569, 2561, 2561]);
}

#[test]
fn a_ray_query_is_not_affected() {
    let body = "v2 = stack_addr.i64 ss1
        call %query(v0, v2)
        v3 = call %xe_query_proceed(v2)
        v4 = call %xe_query_type(v2, #1)
        store v4, v1";
    assert_eq!(run(&[&raygen(body)], "skip_triangles = true\n")[1], 1);
}
