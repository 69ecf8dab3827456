//! Shader tables, runtime values and descriptors.

use super::harness::{
    INDEX_AND_SKY, INDEX_AND_SKY_RECORDS, TRACE_ONCE, callee, raygen, run, shader,
};

/// Shaders of three stages that append the first dword of their record.
fn record_readers() -> String {
    let body = "; local_bytes: 4
                v1 = call %xe_local_ptr()
                v2 = load.i32 notrap aligned readonly v1
                call %append(v0, v2, #10)";
    ["miss", "closest_hit", "callable"].map(|stage| callee(stage, stage, body)).concat()
}

#[test]
fn an_instance_with_mask_0_hides_no_other() {
    assert_eq!(run(&[TRACE_ONCE, INDEX_AND_SKY], INDEX_AND_SKY_RECORDS), [9, 11, 22, 9, 9]);
}

#[test]
fn indices_differ_by_lane_and_null_records_run_nothing() {
    let raygen = raygen(
        "store #9, v1
         call %trace_with(#0, #0, #0, v0, v1)
         call %trace_with(#1, #0, v0, #0, v1)
         call %xe_execute_callable(v0, v1)",
    );
    let table = |name, key, shader, count, null: u32| {
        let record = |index| match index {
            _ if index == null => "{}".to_owned(),
            _ => format!("{{ {key} = @{shader}, data.u32 = {} }}", index + 1),
        };
        format!("{name} = [{}]\n", (0..count).map(record).collect::<Vec<_>>().join(", "))
    };
    let records = table("miss", "shader", "miss", 5, 1)
        + &table("hit", "closest_hit", "closest_hit", 5, 3)
        + &table("callable", "shader", "callable", 4, 4);
    assert_eq!(run(&[&raygen, &record_readers()], &records), [9111, 922, 9333, 944, 955]);
}

#[test]
fn empty_shaders_return() {
    let shaders = ["miss", "any_hit", "intersection"].map(|it| shader(it, it, "")).concat();
    let records = "
        miss = { shader = @miss }
        hit = [{ closest_hit = @index, any_hit = @any_hit }, { intersection = @intersection }, {}]";
    assert_eq!(run(&[TRACE_ONCE, INDEX_AND_SKY, &shaders], records), [0, 11, 22, 0, 0]);
}

#[test]
fn a_hit_shader_reads_only_a_high_push_constant() {
    let shader = callee("last", "closest_hit", "v1 = call %xe_runtime_value(#63)\n store v1, v0");
    let records = "
        push_constants = [{ zeros = 252 }, { u32 = 777 }]
        miss = {}
        hit = [{ closest_hit = @last }, {}, {}]";
    assert_eq!(run(&[TRACE_ONCE, &shader], records), [0, 777, 777, 0, 0]);
}

#[test]
fn raygen_reads_its_record_after_a_trace() {
    let raygen = raygen(
        "call %trace(v0, v1)
         v2 = call %xe_local_ptr()
         v3 = load.i32 notrap aligned v2
         call %append(v1, v3, #10)",
    );
    let records = format!("raygen = {{ shader = @main, data.u32 = 6 }}\n{INDEX_AND_SKY_RECORDS}");
    assert_eq!(run(&[&raygen, INDEX_AND_SKY], &records), [96, 116, 226, 96, 96]);
}

#[test]
fn a_descriptor_index_is_clamped_to_its_array() {
    let raygen = raygen("v2 = call %xe_descriptor_size(#2, #7, v0)\n store v2, v1");
    let resources = "
        set.2.7 = { storage_buffer = ['a', 'b', 'c'] }
        buffer.a.size = 4
        buffer.b.size = 8
        buffer.c.size = 12";
    assert_eq!(run(&[&raygen], resources), [4, 8, 12, 12, 12]);
}

#[test]
fn a_large_payload_is_indexed_in_place() {
    let raygen = raygen(
        "v2 = stack_addr.i64 ss3
         store #1, v2+1100
         store #2, v2+2200
         call %trace(v0, v2)
         v3 = load.i32 v2+1100
         call %append(v1, v3, #10)
         v4 = load.i32 v2+2200
         call %append(v1, v4, #10)",
    );
    let mark = "v1 = call %xe_instance_custom_index()
                v2 = imul v1, #100
                v3 = uextend.i64 v2
                v4 = iadd v0, v3
                store #7, v4";
    let records = "miss = {}\n hit = [{ closest_hit = @mark }, {}, {}]";
    assert_eq!(
        run(&[&raygen, &callee("mark", "closest_hit", mark)], records),
        [12, 72, 17, 12, 12]
    );
}

#[test]
fn a_callable_sees_an_image_store_without_a_barrier() {
    let image = "v5 = call %xe_descriptor_image(#1, #0, #0)
                 v6 = call %xe_launch_id(#0)
                 v7 = call %xe_launch_id(#1)";
    let store = "call %xe_image_store(v5, #2, v6, v7, #0, v0, v0, v0, v0)";
    let load = "v1, v2, v3, v4 = call %xe_image_load(v5, #2, v6, v7, #0)";
    let shaders = [
        raygen(&format!("{image}\n{store}\n call %xe_execute_callable(#0, v1)")),
        callee("read", "callable", &format!("{image}\n{load}\n store v1, v0")),
    ];
    let resources = "
        callable = { shader = @read }
        set.1.0.storage_image = 'sheet'
        image.sheet.format = 'rgba32f'";
    assert_eq!(run(&[&shaders.concat()], resources), [0, 1, 2, 3, 4]);
}
