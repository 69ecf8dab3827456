//! Intrinsics for users of `cranelift-frontend`.

use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Constant, Inst, InstBuilder, Type, Value};
use cranelift_frontend::FunctionBuilder;

use super::{FloatMode, ImageAtomicOp, Intrinsic, SubgroupOp};

/// The ray of a trace or of a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ray {
    /// i64: the top-level acceleration structure.
    pub structure: Value,
    /// i32: SPIR-V's ray flags.
    pub flags: Value,
    /// i32: an instance is seen if its mask shares a bit with this.
    pub cull_mask: Value,
    /// f32
    pub origin: [Value; 3],
    /// f32
    pub t_min: Value,
    /// f32
    pub direction: [Value; 3],
    /// f32
    pub t_max: Value,
}

impl Ray {
    /// The arguments of either intrinsic; only a trace has `indices`.
    fn arguments(&self, indices: &[Value]) -> Vec<Value> {
        let head = [self.structure, self.flags, self.cull_mask];
        [&head, indices, &self.origin, &[self.t_min], &self.direction, &[self.t_max]].concat()
    }
}

/// Which shader records a trace runs. Each is an i32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RecordIndices {
    /// Added to every hit record's index.
    pub sbt_offset: Value,
    /// The hit records from one geometry to the next.
    pub sbt_stride: Value,
    /// The miss record.
    pub miss_index: Value,
}

/// An argument: a value, or a number that becomes an `iconst.i32`.
trait Argument {
    fn value(self, builder: &mut FunctionBuilder) -> Value;
}

impl Argument for Value {
    fn value(self, _: &mut FunctionBuilder) -> Value {
        self
    }
}

impl Argument for u32 {
    fn value(self, builder: &mut FunctionBuilder) -> Value {
        builder.ins().iconst(I32, i64::from(self))
    }
}

impl Argument for bool {
    fn value(self, builder: &mut FunctionBuilder) -> Value {
        u32::from(self).value(builder)
    }
}

impl Argument for SubgroupOp {
    fn value(self, builder: &mut FunctionBuilder) -> Value {
        (self as u32).value(builder)
    }
}

impl Argument for ImageAtomicOp {
    fn value(self, builder: &mut FunctionBuilder) -> Value {
        (self as u32).value(builder)
    }
}

impl Argument for FloatMode {
    fn value(self, builder: &mut FunctionBuilder) -> Value {
        self.bits().value(builder)
    }
}

impl Argument for Constant {
    fn value(self, builder: &mut FunctionBuilder) -> Value {
        self.as_u32().value(builder)
    }
}

/// What a method's parameter gives its intrinsic: one argument, or an array of them.
trait Arguments {
    fn append(self, builder: &mut FunctionBuilder, list: &mut Vec<Value>);
}

impl<T: Argument> Arguments for T {
    fn append(self, builder: &mut FunctionBuilder, list: &mut Vec<Value>) {
        list.push(self.value(builder));
    }
}

impl<const N: usize> Arguments for [Value; N] {
    fn append(self, _: &mut FunctionBuilder, list: &mut Vec<Value>) {
        list.extend(self);
    }
}

/// Converts the results of a call to the return type of its method.
trait Results {
    fn of(results: &[Value]) -> Self;
}

impl Results for () {
    fn of(_: &[Value]) {}
}

impl Results for Value {
    fn of(results: &[Value]) -> Self {
        results[0]
    }
}

impl<const N: usize> Results for [Value; N] {
    fn of(results: &[Value]) -> Self {
        std::array::from_fn(|index| results[index])
    }
}

/// Keeps others from implementing [`XeBuilder`], so that it can gain methods.
#[expect(unnameable_types)]
pub trait Sealed {}

impl Sealed for FunctionBuilder<'_> {}

