//! The embedding API.

use std::num::NonZeroUsize;

use xelift::{
    BindingStorage, CompiledPipeline, Compiler, Descriptor, Error, ErrorKind, Group, Launch,
    Module, Pass, Pipeline, Placement, ShaderTable, Stage, Target, Topology,
};

use super::harness::{INDEX_AND_SKY, TRACE_ONCE, expand, kernels, pipeline, shader};

fn compile(shaders: &[&str]) -> Result<CompiledPipeline, Error> {
    Compiler::new(Target::Xe2).compile(&pipeline(shaders))
}

fn names(compiled: &CompiledPipeline) -> Vec<&str> {
    compiled.kernels().iter().map(|kernel| kernel.name.as_str()).collect()
}

#[test]
fn any_thread_and_any_number_of_threads_give_the_same_bytes() {
    // A small pipeline would stay on the calling thread.
    let long = shader("long", "miss", &"call %xe_fence()\n".repeat(3000));
    let accept = shader("accept", "any_hit", "");
    let pipeline = pipeline(&[TRACE_ONCE, INDEX_AND_SKY, &accept, &long, &long]);
    for target in Target::ALL {
        let expected = Compiler::new(target).compile(&pipeline).unwrap();
        let shared = Compiler::new(target).with_threads(NonZeroUsize::new(3).unwrap());
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| assert_eq!(shared.compile(&pipeline).unwrap(), expected));
            }
        });
        let moved =
            std::thread::scope(|scope| scope.spawn(|| { shared }.compile(&pipeline)).join());
        assert_eq!(moved.unwrap().unwrap(), expected);
    }
}

#[test]
fn hand_written_shaders_pass_through() {
    let spawn =
        "v0 = call %xe_global_ptr()\n v1 = call %xe_local_ptr()\n call %xe_btd_spawn(v0, v1)";
    let shaders =
        [shader("a", "raygen", ""), shader("a", "miss", spawn), shader("a_2", "raygen", "")];
    let shaders = shaders.each_ref().map(String::as_str);
    assert_eq!(names(&compile(&shaders).unwrap()), ["a", "a_3", "a_2"]);
    assert!(kernels(&shaders).iter().all(|kernel| !kernel.function.to_string().contains("store")));
}

#[test]
fn an_empty_miss_shader_is_at_fault_only_among_hand_written_ones() {
    let miss = shader("sky", "miss", "");
    let by_hand = shader("main", "raygen", "v0 = call %xe_sw_stack_ptr()");
    let error = compile(&[&by_hand, &miss]).unwrap_err();
    assert_eq!((error.kind(), error.shader()), (ErrorKind::Protocol, Some(1)));
    compile(&[TRACE_ONCE, &miss]).unwrap();
    compile(&[&miss]).unwrap();
}

#[test]
fn a_stated_convention_holds_whatever_the_neighbours() {
    let miss = |convention, code| shader("sky", &format!("miss\n; convention: {convention}"), code);
    let error = compile(&[TRACE_ONCE, &miss("hand_written", "")]).unwrap_err();
    assert_eq!((error.kind(), error.shader()), (ErrorKind::Protocol, Some(1)));
    for (shader, ending) in [
        (miss("hand_written", "v0 = call %xe_incoming_payload_ptr()"), "that is hand-written"),
        (miss("managed", "v0 = call %xe_sw_stack_ptr()"), "calls `%xe_sw_stack_ptr`"),
    ] {
        let error = compile(&[&shader]).unwrap_err();
        assert!(error.message().ends_with(ending), "{error}");
    }
}

#[test]
fn a_pipeline_needs_no_raygen_shader_and_can_have_several() {
    assert_eq!(names(&compile(&[INDEX_AND_SKY]).unwrap()), ["index", "sky"]);
    let second = TRACE_ONCE.replace("%main", "%second");
    let compiled = compile(&[TRACE_ONCE, &second, INDEX_AND_SKY]).unwrap();
    assert_eq!(names(&compiled), ["main", "second", "shading"]);
    assert!(compile(&[]).unwrap().code().is_empty());
}

#[test]
fn loose_shaders_pair_up_in_order() {
    let stages = ["closest_hit", "intersection", "miss", "closest_hit", "any_hit"];
    let shaders = stages.map(|stage| shader("main", stage, "")).concat();
    let indices = |(_, group)| match group {
        Group::General(shader) => [Some(shader.index()), None, None],
        Group::Hit { closest_hit, any_hit, intersection } => {
            [closest_hit, any_hit, intersection].map(|shader| Some(shader?.index()))
        }
        _ => panic!("{group:?} is not a default group"),
    };
    let groups: Vec<_> = pipeline(&[&shaders]).groups().map(indices).collect();
    assert_eq!(groups, [[Some(2), None, None], [Some(0), Some(4), None], [Some(3), None, Some(1)]]);
}

