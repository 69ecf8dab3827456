//! On Xe3 each kernel gets the smallest register file that it fits in.

use xelift::runtime::{Launch, Runtime};
use xelift::sim::{Options, Simulator};
use xelift::{Compiler, Kernel, Module, Pipeline, Target};

/// Runs a workgroup in which this many values are live at once. With all of them live, odd lanes
/// shuffle, which is an indirect read beside lanes that hold no address.
fn run(values: u32, invocations: u32, lanes: u32) -> Kernel {
    let each = |part: &dyn Fn(u32) -> String| (0..values).map(part).collect::<String>();
    let made = each(&|n| {
        format!("v{} = rotl v{}, v4\nv{} = iadd v{0}, v2\n", 1000 + n, 2000 + n, 2001 + n)
    });
    let mixed = each(&|n| {
        format!(
            "v{} = imul v{}, v{}\nv{} = bxor v{0}, v4\n",
            3000 + n,
            4000 + n,
            2000 + values - n,
            4001 + n
        )
    });
    let (last, result) = (2000 + values, 4000 + values);
    let text = format!(
        "function %main() {{
            ; stage: compute
            ; workgroup_size: {invocations}
            ; subgroup_size: {lanes}
            fn0 = %xe_runtime_value(i32) -> i64
            fn1 = %xe_local_index() -> i32
            fn2 = %xe_shuffle(i32, i32) -> i32
        block0:
            v0 = iconst.i32 0
            v1 = iconst.i32 1
            v4 = iconst.i32 2
            v2 = call fn1()
            v2000 = iadd v2, v1
            {made}
            v3 = band v2, v1
            brif v3, block1, block2(v{last})
        block1:
            v5 = bxor v2, v4
            v6 = call fn2(v{last}, v5)
            jump block2(v6)
        block2(v4000: i32):
            {mixed}
            v7 = call fn0(v0)
            v8 = ishl v2, v4
            v9 = uextend.i64 v8
            v10 = iadd v7, v9
            store aligned v{result}, v10
            return
        }}"
    );
    let chain = |id: u32| {
        let next = |value: &u32| Some(value.rotate_left(2).wrapping_add(id));
        Vec::from_iter(std::iter::successors(Some(id + 1), next).skip(1).take(values as usize))
    };
    let expected = (0..invocations).flat_map(|id| {
        let first = chain(if id % 2 == 1 { id ^ 2 } else { id })[values as usize - 1];
        chain(id).into_iter().rfold(first, |mix, value| mix.wrapping_mul(value) ^ 2).to_le_bytes()
    });

    let pipeline = Pipeline::from_modules([Module::parse(&text).unwrap()]);
    let compiled = Compiler::new(Target::Xe3).compile(&pipeline).unwrap();
    let (kernel, group) = (compiled.kernels()[0].clone(), compiled.groups().next().unwrap());
    let mut gpu = Runtime::new(Simulator::new(Target::Xe3, Options::default()));
    let (program, out) =
        (gpu.load(compiled).unwrap(), gpu.create_buffer(4 * u64::from(invocations)).unwrap());
    let launch = Launch::new(&program, group, [1; 3]).push_constants(out.address().to_le_bytes());
    gpu.launch(&launch).unwrap();
    assert_eq!(gpu.read(&out).unwrap(), Vec::from_iter(expected), "{values} values");
    kernel
}

fn size_and_spills(kernel: Kernel) -> (u32, bool) {
    (kernel.registers, kernel.counts.spills > 0)
}

#[test]
fn a_kernel_takes_the_smallest_file_and_spills_only_beyond_the_largest() {
    for (values, registers) in
        [(8, 32), (44, 64), (76, 96), (108, 128), (140, 160), (172, 192), (230, 256)]
    {
        assert_eq!(size_and_spills(run(values, 16, 16)), (registers, false), "{values} values");
    }
    assert_eq!(size_and_spills(run(270, 16, 16)), (256, true));
    for (values, registers) in [(30, 96), (62, 160), (110, 256)] {
        assert_eq!(
            size_and_spills(run(values, 32, 32)),
            (registers, false),
            "{values} wide values"
        );
    }
}

#[test]
fn a_workgroup_leaves_room_for_all_its_threads() {
    for (threads, registers) in [(32, 256), (33, 192), (41, 160), (49, 128)] {
        assert_eq!(size_and_spills(run(200, 16 * threads, 16)), (registers, threads > 32));
    }
}
