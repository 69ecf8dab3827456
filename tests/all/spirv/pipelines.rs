//! What the scenes leave out, because the runner that gave their answers lacks it.

use spirv::{BuiltIn, Decoration, ExecutionModel, MemorySemantics, Op, Scope, StorageClass};
use xelift::Target;

use super::assembler::{Assembler, Id};
use super::evaluate::{launch, run_scene};

const LANES: usize = 37;

fn store(module: &mut Assembler, ty: Id, index: Id, value: Id) {
    let buffer = module.buffer(ty, 1);
    let pointer = module.element(buffer, ty, index);
    module.effect(Op::Store, &[pointer, value]);
}

#[test]
fn float_and_wide_atomics_lose_no_update() {
    let mut module = Assembler::new();
    let (float, long) =
        (module.declare(Op::TypeFloat, &[32]), module.declare(Op::TypeInt, &[64, 0]));
    let x = module.launch_x();
    let real = module.value(Op::ConvertUToF, float, &[x]);
    let negated = module.value(Op::FNegate, float, &[real]);
    let big = module.declare(Op::Constant, &[long, u32::MAX, 0]);
    let ordered = MemorySemantics::ACQUIRE_RELEASE | MemorySemantics::UNIFORM_MEMORY;
    let (scope, semantics) = (module.number(Scope::Device as u32), module.number(ordered.bits()));
    let updates = [
        (Op::AtomicFAddEXT, float, &[real][..]),
        (Op::AtomicFMaxEXT, float, &[real]),
        (Op::AtomicFMinEXT, float, &[negated]),
        (Op::AtomicIAdd, long, &[big]),
        (Op::AtomicIDecrement, long, &[]),
    ];
    for (index, (op, ty, operand)) in (0..).zip(updates) {
        let (buffer, index) = (module.buffer(ty, 1), module.number(index));
        let pointer = module.element(buffer, ty, index);
        module.value(op, ty, &[&[pointer, scope, semantics], operand].concat());
    }
    let module = module.finish();
    let floats = [666.0, 36.0, -36.0_f32].map(|x| u64::from(x.to_bits()));
    let expected = [&floats[..], &[37 * u64::from(u32::MAX), 37_u64.wrapping_neg()]].concat();
    for target in Target::ALL {
        assert_eq!(launch(&module, target, LANES, &[0], 5), expected, "{target}");
    }
}

#[test]
fn the_clock_advances_across_a_barrier() {
    let mut module = Assembler::new();
    let (uint, long) = (module.uint(), module.declare(Op::TypeInt, &[64, 0]));
    let (halves, scope) =
        (module.declare(Op::TypeVector, &[uint, 2]), module.number(Scope::Subgroup as u32));
    let before = module.value(Op::ReadClockKHR, long, &[scope]);
    let all = MemorySemantics::ACQUIRE_RELEASE
        | MemorySemantics::UNIFORM_MEMORY
        | MemorySemantics::IMAGE_MEMORY;
    let operands = [module.number(Scope::Device as u32), module.number(all.bits())];
    module.effect(Op::MemoryBarrier, &operands);
    let after = module.value(Op::ReadClockKHR, halves, &[scope]);
    let after = module.value(Op::Bitcast, long, &[after]);
    let (elapsed, x) = (module.value(Op::ISub, long, &[after, before]), module.launch_x());
    store(&mut module, long, x, elapsed);
    let module = module.finish();
    for target in Target::ALL {
        let elapsed = launch(&module, target, LANES, &[0], LANES);
        assert!(elapsed.iter().all(|ticks| (1..1 << 24).contains(ticks)), "{target}: {elapsed:?}");
    }
}

#[test]
fn a_block_of_builtins_is_loaded_whole_and_by_member() {
    let mut m = Assembler::new();
    let uint = m.uint();
    let vector = m.declare(Op::TypeVector, &[uint, 3]);
    let block = m.declare(Op::TypeStruct, &[vector, vector]);
    for (member, builtin) in [(0, BuiltIn::LaunchSizeKHR), (1, BuiltIn::LaunchIdKHR)] {
        m.require(Op::MemberDecorate, &[block, member, Decoration::BuiltIn as u32, builtin as u32]);
    }
    let inputs = m.global(StorageClass::Input, block);
    let whole = m.value(Op::Load, block, &[inputs]);
    let x = m.value(Op::CompositeExtract, uint, &[whole, 1, 0]);
    let (pointer, zero) = (m.pointer(StorageClass::Input, uint), m.number(0));
    let extent = m.value(Op::AccessChain, pointer, &[inputs, zero, x]);
    let extent = m.value(Op::Load, uint, &[extent]);
    store(&mut m, uint, x, extent);
    let module = m.finish();
    for target in Target::ALL {
        assert_eq!(launch(&module, target, 3, &[0], 3), [3, 1, 1], "{target}");
    }
}