#[test]
fn mistakes_in_a_pipeline_are_named() {
    let mixed = "v0 = call %xe_incoming_payload_ptr()\n v1 = call %xe_sw_stack_ptr()";
    let error = compile(&[&shader("sky", "miss", mixed)]).unwrap_err();
    assert!(error.message().ends_with("in a shader that calls `%xe_sw_stack_ptr`"), "{error}");
    assert!(error.location().is_some());

    let compiler = Compiler::new(Target::Xe2);
    let mut pipeline = Pipeline::new();
    let shaders = pipeline.add_module(Module::parse(&expand(&[INDEX_AND_SKY])).unwrap());
    pipeline.add_group(Group::General(shaders[0]));
    let error = compiler.compile(&pipeline).unwrap_err();
    assert_eq!(
        error.message(),
        "the stage is closest_hit, but group 0 needs raygen, miss, callable or compute"
    );
    pipeline.max_recursion_depth = 32;
    assert_eq!(compiler.compile(&pipeline).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn machine_ir_is_listed_after_each_step() {
    let (compiler, pipeline) = (Compiler::new(Target::Xe2), pipeline(&[TRACE_ONCE, INDEX_AND_SKY]));
    let [selected, allocated, scheduled, finished] =
        [Pass::Select, Pass::Allocate, Pass::Schedule, Pass::Scoreboard]
            .map(|pass| compiler.listings(&pipeline, pass).unwrap().concat());
    assert!(selected.contains(" t0<0>:ud") && !allocated.contains(" t0"), "{selected}");
    assert_eq!(selected.matches("send.").count(), allocated.matches("send.").count());

    let sorted =
        |text: &str| text.lines().map(str::to_owned).collect::<std::collections::BTreeSet<_>>();
    assert_ne!(allocated, scheduled);
    assert_eq!(sorted(&allocated), sorted(&scheduled));
    assert!(finished.contains("{EOT") && finished.contains("@1") && !scheduled.contains("@1"));
}

#[test]
fn compiling_can_stop_after_any_pass() {
    let pipeline = pipeline(&[TRACE_ONCE, INDEX_AND_SKY]);
    let text = |pass| {
        let shaders = Compiler::new(Target::Xe2).run_until(&pipeline, pass).unwrap();
        assert_eq!(shaders[0].stage, Stage::RayGen);
        shaders.iter().map(ToString::to_string).collect::<String>()
    };
    assert!(text(Pass::Inline).contains("xe_trace_ray"));
    assert!(
        text(Pass::Lower).contains("xe_trace_async") && !text(Pass::Legalize).contains("xe_fence")
    );
    assert!(text(Pass::Sync).contains("xe_fence"));
    for pass in [Pass::Lower, Pass::Legalize, Pass::Sync] {
        let again = Pipeline::from_modules([Module::parse(&text(pass)).unwrap()]);
        Compiler::new(Target::Xe2).compile(&again).unwrap();
    }
}

#[test]
fn a_constant_must_be_the_shaders_own() {
    let read = "v0 = call %xe_constant_address(#3)";
    let error = compile(&[&shader("main", "raygen", read)]).unwrap_err();
    assert!(error.message().contains("declares no `const3`"), "{error}");
    let helper = format!("function %table() {{\nblock0:\n{read}\nreturn\n}}");
    let error = compile(&[&shader("main", "raygen", "call %table()"), &helper]).unwrap_err();
    assert!(error.message().contains("in a helper"), "{error}");
}

#[test]
fn a_dispatch_is_checked() {
    let pipeline = pipeline(&[TRACE_ONCE, INDEX_AND_SKY]);
    let groups: Vec<_> = pipeline.groups().map(|(id, _)| id).collect();
    let compiled = Compiler::new(Target::Xe2).compile(&pipeline).unwrap();
    let layout: Vec<_> =
        compiled.bindings().iter().map(|it| (it.binding, it.offset, it.storage)).collect();
    let one = BindingStorage::Inline { count: 1 };
    assert_eq!(layout, [(0, 128, one), (1, 144, one)]);

    let buffer = vec![Descriptor::Buffer { address: 0x1122_3344_5566, size: 7 }];
    let descriptors = [((0, 0), vec![]), ((0, 1), buffer)].into();
    let launch = Launch { size: [9, 4, 2], descriptors, ..Launch::default() };
    let placement = Placement { code_offset: 128, globals: 256, stacks: 1 << 32 };
    let topology = Topology::new(20);
    let dispatch = compiled.dispatch(groups[0], topology, &launch, placement).unwrap();
    assert_eq!((dispatch.group_counts, dispatch.kernel_offset), ([3, 1, 2], 128));
    assert_eq!(dispatch.globals[144..153], [0x66, 0x55, 0x44, 0x33, 0x22, 0x11, 0, 0, 7]);
    let memory = compiled.memory(topology, &launch).unwrap();
    assert_eq!(memory.globals.size, dispatch.globals.len() as u64);
    assert_eq!(memory.stacks.size, 20 * 2048 * (256 + 256 + 16 + 64));
    assert_eq!(memory.code.size, compiled.code().len() as u64 + 3584);
    assert_eq!((memory.btd_buffer.size, memory.btd_buffer.alignment), (20 * (128 << 10), 1024));

    let refuses = |group, topology, launch: &Launch, placement, cause: &str| {
        let error = compiled.dispatch(group, topology, launch, placement).unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    };
    refuses(groups[1], topology, &launch, placement, "not a raygen group");
    refuses(groups[0], Topology::new(u32::MAX), &launch, placement, "do not fit");
    refuses(groups[0], topology, &Launch::default(), placement, "set 0, binding 0");
    for (placement, cause) in [
        (Placement { globals: 64, ..placement }, "aligned to 256"),
        (Placement { code_offset: 0_u32.wrapping_sub(3584), ..placement }, "more than 4 GiB"),
        (Placement { stacks: (1 << 32) - 256, ..placement }, "cross a multiple"),
    ] {
        refuses(groups[0], topology, &launch, placement, cause);
    }
    for (launch, cause) in [
        (Launch { size: [u32::MAX; 3], ..launch.clone() }, "invocations"),
        (Launch { hit: ShaderTable { address: 0, stride: 40 }, ..launch.clone() }, "stride of 40"),
    ] {
        refuses(groups[0], topology, &launch, placement, cause);
    }
}

#[test]
fn a_dispatch_for_xe3_has_the_tables_the_slices_and_the_registers() {
    let pipeline = pipeline(&[TRACE_ONCE, INDEX_AND_SKY]);
    let compiled = Compiler::new(Target::Xe3).compile(&pipeline).unwrap();
    let dispatch = |topology, stride| {
        let launch = Launch {
            hit: ShaderTable { address: 0xFFFF_8000_0000_1000, stride },
            miss: ShaderTable { address: 0x2000, stride: 48 },
            descriptors: [((0, 0), vec![]), ((0, 1), vec![])].into(),
            ..Launch::default()
        };
        let placement = Placement { code_offset: 0, globals: 256, stacks: 1 << 32 };
        compiled.dispatch(compiled.groups().next().unwrap(), topology, &launch, placement)
    };
    let topology = Topology::new(12).with_cores_per_slice(6);
    let longest = dispatch(topology, 8176).unwrap();
    let dwords = longest.globals[24..52].as_chunks().0.iter().map(|&it| u32::from_le_bytes(it));
    assert_eq!(Vec::from_iter(dwords), [0x30_FF82, 1, 0x1000, 0xFFFF_8000, 0x2000, 0, 6 * 2048]);
    assert_eq!([longest.registers, compiled.kernels()[0].registers], [64; 2]);
    for (topology, stride, cause) in
        [(topology, 8192, "stride of 8192"), (Topology::new(12), 32, "a slice has")]
    {
        let error = dispatch(topology, stride).unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
}

#[test]
fn public_types_cross_threads_and_errors_can_be_boxed() {
    fn shared<T: Send + Sync>() {}
    fn boxed<T: std::error::Error + Send + Sync + 'static>() {}
    shared::<(Compiler, Pipeline, CompiledPipeline, Launch, xelift::scene::Runtime)>();
    boxed::<Error>();
    boxed::<xelift::scene::RunError>();
    boxed::<xelift::sim::Fault>();
    let gpu = xelift::sim::Simulator::new(Target::Xe2, Default::default());
    assert_eq!(std::thread::spawn(move || gpu.target()).join().unwrap(), Target::Xe2);
}