macro_rules! builder {
    ($($intrinsic:ident = $method:ident($($argument:ident: $ty:ty),*) $(-> $result:ty)?;)*) => {
        /// Extends [`FunctionBuilder`] with xelift's intrinsics.
        ///
        /// ```
        /// use xelift::cranelift_codegen::ir::{Function, InstBuilder, MemFlagsData};
        /// use xelift::cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
        /// use xelift::{Shader, Stage, XeBuilder};
        ///
        /// // A miss shader that writes the end of its ray into the payload.
        /// let (mut function, mut context) = (Function::new(), FunctionBuilderContext::new());
        /// let mut builder = FunctionBuilder::new(&mut function, &mut context);
        /// let block = builder.create_block();
        /// builder.switch_to_block(block);
        /// let (t, payload) = (builder.ray_t_max(), builder.incoming_payload_ptr());
        /// builder.ins().store(MemFlagsData::trusted(), t, payload, 0);
        /// builder.ins().return_(&[]);
        /// let shader = Shader::new(function, Stage::Miss);
        /// ```
        #[expect(clippy::too_many_arguments, reason = "methods mirror their intrinsics")]
        #[expect(clippy::wrong_self_convention, reason = "methods have their intrinsics' names")]
        pub trait XeBuilder: Sealed {
            /// Calls any intrinsic. `result` is as for [`Intrinsic::import`].
            fn intrinsic(&mut self, intrinsic: Intrinsic, result: Option<Type>, args: &[Value]) -> Inst;

            /// Calls [`Intrinsic::RuntimeValue`].
            fn runtime_value(&mut self, ty: Type, first: u32) -> Value;

            /// Calls [`Intrinsic::Printf`].
            fn printf(&mut self, format: &str, values: &[Value]);

            /// Calls [`Intrinsic::RuntimeElement`].
            fn runtime_element(&mut self, ty: Type, first: u32, count: u32, index: Value) -> Value;

            /// Calls [`Intrinsic::TraceRay`].
            fn trace_ray(&mut self, ray: &Ray, records: RecordIndices, payload: Value) {
                let indices = [records.sbt_offset, records.sbt_stride, records.miss_index];
                let arguments = [ray.arguments(&indices), vec![payload]].concat();
                self.intrinsic(Intrinsic::TraceRay, None, &arguments);
            }

            /// Calls [`Intrinsic::QueryInitialize`].
            fn query_initialize(&mut self, query: Value, ray: &Ray) {
                let arguments = [vec![query], ray.arguments(&[])].concat();
                self.intrinsic(Intrinsic::QueryInitialize, None, &arguments);
            }

            $(
                #[doc = concat!("Calls [`Intrinsic::", stringify!($intrinsic), "`].")]
                fn $method(&mut self, $($argument: $ty),*) $(-> $result)?;
            )*
        }

        // An intrinsic without a method leaves this match incomplete, which does not compile.
        const _: fn(Intrinsic) = |intrinsic| match intrinsic {
            Intrinsic::RuntimeValue | Intrinsic::RuntimeElement | Intrinsic::Printf => {}
            Intrinsic::TraceRay | Intrinsic::QueryInitialize => {}
            $(Intrinsic::$intrinsic)|* => {}
        };

        impl XeBuilder for FunctionBuilder<'_> {
            fn intrinsic(&mut self, intrinsic: Intrinsic, result: Option<Type>, args: &[Value]) -> Inst {
                let callee = intrinsic.import(&mut self.func.dfg, result);
                self.ins().call(callee, args)
            }

            fn printf(&mut self, format: &str, values: &[Value]) {
                let dfg = &mut self.func.dfg;
                let format = dfg.constants.insert(format.bytes().chain([0]).collect());
                let types = Vec::from_iter(values.iter().map(|&value| dfg.value_type(value)));
                let callee = Intrinsic::import_printf(dfg, &types);
                let arguments = [&[format.value(self)], values].concat();
                self.ins().call(callee, &arguments);
            }

            fn runtime_value(&mut self, ty: Type, first: u32) -> Value {
                let arguments = [first.value(self)];
                let call = self.intrinsic(Intrinsic::RuntimeValue, Some(ty), &arguments);
                self.inst_results(call)[0]
            }

            fn runtime_element(&mut self, ty: Type, first: u32, count: u32, index: Value) -> Value {
                let arguments = [first.value(self), count.value(self), index];
                let call = self.intrinsic(Intrinsic::RuntimeElement, Some(ty), &arguments);
                self.inst_results(call)[0]
            }

            $(fn $method(&mut self, $($argument: $ty),*) $(-> $result)? {
                let arguments = &mut Vec::new();
                $($argument.append(self, arguments);)*
                let ty = arguments.first().map(|&first| self.func.dfg.value_type(first));
                let call = self.intrinsic(Intrinsic::$intrinsic, ty, arguments);
                Results::of(self.inst_results(call))
            })*
        }
    };
}

