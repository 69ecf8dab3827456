//! Every intrinsic, in one table.
//!
//! Passes ask the columns instead of listing intrinsics. No column but the mark of a convergent
//! operation has a default, so a new row has to answer every question.

use cranelift_codegen::ir::types::{F16, F32, F64, I8, I32, I64};

use super::Stage::{
    self, AnyHit, Callable, ClosestHit, Compute, Continuation, Intersection, Miss, RayGen,
    RayGenContinuation,
};
use super::{Class, Effect, FloatMode, Parameter, Remat, Returns, SubgroupOp, Variation};

macro_rules! parameter {
    ([< $bound:expr]) => {
        Parameter::Constant { below: $bound }
    };
    (T) => {
        Parameter::Declared
    };
    ($ty:ident) => {
        Parameter::Value($ty)
    };
}

macro_rules! returns {
    (T) => { Returns::Declared };
    ($($ty:ident)*) => { Returns::Fixed(&[$($ty),*]) };
}

macro_rules! is_convergent {
    () => {
        false
    };
    (Convergent) => {
        true
    };
}

macro_rules! intrinsics {
    ($($level:literal {$(
        $(#[$doc:meta])*
        $variant:ident = $name:ident($($parameter:tt),*) $(-> $($result:ident)+)?:
            $class:ident $(($cost:literal))?, $effect:ident, $variation:ident, $remat:ident,
            $stages:ident $(, $convergent:ident)?;
    )*})*) => {
        /// An operation of the GPU or of the pipeline. In CLIF it is a call to a reserved name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Intrinsic {
            $($($(#[$doc])* $variant,)*)*
        }

        impl Intrinsic {
            /// Every intrinsic.
            pub const ALL: &[Self] = &[$($(Self::$variant,)*)*];

            /// The reserved name, without the `%`.
            pub fn name(self) -> &'static str {
                match self { $($(Self::$variant => stringify!($name),)*)* }
            }

            pub(crate) fn named(name: &[u8]) -> Option<Self> {
                match name {
                    $($(_ if name == stringify!($name).as_bytes() => Some(Self::$variant),)*)*
                    _ => None,
                }
            }

            /// Whether it needs the whole pipeline, which lowers it to the other intrinsics.
            pub fn is_high_level(self) -> bool {
                match self { $($(Self::$variant => $level == "pipeline",)*)* }
            }

            pub(crate) fn parameters(self) -> &'static [Parameter] {
                match self { $($(Self::$variant => &[$(parameter!($parameter)),*],)*)* }
            }

            pub(crate) fn returns(self) -> Returns {
                match self { $($(Self::$variant => returns!($($($result)+)?),)*)* }
            }

            pub(crate) fn class(self) -> Class {
                match self { $($(Self::$variant => Class::$class $(($cost))?,)*)* }
            }

            pub(crate) fn remat(self) -> Remat {
                match self { $($(Self::$variant => Remat::$remat,)*)* }
            }

            /// The stages that may call it.
            pub(crate) fn stages(self) -> &'static [Stage] {
                match self { $($(Self::$variant => $stages,)*)* }
            }

            pub(crate) fn effect(self) -> Effect {
                match self { $($(Self::$variant => Effect::$effect,)*)* }
            }

            /// Whether what it does depends on which lanes run it together. No pass may change
            /// that set of lanes.
            pub(crate) fn is_convergent(self) -> bool {
                match self { $($(Self::$variant => is_convergent!($($convergent)?),)*)* }
            }

            pub(crate) fn variation(self) -> Variation {
                match self { $($(Self::$variant => Variation::$variation,)*)* }
            }
        }
    };
}

/// The dwords of runtime values that a shader can name.
const DWORDS: u32 = 1 << 16;
const IMAGE_ATOMICS: u32 = super::ImageAtomicOp::ALL.len() as u32;
const MODES: u32 = FloatMode::COUNT;
const SETS: u32 = 32;
const BINDINGS: u32 = u32::MAX;
const OPS: u32 = SubgroupOp::ALL.len() as u32;
const CLUSTERS: u32 = super::MAX_SUBGROUP_SIZE + 1;

const ANY: &[Stage] = &Stage::ALL;
const COMPUTE: &[Stage] = &[Compute];
const WITH_STACK_ID: &[Stage] =
    &[RayGen, RayGenContinuation, ClosestHit, AnyHit, Miss, Intersection, Callable, Continuation];
const RAYGEN: &[Stage] = &[RayGen];
const ANY_HIT: &[Stage] = &[AnyHit];
const INTERSECTION: &[Stage] = &[Intersection];
const TRACING: &[Stage] = &[RayGen, ClosestHit, Miss];
const CALLING: &[Stage] = &[RayGen, ClosestHit, Miss, Callable];
const WITH_PAYLOAD: &[Stage] = &[ClosestHit, AnyHit, Miss, Callable];
const WITH_RAY: &[Stage] = &[ClosestHit, AnyHit, Miss, Intersection];
const WITH_PRIMITIVE: &[Stage] = &[ClosestHit, AnyHit, Intersection];
const WITH_HIT: &[Stage] = &[ClosestHit, AnyHit];