#[test]
fn replicated_composites_nest() {
    let mut m = Assembler::new();
    let (uint, seven, x) = (m.uint(), m.number(7), m.launch_x());
    let vector = m.declare(Op::TypeVector, &[uint, 2]);
    let (array, pair) = (m.array(vector, 3), m.declare(Op::TypeStruct, &[uint, uint]));
    let sevens = m.declare(Op::ConstantCompositeReplicateEXT, &[vector, seven]);
    let rows = m.declare(Op::SpecConstantCompositeReplicateEXT, &[array, sevens]);
    let twice = m.value(Op::CompositeConstructReplicateEXT, pair, &[x]);
    let terms =
        [&[rows, 2, 1][..], &[twice, 1]].map(|path| m.value(Op::CompositeExtract, uint, path));
    let sum = m.value(Op::IAdd, uint, &terms);
    store(&mut m, uint, x, sum);
    let module = m.finish();
    for target in Target::ALL {
        assert_eq!(launch(&module, target, 3, &[0], 3), [7, 8, 9], "{target}");
    }
}

/// Stores the nine coordinates of a triangle, from element `first` on.
fn store_corners(module: &mut Assembler, first: u32, read: impl FnOnce(&mut Assembler, Id) -> Id) {
    let float = module.declare(Op::TypeFloat, &[32]);
    let point = module.declare(Op::TypeVector, &[float, 3]);
    let ty = module.array(point, 3);
    let corners = read(module, ty);
    for at in 0..9 {
        let coordinate = module.value(Op::CompositeExtract, float, &[corners, at / 3, at % 3]);
        let index = module.number(first + at);
        store(module, float, index, coordinate);
    }
}

#[test]
fn positions_are_fetched_by_hit_shaders_and_by_an_array_of_queries() {
    let mut hit = Assembler::new();
    hit.model = ExecutionModel::ClosestHitKHR;
    store_corners(&mut hit, 0, |module, ty| {
        module.builtin(BuiltIn::HitTriangleVertexPositionsKHR, ty)
    });

    let mut raygen = Assembler::new();
    let (float, bool) = (raygen.declare(Op::TypeFloat, &[32]), raygen.declare(Op::TypeBool, &[]));
    let vector = raygen.declare(Op::TypeVector, &[float, 3]);
    let [near, unit, far] =
        [0.0, 1.0, 99.0_f32].map(|x| raygen.declare(Op::Constant, &[float, x.to_bits()]));
    let origin = raygen.declare(Op::ConstantNull, &[vector]);
    let direction = raygen.declare(Op::ConstantComposite, &[vector, near, near, unit]);
    let (ray, [zero, one, mask]) =
        ([origin, near, direction, far], [0, 1, 0xff].map(|n| raygen.number(n)));
    let structure = raygen.declare(Op::TypeAccelerationStructureKHR, &[]);
    let world = raygen.resource(StorageClass::UniformConstant, structure, 0);
    let world = raygen.value(Op::Load, structure, &[world]);
    let payload = raygen.global(StorageClass::RayPayloadKHR, float);
    raygen.effect(
        Op::TraceRayKHR,
        &[&[world, zero, mask, zero, zero, zero], &ray[..], &[payload]].concat(),
    );

    let query = raygen.declare(Op::TypeRayQueryKHR, &[]);
    let (queries, pointer) = (raygen.array(query, 2), raygen.pointer(StorageClass::Private, query));
    let queries = raygen.global(StorageClass::Private, queries);
    // Launch ID 0 makes this index 1.
    let (uint, x) = (raygen.uint(), raygen.launch_x());
    let dynamic = raygen.value(Op::IAdd, uint, &[x, one]);
    let [first, second] =
        [zero, dynamic].map(|index| raygen.value(Op::AccessChain, pointer, &[queries, index]));
    for (query, mask) in [(second, mask), (first, zero)] {
        raygen.effect(Op::RayQueryInitializeKHR, &[&[query, world, zero, mask], &ray[..]].concat());
        raygen.value(Op::RayQueryProceedKHR, bool, &[query]);
    }
    store_corners(&mut raygen, 9, |module, ty| {
        module.value(Op::RayQueryGetIntersectionTriangleVertexPositionsKHR, ty, &[second, one])
    });

    let corners = [-1.0, -2.0, 3.0, 4.0, -1.5, 5.0, 0.5, 6.0, 7.0_f32];
    let scene = format!(
        "launch = [1]
        raygen.shader = 'main.spv'
        hit.closest_hit = 'hit.spv'
        set.0 = {{ 0.acceleration_structure = 'world', 1.storage_buffer = 'corners' }}
        blas.triangle.vertices = {corners:?}
        tlas.world = {{ blas = 'triangle', transform = [2, 0, 0, 0, 0, 2, 0, 0, 0, 0, 2, 1] }}
        buffer.corners.size = 144
        [output.corners]"
    );
    let files = [("main.spv", &raygen.finish()[..]), ("hit.spv", &hit.finish()[..])];
    let expected = corners.map(|x| u64::from(x.to_bits())).repeat(2);
    for target in Target::ALL {
        assert_eq!(run_scene(&scene, &files, target), expected, "{target}");
    }
}