builder! {
    GlobalPtr = global_ptr() -> Value;
    LocalPtr = local_ptr() -> Value;
    AsyncStackPtr = async_stack_ptr() -> Value;
    SyncStackPtr = sync_stack_ptr() -> Value;
    SwStackPtr = sw_stack_ptr() -> Value;
    HotZonePtr = hot_zone_ptr() -> Value;
    TraceAsync = trace_async(globals: Value, control: Value);
    TraceSync = trace_sync(globals: Value, control: Value);
    BtdSpawn = btd_spawn(globals: Value, record: Value);
    InlineData = inline_data(qword: u32) -> Value;
    StackIdRelease = stack_id_release();
    StackIdReleaseIf = stack_id_release_if(condition: Value);
    Fence = fence();
    ImageFence = image_fence();
    DeviceImageFence = device_image_fence();
    InLaunch = in_launch() -> Value;
    WalkerLaunchId = walker_launch_id(axis: u32) -> Value;
    Clock = clock() -> Value;

    ApproxRecip = approx_recip(x: Value) -> Value;
    ApproxSqrt = approx_sqrt(x: Value) -> Value;
    ApproxRsqrt = approx_rsqrt(x: Value) -> Value;
    ApproxExp2 = approx_exp2(x: Value) -> Value;
    ApproxLog2 = approx_log2(x: Value) -> Value;
    ApproxSin = approx_sin(x: Value) -> Value;
    ApproxCos = approx_cos(x: Value) -> Value;
    MinNum = min_num(a: Value, b: Value) -> Value;
    MaxNum = max_num(a: Value, b: Value) -> Value;
    MinNumF16 = min_num_f16(a: Value, b: Value) -> Value;
    MaxNumF16 = max_num_f16(a: Value, b: Value) -> Value;
    ModalFmaF32 = modal_fma_f32(mode: FloatMode, a: Value, b: Value, c: Value) -> Value;
    ModalFmaF16 = modal_fma_f16(mode: FloatMode, a: Value, b: Value, c: Value) -> Value;
    ModalFmaF64 = modal_fma_f64(mode: FloatMode, a: Value, b: Value, c: Value) -> Value;
    Fract = fract(x: Value) -> Value;
    ToHalf = to_half(x: Value) -> Value;
    FromHalf = from_half(bits: Value) -> Value;

    LoopToken = loop_token() -> Value;
    KeepInLoop = keep_in_loop(token: Value);
    SubgroupSize = subgroup_size() -> Value;
    LaneIndex = lane_index() -> Value;
    Ballot = ballot(condition: Value) -> Value;
    Elect = elect() -> Value;
    VoteAny = vote_any(condition: Value) -> Value;
    VoteAll = vote_all(condition: Value) -> Value;
    VoteEqual = vote_equal(value: Value) -> Value;
    FirstLane = first_lane(value: Value) -> Value;
    Shuffle = shuffle(value: Value, lane: Value) -> Value;
    ShuffleXor = shuffle_xor(value: Value, mask: Value) -> Value;
    ShuffleUp = shuffle_up(value: Value, delta: Value) -> Value;
    ShuffleDown = shuffle_down(value: Value, delta: Value) -> Value;
    Rotate = rotate(value: Value, delta: Value, cluster_size: u32) -> Value;
    QuadBroadcast = quad_broadcast(value: Value, index: Value) -> Value;
    Reduce = reduce(value: Value, op: SubgroupOp) -> Value;
    ClusteredReduce = clustered_reduce(value: Value, op: SubgroupOp, cluster_size: u32) -> Value;
    InclusiveScan = inclusive_scan(value: Value, op: SubgroupOp) -> Value;
    ExclusiveScan = exclusive_scan(value: Value, op: SubgroupOp) -> Value;

    ExecuteCallable = execute_callable(index: Value, data: Value);
    ReportIntersection = report_intersection(t: Value, kind: Value) -> Value;
    IgnoreIntersection = ignore_intersection();
    TerminateRay = terminate_ray();
    IncomingPayloadPtr = incoming_payload_ptr() -> Value;
    HitAttributePtr = hit_attribute_ptr() -> Value;

    LaunchId = launch_id(axis: u32) -> Value;
    LaunchSize = launch_size(axis: u32) -> Value;
    WorldRayOrigin = world_ray_origin(axis: u32) -> Value;
    WorldRayDirection = world_ray_direction(axis: u32) -> Value;
    ObjectRayOrigin = object_ray_origin(axis: u32) -> Value;
    ObjectRayDirection = object_ray_direction(axis: u32) -> Value;
    RayTMin = ray_t_min() -> Value;
    RayTMax = ray_t_max() -> Value;
    RayFlags = ray_flags() -> Value;
    CullMask = cull_mask() -> Value;
    HitKind = hit_kind() -> Value;
    PrimitiveId = primitive_id() -> Value;
    GeometryIndex = geometry_index() -> Value;
    InstanceId = instance_id() -> Value;
    InstanceCustomIndex = instance_custom_index() -> Value;
    ObjectToWorld = object_to_world(column: u32, row: u32) -> Value;
    WorldToObject = world_to_object(column: u32, row: u32) -> Value;
    TriangleVertex = triangle_vertex(vertex: u32, axis: u32) -> Value;

    HasIndexedRays = has_indexed_rays() -> Value;

    WorkgroupId = workgroup_id(axis: u32) -> Value;
    WorkgroupSize = workgroup_size(axis: u32) -> Value;
    WorkgroupCount = workgroup_count(axis: u32) -> Value;
    LocalId = local_id(axis: u32) -> Value;
    LocalIndex = local_index() -> Value;
    GlobalId = global_id(axis: u32) -> Value;
    SubgroupId = subgroup_id() -> Value;
    SubgroupCount = subgroup_count() -> Value;
    SharedPtr = shared_ptr() -> Value;
    WorkgroupBarrier = workgroup_barrier();
    SharedFence = shared_fence();
    WorkgroupFence = workgroup_fence();
    WorkgroupImageFence = workgroup_image_fence();

    QueryProceed = query_proceed(query: Value) -> Value;
    QueryConfirm = query_confirm(query: Value);
    QueryGenerate = query_generate(query: Value, t: Value);
    QueryTerminate = query_terminate(query: Value);
    QueryDiscard = query_discard(query: Value);
    QueryWorldRayOrigin = query_world_ray_origin(query: Value, axis: u32) -> Value;
    QueryWorldRayDirection = query_world_ray_direction(query: Value, axis: u32) -> Value;
    QueryRayTMin = query_ray_t_min(query: Value) -> Value;
    QueryRayFlags = query_ray_flags(query: Value) -> Value;
    QueryCandidateOpaque = query_candidate_opaque(query: Value) -> Value;
    QueryType = query_type(query: Value, committed: bool) -> Value;
    QueryT = query_t(query: Value, committed: bool) -> Value;
    QueryBarycentric = query_barycentric(query: Value, committed: bool, which: u32) -> Value;
    QueryFrontFace = query_front_face(query: Value, committed: bool) -> Value;
    QueryPrimitiveId = query_primitive_id(query: Value, committed: bool) -> Value;
    QueryGeometryIndex = query_geometry_index(query: Value, committed: bool) -> Value;
    QueryInstanceId = query_instance_id(query: Value, committed: bool) -> Value;
    QueryInstanceCustomIndex = query_instance_custom_index(query: Value, committed: bool) -> Value;
    QueryInstanceSbtOffset = query_instance_sbt_offset(query: Value, committed: bool) -> Value;
    QueryObjectRayOrigin = query_object_ray_origin(query: Value, committed: bool, axis: u32) -> Value;
    QueryObjectRayDirection =
        query_object_ray_direction(query: Value, committed: bool, axis: u32) -> Value;
    QueryObjectToWorld =
        query_object_to_world(query: Value, committed: bool, column: u32, row: u32) -> Value;
    QueryWorldToObject =
        query_world_to_object(query: Value, committed: bool, column: u32, row: u32) -> Value;
    QueryTriangleVertex =
        query_triangle_vertex(query: Value, committed: bool, vertex: u32, axis: u32) -> Value;

    ImageLoad = image_load(image: Value, coordinates: u32, at: [Value; 3]) -> [Value; 4];
    ImageStore = image_store(image: Value, coordinates: u32, at: [Value; 3], texel: [Value; 4]);
    CoherentImageLoad = coherent_image_load(image: Value, coordinates: u32, at: [Value; 3]) -> [Value; 4];
    CoherentImageStore =
        coherent_image_store(image: Value, coordinates: u32, at: [Value; 3], texel: [Value; 4]);
    ImageAtomic = image_atomic(
        image: Value, op: ImageAtomicOp, coordinates: u32, at: [Value; 3], operand: Value, expected: Value
    ) -> Value;
    ImageAtomic64 = image_atomic64(
        image: Value, op: ImageAtomicOp, coordinates: u32, at: [Value; 3], operand: Value, expected: Value
    ) -> Value;
    ImageAtomicFadd =
        image_atomic_fadd(image: Value, coordinates: u32, at: [Value; 3], addend: Value) -> Value;
    ImageSize = image_size(image: Value, level: Value) -> [Value; 4];
    ImageSampleCount = image_sample_count(image: Value) -> Value;
    ImageFetch = image_fetch(image: Value, coordinates: u32, at: [Value; 3], level: Value) -> [Value; 4];
    ImageFetchSample =
        image_fetch_sample(image: Value, coordinates: u32, at: [Value; 3], sample: Value) -> [Value; 4];
    ImageSample = image_sample(
        image: Value, sampler: Value, offsets: Value, coordinates: u32, at: [Value; 4], level: Value
    ) -> [Value; 4];
    ImageSampleCompare = image_sample_compare(
        image: Value, sampler: Value, offsets: Value, coordinates: u32, at: [Value; 4], level: Value,
        reference: Value
    ) -> Value;
    ImageSampleGradients = image_sample_gradients(
        image: Value, sampler: Value, offsets: Value, coordinates: u32, u: [Value; 3], v: [Value; 3],
        least_level: Value
    ) -> [Value; 4];
    ImageSampleGradientsCompare = image_sample_gradients_compare(
        image: Value, sampler: Value, offsets: Value, coordinates: u32, u: [Value; 3], v: [Value; 3],
        reference: Value
    ) -> Value;
    ImageGather = image_gather(
        image: Value, sampler: Value, offsets: Value, coordinates: u32, at: [Value; 4], channel: u32
    ) -> [Value; 4];
    ImageGatherLevel = image_gather_level(
        image: Value, sampler: Value, offsets: Value, coordinates: u32, at: [Value; 4], level: Value, channel: u32
    ) -> [Value; 4];
    ImageGatherCompare = image_gather_compare(
        image: Value, sampler: Value, offsets: Value, coordinates: u32, at: [Value; 4], reference: Value
    ) -> [Value; 4];
    ImageLevel = image_level(image: Value, sampler: Value, coordinates: u32, at: [Value; 3]) -> [Value; 2];
    ImageFetchResident = image_fetch_resident(image: Value, coordinates: u32, at: [Value; 3], level: Value) -> Value;
    ImageFetchSampleResident =
        image_fetch_sample_resident(image: Value, coordinates: u32, at: [Value; 3], sample: Value) -> Value;
    ImageSampleResident = image_sample_resident(
        image: Value, sampler: Value, offsets: Value, coordinates: u32, at: [Value; 4], level: Value
    ) -> Value;
    ImageSampleGradientsResident = image_sample_gradients_resident(
        image: Value, sampler: Value, offsets: Value, coordinates: u32, u: [Value; 3], v: [Value; 3],
        least_level: Value
    ) -> Value;
    ImageGatherResident = image_gather_resident(
        image: Value, sampler: Value, offsets: Value, coordinates: u32, at: [Value; 4], channel: u32
    ) -> Value;

    ConstantAddress = constant_address(constant: Constant) -> Value;
    DescriptorAddress = descriptor_address(set: u32, binding: u32, index: Value) -> Value;
    DescriptorSize = descriptor_size(set: u32, binding: u32, index: Value) -> Value;
    DescriptorImage = descriptor_image(set: u32, binding: u32, index: Value) -> Value;
    DescriptorSampler = descriptor_sampler(set: u32, binding: u32, index: Value) -> Value;
    DescriptorDword = descriptor_dword(set: u32, binding: u32, index: Value, dword: u32) -> Value;
}