// A row is `Variant = name(parameters) -> results: Class, Effect, Variation, Remat, stages;`.
// `[< N]` is a constant below N, and `T` is the type that the declaration gives. The row of
// a convergent operation ends in `stages, Convergent;`.
intrinsics! {
    "kernel" {
        /// `()`: the address of the dispatch globals.
        GlobalPtr = xe_global_ptr() -> I64: Input, Pure, Never, Free, ANY;
        /// `()`: the address of the shader record's local arguments.
        LocalPtr = xe_local_ptr() -> I64: Input, Pure, Never, Save, WITH_STACK_ID;
        /// `(qword)`: a qword of the inline data, which is r2, or r1 in a compute shader.
        InlineData = xe_inline_data([< 4]) -> I64: Protocol, Pure, Never, Save, ANY;
        /// `(first)`: the runtime value at a dword.
        RuntimeValue = xe_runtime_value([< DWORDS]) -> T: Input, Pure, Never, Cheap, ANY;
        /// `(first, count, index)`: the runtime value at dword `first + index` of an array of
        /// `count` dwords. The index is clamped, unsigned, to the last whole element.
        RuntimeElement = xe_runtime_element([< DWORDS], [< DWORDS], I32) -> T:
            Input, Pure, WithArguments, Save, ANY;
        /// `()`: this lane's hardware stack for asynchronous traces.
        AsyncStackPtr = xe_async_stack_ptr() -> I64: Protocol, Pure, ByLane, Free, WITH_STACK_ID;
        /// `()`: this lane's hardware stack for synchronous traces.
        SyncStackPtr = xe_sync_stack_ptr() -> I64: Protocol, Pure, ByLane, Free, ANY;
        /// `()`: this lane's software stack.
        SwStackPtr = xe_sw_stack_ptr() -> I64: Protocol, Pure, ByLane, Free, WITH_STACK_ID;
        /// `()`: this lane's hot zone.
        HotZonePtr = xe_hot_zone_ptr() -> I64: Protocol, Pure, ByLane, Save, WITH_STACK_ID;
        /// `(globals, control)`: hands the ray, and the stack ID, to the ray-tracing unit.
        TraceAsync = xe_trace_async(I64, I32): Protocol, Barrier, Never, Save, WITH_STACK_ID;
        /// `(globals, control)`: traverses the ray in the sync stack, and waits.
        TraceSync = xe_trace_sync(I64, I32): Protocol, Barrier, Never, Save, ANY;
        /// `(globals, record)`: hands the stack ID to the shader whose KSP is at `record`.
        BtdSpawn = xe_btd_spawn(I64, I64): Protocol, Barrier, Never, Save, WITH_STACK_ID;
        /// `()`: gives the stack ID back.
        StackIdRelease = xe_stack_id_release(): Protocol, Barrier, Never, Save, WITH_STACK_ID;
        /// `(condition)`: gives the stack ID back in the lanes where the condition is not zero.
        StackIdReleaseIf = xe_stack_id_release_if(I8):
            Protocol, Barrier, Never, Save, WITH_STACK_ID;
        /// `()`: waits until this thread's stores are visible within its Xe core.
        Fence = xe_fence(): Fence, Barrier, Never, Save, ANY;
        /// `()`: waits until this thread's image stores are visible within its Xe core.
        ImageFence = xe_image_fence(): Fence, Barrier, Never, Save, ANY;
        /// `()`: orders image accesses for the whole device, as `fence` does loads and stores.
        DeviceImageFence = xe_device_image_fence(): Fence, Barrier, Never, Save, ANY;
        /// `()`: 1 if this lane of a walker thread lies inside the launch.
        InLaunch = xe_in_launch() -> I8: Protocol, Pure, ByLane, Save, RAYGEN;
        /// `(axis)`: the launch ID of this lane of a walker thread.
        WalkerLaunchId = xe_walker_launch_id([< 3]) -> I32: Protocol, Pure, ByLane, Save, RAYGEN;
        /// `()`: the timestamp counter.
        Clock = xe_clock() -> I64: Thread, Acts, Never, Save, ANY;

        /// `(axis)`: the workgroup's ID.
        WorkgroupId = xe_workgroup_id([< 3]) -> I32: Thread, Pure, Never, Save, COMPUTE;
        /// `()`: the invocation's index in its workgroup, where x runs fastest.
        LocalIndex = xe_local_index() -> I32: Thread, Pure, ByLane, Save, COMPUTE;
        /// `()`: the index of the invocation's subgroup in its workgroup.
        SubgroupId = xe_subgroup_id() -> I32: Thread, Pure, Never, Save, COMPUTE;
        /// `()`: the number of subgroups in a workgroup.
        SubgroupCount = xe_subgroup_count() -> I32: Thread, Pure, Never, Save, COMPUTE;
        /// `()`: the address of the workgroup's shared memory.
        SharedPtr = xe_shared_ptr() -> I64: Input, Pure, Never, Save, COMPUTE;
        /// `()`: waits for all invocations of the workgroup, and orders their accesses to shared
        /// memory.
        WorkgroupBarrier = xe_workgroup_barrier():
            Fence, Barrier, Never, Save, COMPUTE, Convergent;
        /// `()`: orders accesses to shared memory.
        SharedFence = xe_shared_fence(): Fence, Barrier, Never, Save, COMPUTE;
        /// `()`: orders loads and stores for the workgroup, as `fence` does for the whole device.
        WorkgroupFence = xe_workgroup_fence(): Fence, Barrier, Never, Save, COMPUTE;
        /// `()`: orders image accesses for the workgroup.
        WorkgroupImageFence = xe_workgroup_image_fence(): Fence, Barrier, Never, Save, COMPUTE;

        /// `()`: names the current iteration of the loop that it is in.
        LoopToken = xe_loop_token() -> I32: Thread, Reads, Never, Free, ANY;
        /// `(token)`: keeps its block in the loop of a [`Self::LoopToken`], even if the block only
        /// leads out. So it runs once for each iteration in which lanes reach it.
        KeepInLoop = xe_keep_in_loop(I32): Thread, Acts, Never, Save, ANY;
        /// `()`: how many lanes a thread has, active or not.
        SubgroupSize = xe_subgroup_size() -> I32: Thread, Pure, Never, Free, ANY;
        /// `()`: this lane's index in its thread. A trace or a call changes it.
        LaneIndex = xe_lane_index() -> I32: Thread, Reads, ByLane, Save, ANY;
        /// `(condition)`: a bit for each active lane where the condition is not zero.
        Ballot = xe_ballot(I8) -> I32: Thread, Reads, Never, Save, ANY, Convergent;
        /// `()`: 1 in the lowest active lane.
        Elect = xe_elect() -> I8: Thread, Reads, ByLane, Save, ANY, Convergent;
        /// `(condition)`: 1 if it holds in any active lane.
        VoteAny = xe_vote_any(I8) -> I8: Thread, Reads, Never, Save, ANY, Convergent;
        /// `(condition)`: 1 if it holds in all active lanes.
        VoteAll = xe_vote_all(I8) -> I8: Thread, Reads, Never, Save, ANY, Convergent;
        /// `(value)`: 1 if it compares equal in all active lanes, which a NaN never does.
        VoteEqual = xe_vote_equal(T) -> I8: Thread, Reads, Never, Save, ANY, Convergent;
        /// `(value)`: the value that the lowest active lane has.
        FirstLane = xe_first_lane(T) -> T: Thread, Reads, Never, Save, ANY, Convergent;
        /// `(value, lane)`: the value that a lane has. It is unspecified unless that lane is active.
        Shuffle = xe_shuffle(T, I32) -> T: Thread, Reads, WithAllArguments, Save, ANY, Convergent;
        /// `(value, mask)`: a shuffle from this lane's index xor the mask.
        ShuffleXor = xe_shuffle_xor(T, I32) -> T: Thread, Reads, ByLane, Save, ANY, Convergent;
        /// `(value, delta)`: a shuffle from this lane's index minus the delta.
        ShuffleUp = xe_shuffle_up(T, I32) -> T: Thread, Reads, ByLane, Save, ANY, Convergent;
        /// `(value, delta)`: a shuffle from this lane's index plus the delta.
        ShuffleDown = xe_shuffle_down(T, I32) -> T: Thread, Reads, ByLane, Save, ANY, Convergent;
        /// `(value, delta, cluster size)`: as [`Self::ShuffleDown`], but it wraps around within
        /// each cluster of lanes.
        Rotate = xe_rotate(T, I32, [< CLUSTERS]) -> T: Thread, Reads, ByLane, Save, ANY, Convergent;
        /// `(value, index)`: a shuffle from one of the four lanes of this lane's quad.
        QuadBroadcast = xe_quad_broadcast(T, I32) -> T:
            Thread, Reads, ByLane, Save, ANY, Convergent;
        /// `(value, op)`: combines the values of all active lanes by a [`SubgroupOp`].
        Reduce = xe_reduce(T, [< OPS]) -> T: Thread, Reads, Never, Save, ANY, Convergent;
        /// `(value, op, cluster size)`: as [`Self::Reduce`], within each cluster of lanes.
        ClusteredReduce = xe_clustered_reduce(T, [< OPS], [< CLUSTERS]) -> T:
            Thread, Reads, ByLane, Save, ANY, Convergent;
        /// `(value, op)`: combines the values of the active lanes up to and including this one.
        InclusiveScan = xe_inclusive_scan(T, [< OPS]) -> T:
            Thread, Reads, ByLane, Save, ANY, Convergent;
        /// `(value, op)`: combines the values of the active lanes below this one. The lowest gets
        /// the operation's identity.
        ExclusiveScan = xe_exclusive_scan(T, [< OPS]) -> T:
            Thread, Reads, ByLane, Save, ANY, Convergent;

        /// `(x)`: about 1 / x.
        ApproxRecip = xe_approx_recip(F32) -> F32: Arithmetic(2), Pure, WithArguments, Save, ANY;
        /// `(x)`: about the square root.
        ApproxSqrt = xe_approx_sqrt(F32) -> F32: Arithmetic(2), Pure, WithArguments, Save, ANY;
        /// `(x)`: about 1 / the square root.
        ApproxRsqrt = xe_approx_rsqrt(F32) -> F32: Arithmetic(2), Pure, WithArguments, Save, ANY;
        /// `(x)`: about 2 to the power x.
        ApproxExp2 = xe_approx_exp2(F32) -> F32: Arithmetic(2), Pure, WithArguments, Save, ANY;
        /// `(x)`: about the logarithm to base 2.
        ApproxLog2 = xe_approx_log2(F32) -> F32: Arithmetic(2), Pure, WithArguments, Save, ANY;
        /// `(x)`: about the sine.
        ApproxSin = xe_approx_sin(F32) -> F32: Arithmetic(2), Pure, WithArguments, Save, ANY;
        /// `(x)`: about the cosine.
        ApproxCos = xe_approx_cos(F32) -> F32: Arithmetic(2), Pure, WithArguments, Save, ANY;
        /// `(a, b)`: the lesser; if one is a NaN, the other.
        MinNum = xe_min_num(F32, F32) -> F32: Arithmetic(1), Pure, WithArguments, Save, ANY;
        /// `(a, b)`: the greater; if one is a NaN, the other.
        MaxNum = xe_max_num(F32, F32) -> F32: Arithmetic(1), Pure, WithArguments, Save, ANY;
        /// `(a, b)`: as `xe_min_num`, in half precision.
        MinNumF16 = xe_min_num_f16(F16, F16) -> F16: Arithmetic(1), Pure, WithArguments, Save, ANY;
        /// `(a, b)`: as `xe_max_num`, in half precision.
        MaxNumF16 = xe_max_num_f16(F16, F16) -> F16: Arithmetic(1), Pure, WithArguments, Save, ANY;
        /// `(mode, a, b, c)`: `a * b + c`, rounded once. Bit 0 of the mode rounds toward zero, and
        /// bit 1 flushes denormal operands and results to zero.
        ModalFmaF32 = xe_modal_fma_f32([< MODES], F32, F32, F32) -> F32:
            Arithmetic(1), Pure, WithArguments, Save, ANY;
        /// `(mode, a, b, c)`: as `xe_modal_fma_f32`, in half precision.
        ModalFmaF16 = xe_modal_fma_f16([< MODES], F16, F16, F16) -> F16:
            Arithmetic(1), Pure, WithArguments, Save, ANY;
        /// `(mode, a, b, c)`: as `xe_modal_fma_f32`, in double precision.
        ModalFmaF64 = xe_modal_fma_f64([< MODES], F64, F64, F64) -> F64:
            Arithmetic(1), Pure, WithArguments, Save, ANY;
        /// `(x)`: x - floor(x).
        Fract = xe_fract(F32) -> F32: Arithmetic(1), Pure, WithArguments, Save, ANY;
        /// `(x)`: the nearest half-precision number, in the low 16 bits.
        ToHalf = xe_to_half(F32) -> I32: Arithmetic(2), Pure, WithArguments, Save, ANY;
        /// `(bits)`: the value of the half-precision number in the low 16 bits.
        FromHalf = xe_from_half(I32) -> F32: Arithmetic(2), Pure, WithArguments, Save, ANY;

        /// `(image, coordinates, x, y, z)`: the bits of a storage image's texel. `coordinates`
        /// says how many of the three count.
        ImageLoad = xe_image_load(I32, [< 4], I32, I32, I32) -> I32 I32 I32 I32:
            ImageRead, Reads, ByLane, Save, ANY;
        /// `(image, coordinates, x, y, z, r, g, b, a)`: writes the bits of a texel.
        ImageStore = xe_image_store(I32, [< 4], I32, I32, I32, I32, I32, I32, I32):
            ImageWrite, Acts, Never, Save, ANY;
        /// As [`Self::ImageLoad`], but it sees the coherent stores of all other invocations.
        CoherentImageLoad = xe_coherent_image_load(I32, [< 4], I32, I32, I32) -> I32 I32 I32 I32:
            ImageRead, Acts, ByLane, Save, ANY;
        /// As [`Self::ImageStore`], but all other invocations can see it without a fence.
        CoherentImageStore = xe_coherent_image_store(I32, [< 4], I32, I32, I32, I32, I32, I32, I32):
            ImageWrite, Acts, Never, Save, ANY;
        /// `(image, operation, coordinates, x, y, z, operand, expected)`: updates a texel of one
        /// dword, and gives its old value. `operation` is an [`ImageAtomicOp`](crate::ImageAtomicOp).
        ImageAtomic = xe_image_atomic(I32, [< IMAGE_ATOMICS], [< 4], I32, I32, I32, I32, I32) -> I32:
            ImageWrite, Acts, ByLane, Save, ANY;
        /// As [`Self::ImageAtomic`], for a texel of 64 bits. On Xe-HPG the handle must come straight
        /// from [`Self::DescriptorImage`], of a [`WideImage`](crate::Descriptor::WideImage).
        ImageAtomic64 = xe_image_atomic64(I32, [< IMAGE_ATOMICS], [< 4], I32, I32, I32, I64, I64)
            -> I64: ImageWrite, Acts, ByLane, Save, ANY;
        /// `(image, coordinates, x, y, z, addend)`: adds to a texel of one float, and gives its old
        /// value.
        ImageAtomicFadd = xe_image_atomic_fadd(I32, [< 4], I32, I32, I32, F32) -> F32:
            ImageWrite, Acts, ByLane, Save, ANY;
        /// `(image)`: the number of samples in each texel.
        ImageSampleCount = xe_image_sample_count(I32) -> I32: Texture, Pure, ByLane, Save, ANY;
        /// `(image, coordinates, x, y, layer, sample)`: the bits of one sample of a multisampled
        /// image.
        ImageFetchSample = xe_image_fetch_sample(I32, [< 4], I32, I32, I32, I32) -> I32 I32 I32 I32:
            Texture, Pure, ByLane, Save, ANY;
        /// `(image, level)`: width, height, depth or layers, and the number of levels.
        ImageSize = xe_image_size(I32, I32) -> I32 I32 I32 I32: Texture, Pure, ByLane, Save, ANY;
        /// `(image, coordinates, x, y, z, level)`: the bits of a sampled image's texel.
        ImageFetch = xe_image_fetch(I32, [< 4], I32, I32, I32, I32) -> I32 I32 I32 I32:
            Texture, Pure, ByLane, Save, ANY;
        /// `(image, sampler, offsets, coordinates, u, v, r, layer, level)`: the bits of a filtered
        /// sample. `offsets` holds signed 4-bit texel offsets for u, v and r, from the top.
        ImageSample = xe_image_sample(I32, I32, I32, [< 5], F32, F32, F32, F32, F32)
            -> I32 I32 I32 I32: Sample, Pure, ByLane, Save, ANY;
        /// `(image, sampler, offsets, coordinates, u, v, r, layer, level, reference)`: as
        /// [`Self::ImageSample`], but it filters the results of the sampler's depth comparison.
        ImageSampleCompare = xe_image_sample_compare(
            I32, I32, I32, [< 5], F32, F32, F32, F32, F32, F32
        ) -> F32: Sample, Pure, ByLane, Save, ANY;
        /// `(image, sampler, offsets, coordinates, u, v, r, layer, channel)`: one channel of the
        /// four texels that a linear filter would blend at level 0, in Vulkan's order.
        ImageGather = xe_image_gather(I32, I32, I32, [< 5], F32, F32, F32, F32, [< 4])
            -> I32 I32 I32 I32: Sample, Pure, ByLane, Save, ANY;
        /// `(image, sampler, offsets, coordinates, u, v, r, layer, level, channel)`: as
        /// [`Self::ImageGather`], in the nearest level. Only Xe2 has it.
        ImageGatherLevel = xe_image_gather_level(I32, I32, I32, [< 5], F32, F32, F32, F32, F32, [< 4])
            -> I32 I32 I32 I32: Sample, Pure, ByLane, Save, ANY;
        /// `(image, sampler, offsets, coordinates, u, v, r, layer, reference)`: the depth
        /// comparison of each of the four texels of [`Self::ImageGather`].
        ImageGatherCompare = xe_image_gather_compare(I32, I32, I32, [< 5], F32, F32, F32, F32, F32)
            -> F32 F32 F32 F32: Sample, Pure, ByLane, Save, ANY;
        /// `(image, sampler, offsets, coordinates, u, du/dx, du/dy, v, dv/dx, dv/dy, least level)`:
        /// as [`Self::ImageSample`], for an image of one or two dimensions without layers. The
        /// gradients choose the level and the anisotropy.
        ImageSampleGradients = xe_image_sample_gradients(
            I32, I32, I32, [< 3], F32, F32, F32, F32, F32, F32, F32
        ) -> I32 I32 I32 I32: Sample, Pure, ByLane, Save, ANY;
        /// As [`Self::ImageSampleGradients`], with the reference of a depth comparison in place of
        /// the least level.
        ImageSampleGradientsCompare = xe_image_sample_gradients_compare(
            I32, I32, I32, [< 3], F32, F32, F32, F32, F32, F32, F32
        ) -> F32: Sample, Pure, ByLane, Save, ANY;
        /// `(image, sampler, coordinates, u, v, r)`: the level that a sample would read, and that
        /// level before it is clamped or rounded. The gradients are the differences within each quad
        /// of lanes, which must all be active and have the same handles.
        ImageLevel = xe_image_level(I32, I32, [< 4], F32, F32, F32) -> F32 F32:
            Sample, Reads, ByLane, Save, ANY, Convergent;

        /// 1 if the texel that [`Self::ImageFetch`] reads with these arguments is resident, else 0.
        /// It takes a storage image too.
        ImageFetchResident = xe_image_fetch_resident(I32, [< 4], I32, I32, I32, I32) -> I32:
            Texture, Pure, ByLane, Save, ANY;
        /// As [`Self::ImageFetchResident`], for [`Self::ImageFetchSample`].
        ImageFetchSampleResident = xe_image_fetch_sample_resident(I32, [< 4], I32, I32, I32, I32)
            -> I32: Texture, Pure, ByLane, Save, ANY;
        /// 1 if all texels that [`Self::ImageSample`] reads with these arguments are resident, else 0.
        ImageSampleResident = xe_image_sample_resident(I32, I32, I32, [< 5], F32, F32, F32, F32, F32)
            -> I32: Sample, Pure, ByLane, Save, ANY;
        /// As [`Self::ImageSampleResident`], for [`Self::ImageSampleGradients`].
        ImageSampleGradientsResident = xe_image_sample_gradients_resident(
            I32, I32, I32, [< 3], F32, F32, F32, F32, F32, F32, F32
        ) -> I32: Sample, Pure, ByLane, Save, ANY;
        /// As [`Self::ImageSampleResident`], for [`Self::ImageGather`].
        ImageGatherResident = xe_image_gather_resident(I32, I32, I32, [< 5], F32, F32, F32, F32, [< 4])
            -> I32: Sample, Pure, ByLane, Save, ANY;
    }

    "pipeline" {
        /// `(structure, flags, cull_mask, sbt_offset, sbt_stride, miss_index, origin × 3, t_min,
        /// direction × 3, t_max, payload)`: traces a ray and runs its shaders. The payload is the
        /// address of a stack slot, or the incoming payload.
        TraceRay = xe_trace_ray(
            I64, I32, I32, I32, I32, I32, F32, F32, F32, F32, F32, F32, F32, F32, I64
        ): ShaderCall, Barrier, Never, Save, TRACING;
        /// `(index, data)`: runs a callable shader. `data` is given as a payload is.
        ExecuteCallable = xe_execute_callable(I32, I64): ShaderCall, Barrier, Never, Save, CALLING;
        /// `(t, kind)`: reports a hit with the current attributes; 1 if it was accepted.
        ReportIntersection = xe_report_intersection(F32, I32) -> I8:
            Report, Barrier, ByLane, Save, INTERSECTION;
        /// `()`: ends an any-hit shader and rejects the candidate. Nothing after it runs.
        IgnoreIntersection = xe_ignore_intersection(): Verdict, Barrier, Never, Save, ANY_HIT;
        /// `()`: ends an any-hit shader, accepts the candidate and ends the traversal. Nothing
        /// after it runs.
        TerminateRay = xe_terminate_ray(): Verdict, Barrier, Never, Save, ANY_HIT;
        /// `()`: the address of the caller's payload or callable data.
        IncomingPayloadPtr = xe_incoming_payload_ptr() -> I64:
            Builtin, Pure, ByLane, Save, WITH_PAYLOAD;
        /// `()`: the address of the 32 bytes of hit attributes.
        HitAttributePtr = xe_hit_attribute_ptr() -> I64:
            Builtin, Pure, ByLane, Save, WITH_PRIMITIVE;

        /// `(axis)`: the launch ID.
        LaunchId = xe_launch_id([< 3]) -> I32: Launch, Pure, ByLane, Load, WITH_STACK_ID;
        /// `(axis)`: the launch size.
        LaunchSize = xe_launch_size([< 3]) -> I32: Launch, Pure, Never, Cheap, WITH_STACK_ID;
        /// `(axis)`: the invocation's ID in its workgroup.
        LocalId = xe_local_id([< 3]) -> I32: Launch, Pure, ByLane, Save, COMPUTE;
        /// `(axis)`: the invocation's ID in the whole dispatch.
        GlobalId = xe_global_id([< 3]) -> I32: Launch, Pure, ByLane, Save, COMPUTE;
        /// `(axis)`: the size of a workgroup.
        WorkgroupSize = xe_workgroup_size([< 3]) -> I32: Launch, Pure, Never, Save, COMPUTE;
        /// `(axis)`: the number of workgroups in the dispatch.
        WorkgroupCount = xe_workgroup_count([< 3]) -> I32: Launch, Pure, Never, Save, COMPUTE;
        /// `()`: 1 if the target has Xe3's layout of rays, hits and globals. It is a constant.
        HasIndexedRays = xe_has_indexed_rays() -> I8: Launch, Pure, Never, Cheap, ANY;
        /// `(axis)`: the ray's origin in world space.
        WorldRayOrigin = xe_world_ray_origin([< 3]) -> F32: Builtin, Pure, ByLane, Save, WITH_RAY;
        /// `(axis)`: the ray's direction in world space.
        WorldRayDirection = xe_world_ray_direction([< 3]) -> F32:
            Builtin, Pure, ByLane, Save, WITH_RAY;
        /// `(axis)`: the ray's origin in object space.
        ObjectRayOrigin = xe_object_ray_origin([< 3]) -> F32:
            Builtin, Pure, ByLane, Save, WITH_PRIMITIVE;
        /// `(axis)`: the ray's direction in object space.
        ObjectRayDirection = xe_object_ray_direction([< 3]) -> F32:
            Builtin, Pure, ByLane, Save, WITH_PRIMITIVE;
        /// `()`: where the ray's interval starts.
        RayTMin = xe_ray_t_min() -> F32: Builtin, Pure, ByLane, Save, WITH_RAY;
        /// `()`: where the ray's interval ends now: at the hit, if there is one.
        RayTMax = xe_ray_t_max() -> F32: Builtin, Reads, ByLane, Save, WITH_RAY;
        /// `()`: the flags that the ray was traced with.
        RayFlags = xe_ray_flags() -> I32: Builtin, Pure, ByLane, Save, WITH_RAY;
        /// `()`: the mask that the ray was traced with.
        CullMask = xe_cull_mask() -> I32: Builtin, Pure, ByLane, Save, WITH_RAY;
        /// `()`: 0xFE or 0xFF for a triangle's front or back, or the reported kind.
        HitKind = xe_hit_kind() -> I32: Builtin, Pure, ByLane, Save, WITH_HIT;
        /// `()`: the primitive's index in its geometry.
        PrimitiveId = xe_primitive_id() -> I32: Builtin, Pure, ByLane, Save, WITH_PRIMITIVE;
        /// `()`: the geometry's index in its bottom-level structure.
        GeometryIndex = xe_geometry_index() -> I32: Builtin, Pure, ByLane, Save, WITH_PRIMITIVE;
        /// `()`: the instance's index in the top-level structure.
        InstanceId = xe_instance_id() -> I32: Builtin, Pure, ByLane, Save, WITH_PRIMITIVE;
        /// `()`: the instance's custom index.
        InstanceCustomIndex = xe_instance_custom_index() -> I32:
            Builtin, Pure, ByLane, Save, WITH_PRIMITIVE;
        /// `(column, row)`: an element of the instance's transform.
        ObjectToWorld = xe_object_to_world([< 4], [< 3]) -> F32:
            Builtin, Pure, ByLane, Save, WITH_PRIMITIVE;
        /// `(column, row)`: an element of the inverse of the instance's transform.
        WorldToObject = xe_world_to_object([< 4], [< 3]) -> F32:
            Builtin, Pure, ByLane, Save, WITH_PRIMITIVE;
        /// `(vertex, axis)`: a corner of the triangle, in object space.
        TriangleVertex = xe_triangle_vertex([< 3], [< 3]) -> F32:
            Builtin, Pure, ByLane, Save, WITH_HIT;

        /// `(query, structure, flags, cull_mask, origin × 3, t_min, direction × 3, t_max)`: starts
        /// a ray query. Any stack slot of its own names a query; only its address matters.
        QueryInitialize = xe_query_initialize(
            I64, I64, I32, I32, F32, F32, F32, F32, F32, F32, F32, F32
        ): Query, Acts, Never, Save, ANY;
        /// `(query)`: traverses on; 1 if it stopped at a candidate.
        QueryProceed = xe_query_proceed(I64) -> I8: Query, Acts, ByLane, Save, ANY;
        /// `(query)`: commits the candidate triangle.
        QueryConfirm = xe_query_confirm(I64): Query, Acts, Never, Save, ANY;
        /// `(query, t)`: commits a hit on the candidate AABB.
        QueryGenerate = xe_query_generate(I64, F32): Query, Acts, Never, Save, ANY;
        /// `(query)`: ends the traversal.
        QueryTerminate = xe_query_terminate(I64): Query, Acts, Never, Save, ANY;
        /// `(query)`: promises that the query is initialized again before any other use.
        QueryDiscard = xe_query_discard(I64): Query, Acts, Never, Save, ANY;
        /// `(query, axis)`: the ray's origin in world space.
        QueryWorldRayOrigin = xe_query_world_ray_origin(I64, [< 3]) -> F32:
            Query, Reads, ByLane, Save, ANY;
        /// `(query, axis)`: the ray's direction in world space.
        QueryWorldRayDirection = xe_query_world_ray_direction(I64, [< 3]) -> F32:
            Query, Reads, ByLane, Save, ANY;
        /// `(query)`: where the ray's interval starts.
        QueryRayTMin = xe_query_ray_t_min(I64) -> F32: Query, Reads, ByLane, Save, ANY;
        /// `(query)`: the ray's flags.
        QueryRayFlags = xe_query_ray_flags(I64) -> I32: Query, Reads, ByLane, Save, ANY;
        /// `(query)`: 1 if the candidate AABB is opaque.
        QueryCandidateOpaque = xe_query_candidate_opaque(I64) -> I8:
            Query, Reads, ByLane, Save, ANY;
        /// `(query, committed)`: for a candidate, 0 triangle or 1 AABB; for the committed hit,
        /// 0 none, 1 triangle or 2 generated.
        QueryType = xe_query_type(I64, [< 2]) -> I32: Query, Reads, ByLane, Save, ANY;
        /// `(query, committed)`: the distance of the hit.
        QueryT = xe_query_t(I64, [< 2]) -> F32: Query, Reads, ByLane, Save, ANY;
        /// `(query, committed, which)`: the weight of the second or third vertex.
        QueryBarycentric = xe_query_barycentric(I64, [< 2], [< 2]) -> F32:
            Query, Reads, ByLane, Save, ANY;
        /// `(query, committed)`: 1 if the triangle faces the ray.
        QueryFrontFace = xe_query_front_face(I64, [< 2]) -> I8: Query, Reads, ByLane, Save, ANY;
        /// `(query, committed)`: as [`Self::PrimitiveId`].
        QueryPrimitiveId = xe_query_primitive_id(I64, [< 2]) -> I32:
            Query, Reads, ByLane, Save, ANY;
        /// `(query, committed)`: as [`Self::GeometryIndex`].
        QueryGeometryIndex = xe_query_geometry_index(I64, [< 2]) -> I32:
            Query, Reads, ByLane, Save, ANY;
        /// `(query, committed)`: as [`Self::InstanceId`].
        QueryInstanceId = xe_query_instance_id(I64, [< 2]) -> I32: Query, Reads, ByLane, Save, ANY;
        /// `(query, committed)`: as [`Self::InstanceCustomIndex`].
        QueryInstanceCustomIndex = xe_query_instance_custom_index(I64, [< 2]) -> I32:
            Query, Reads, ByLane, Save, ANY;
        /// `(query, committed)`: the instance's first hit record.
        QueryInstanceSbtOffset = xe_query_instance_sbt_offset(I64, [< 2]) -> I32:
            Query, Reads, ByLane, Save, ANY;
        /// `(query, committed, axis)`: as [`Self::ObjectRayOrigin`].
        QueryObjectRayOrigin = xe_query_object_ray_origin(I64, [< 2], [< 3]) -> F32:
            Query, Reads, ByLane, Save, ANY;
        /// `(query, committed, axis)`: as [`Self::ObjectRayDirection`].
        QueryObjectRayDirection = xe_query_object_ray_direction(I64, [< 2], [< 3]) -> F32:
            Query, Reads, ByLane, Save, ANY;
        /// `(query, committed, column, row)`: as [`Self::ObjectToWorld`].
        QueryObjectToWorld = xe_query_object_to_world(I64, [< 2], [< 4], [< 3]) -> F32:
            Query, Reads, ByLane, Save, ANY;
        /// `(query, committed, column, row)`: as [`Self::WorldToObject`].
        QueryWorldToObject = xe_query_world_to_object(I64, [< 2], [< 4], [< 3]) -> F32:
            Query, Reads, ByLane, Save, ANY;
        /// `(query, committed, vertex, axis)`: as [`Self::TriangleVertex`].
        QueryTriangleVertex = xe_query_triangle_vertex(I64, [< 2], [< 3], [< 3]) -> F32:
            Query, Reads, ByLane, Save, ANY;

        /// `(number)`: the address of a read-only copy of the function's constant of that number.
        ConstantAddress = xe_constant_address([< u32::MAX]) -> I64:
            Constant, Pure, Never, Save, ANY;
        /// `(number, values..)`: prints the values, in the format that the function's constant of that
        /// number holds. Its declaration can have any further parameters.
        Printf = xe_printf([< u32::MAX]): Constant, Barrier, Never, Save, ANY;
        /// `(set, binding, index)`: the address of a bound buffer or acceleration structure.
        DescriptorAddress = xe_descriptor_address([< SETS], [< BINDINGS], I32) -> I64:
            Descriptor, Pure, WithArguments, Cheap, ANY;
        /// `(set, binding, index)`: the size of a bound buffer, in bytes.
        DescriptorSize = xe_descriptor_size([< SETS], [< BINDINGS], I32) -> I32:
            Descriptor, Pure, WithArguments, Cheap, ANY;
        /// `(set, binding, index)`: the handle of a bound image.
        DescriptorImage = xe_descriptor_image([< SETS], [< BINDINGS], I32) -> I32:
            Descriptor, Pure, WithArguments, Cheap, ANY;
        /// `(set, binding, index)`: the handle of a bound sampler.
        DescriptorSampler = xe_descriptor_sampler([< SETS], [< BINDINGS], I32) -> I32:
            Descriptor, Pure, WithArguments, Cheap, ANY;
        /// `(set, binding, index, dword)`: a quarter of a [descriptor](crate::Descriptor::bytes).
        DescriptorDword = xe_descriptor_dword([< SETS], [< BINDINGS], I32, [< 4]) -> I32:
            Descriptor, Pure, WithArguments, Cheap, ANY;
    }
}
