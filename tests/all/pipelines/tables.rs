//! Shader tables, runtime values and descriptors.

use super::harness::{INDEX_AND_SKY, INDEX_AND_SKY_RECORDS, TRACE_ONCE, run};

/// Shaders of three stages that append the first dword of their record.
fn record_readers() -> String {
    let reader = |stage| {
        format!(
            "function %{stage}() {{
                ; stage: {stage}
                ; local_bytes: 4
            block0:
                v0 = call %xe_incoming_payload_ptr()
                v1 = call %xe_local_ptr()
                v2 = load.i32 notrap aligned readonly v1
                call %append(v0, v2, #10)
                return
            }}\n"
        )
    };
    ["miss", "closest_hit", "callable"].map(reader).concat()
}

#[test]
fn an_instance_with_mask_0_hides_no_other() {
    assert_eq!(run(&[TRACE_ONCE, INDEX_AND_SKY], INDEX_AND_SKY_RECORDS), [9, 11, 22, 9, 9]);
}

#[test]
fn indices_differ_by_lane_and_null_records_run_nothing() {
    let raygen = "
        function %main() {
            ; stage: raygen
            ss0 = explicit_slot 4
        block0:
            v0 = call %xe_launch_id(#0)
            v1 = stack_addr.i64 ss0
            store #9, v1
            call %trace_with(#0, #0, #0, v0, v1)
            call %trace_with(#1, #0, v0, #0, v1)
            call %xe_execute_callable(v0, v1)
            v2 = load.i32 v1
            call %output(v2)
            return
        }";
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
    assert_eq!(run(&[raygen, &record_readers()], &records), [9111, 922, 9333, 944, 955]);
}

#[test]
fn empty_shaders_return() {
    let empty =
        |stage| format!("function %{stage}() {{\n ; stage: {stage}\n block0:\n return\n }}\n");
    let shaders = ["miss", "any_hit", "intersection"].map(empty).concat();
    let records = "
        miss = { shader = @miss }
        hit = [{ closest_hit = @index, any_hit = @any_hit }, { intersection = @intersection }, {}]";
    assert_eq!(run(&[TRACE_ONCE, INDEX_AND_SKY, &shaders], records), [0, 11, 22, 0, 0]);
}

#[test]
fn a_hit_shader_reads_only_a_high_push_constant() {
    let shader = "
        function %last() {
            ; stage: closest_hit
        block0:
            v0 = call %xe_incoming_payload_ptr()
            v1 = call %xe_runtime_value(#63)
            store v1, v0
            return
        }";
    let records = "
        push_constants = [{ zeros = 252 }, { u32 = 777 }]
        miss = {}
        hit = [{ closest_hit = @last }, {}, {}]";
    assert_eq!(run(&[TRACE_ONCE, shader], records), [0, 777, 777, 0, 0]);
}

#[test]
fn raygen_reads_its_record_after_a_trace() {
    let raygen = TRACE_ONCE.replace(
        "v2 = load.i32 v1",
        "v3 = call %xe_local_ptr()
         v4 = load.i32 notrap aligned v3
         call %append(v1, v4, #10)
         v2 = load.i32 v1",
    );
    let records = format!("raygen = {{ shader = @main, data.u32 = 6 }}\n{INDEX_AND_SKY_RECORDS}");
    assert_eq!(run(&[&raygen, INDEX_AND_SKY], &records), [96, 116, 226, 96, 96]);
}

#[test]
fn a_descriptor_index_is_clamped_to_its_array() {
    let raygen = "
        function %main() {
            ; stage: raygen
        block0:
            v0 = call %xe_launch_id(#0)
            v1 = call %xe_descriptor_size(#2, #7, v0)
            call %output(v1)
            return
        }";
    let resources = "
        set.2.7 = { storage_buffer = ['a', 'b', 'c'] }
        buffer.a.size = 4
        buffer.b.size = 8
        buffer.c.size = 12";
    assert_eq!(run(&[raygen], resources), [4, 8, 12, 12, 12]);
}

#[test]
fn a_large_payload_is_indexed_in_place() {
    let shaders = "
        function %main() {
            ; stage: raygen
            ss0 = explicit_slot 4096
        block0:
            v0 = call %xe_launch_id(#0)
            v1 = stack_addr.i64 ss0
            store #1, v1+1100
            store #2, v1+2200
            call %trace(v0, v1)
            v2 = load.i32 v1+1100
            call %append(v1, v2, #0)
            v3 = load.i32 v1+2200
            call %append(v1, v3, #10)
            v4 = load.i32 v1
            call %output(v4)
            return
        }

        function %mark() {
            ; stage: closest_hit
        block0:
            v0 = call %xe_incoming_payload_ptr()
            v1 = call %xe_instance_custom_index()
            v2 = imul v1, #100
            v3 = uextend.i64 v2
            v4 = iadd v0, v3
            store #7, v4
            return
        }";
    let records = "miss = {}\n hit = [{ closest_hit = @mark }, {}, {}]";
    assert_eq!(run(&[shaders], records), [12, 72, 17, 12, 12]);
}
