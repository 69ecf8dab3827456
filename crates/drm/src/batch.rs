//! The commands of one batch (submission.md 3). Each batch sets all the state that it needs.

use xelift_device::{Dispatch, RayFormat, RegisterFile, Target, Workgroup};

use crate::memory::Heap;
use crate::platform::Platform;
use crate::slices::Slice;
use crate::state::halves;

/// Bits of `PIPE_CONTROL`: those of dword 0, and above them those of dword 1.
mod pipe {
    /// The data port's pipeline, and its L1 cache of untyped memory.
    pub const FLUSH_L1: u64 = 0xA00;
    /// Xe-HPG: the flushes and invalidations of all caches, as in ANV's first `PIPELINE_SELECT`.
    pub const FLUSH_ALL: u64 = 0x5000_1C3D << 32 | 0xE00;
    pub const INVALIDATE_STATES: u64 = 1 << 34;
    pub const INVALIDATE_CONSTANTS: u64 = 1 << 35;
    /// Makes L3 coherent with the CPU.
    pub const FLUSH_L3: u64 = 1 << 37;
    pub const INVALIDATE_TEXTURES: u64 = 1 << 42;
    pub const INVALIDATE_CODE: u64 = 1 << 43;
    pub const FLUSH_RENDER_TARGET: u64 = 1 << 44;
    pub const WRITE_VALUE: u64 = 1 << 46;
    pub const WRITE_TIMESTAMP: u64 = 3 << 46;
    pub const STALL: u64 = 1 << 52;
}

/// The offsets of the qwords that a batch writes to its report.
pub(crate) mod report {
    pub const START_TIME: u64 = 0;
    pub const END_TIME: u64 = 8;
    /// The batch's serial number, which is written last.
    pub const SERIAL: u64 = 16;
    pub const BYTES: u64 = 24;
}

/// The queue of spawned threads takes this much for each core.
pub(crate) const FIFO_BYTES_PER_CORE: u64 = 128 << 10;

/// What the batches of a device have in common.
#[derive(Debug)]
pub(crate) struct Context {
    pub target: Target,
    pub platform: &'static Platform,
    pub threads_per_core: u32,
    pub threads: u32,
    pub fifo: u64,
    /// Xe2: the page of system memory that the hardware writes to order its other writes there.
    pub fence_page: u64,
    pub report: u64,
}

pub(crate) struct Batch<'a> {
    context: &'a Context,
    dwords: Vec<u32>,
}

impl<'a> Batch<'a> {
    /// Runs a slice of a dispatch. `scratch` is the handle of the scratch surface, or 0.
    pub(crate) fn build(
        context: &'a Context,
        (dispatch, registers): (&Dispatch, RegisterFile),
        slice: &Slice,
        scratch: u32,
        serial: u64,
    ) -> Vec<u32> {
        use pipe::*;
        const BATCH_END: u32 = 0x0500_0000;
        let mut batch = Self { context, dwords: Vec::new() };
        batch.set_up();
        batch.thread_dispatch(scratch);
        // Wa_18040903259: the stall before a timestamp is a command of its own.
        batch.pipe_control(STALL);
        batch.write(WRITE_TIMESTAMP, report::START_TIME, 0);
        batch.walker(dispatch, registers, slice);
        batch.pipe_control(STALL | FLUSH_L1);
        batch.write(WRITE_TIMESTAMP, report::END_TIME, 0);
        batch.pipe_control(STALL | FLUSH_L1 | FLUSH_L3);
        batch.write(WRITE_VALUE, report::SERIAL, serial);
        batch.emit([BATCH_END]);
        // `i915` demands whole qwords. A zero is `MI_NOOP`.
        batch.dwords.resize(batch.dwords.len().next_multiple_of(2), 0);
        batch.dwords
    }

    fn emit(&mut self, dwords: impl IntoIterator<Item = u32>) {
        self.dwords.extend(dwords);
    }

    /// A command whose header counts its dwords, less two.
    fn command(&mut self, opcode: u32, body: &[u32]) {
        self.emit([opcode << 16 | (body.len() as u32 - 1)]);
        self.dwords.extend(body);
    }

    fn pipe_control(&mut self, bits: u64) {
        self.pipe_control_with(bits, 0, 0);
    }

    fn write(&mut self, operation: u64, offset: u64, value: u64) {
        self.pipe_control_with(pipe::STALL | operation, self.context.report + offset, value);
    }

    fn pipe_control_with(&mut self, bits: u64, address: u64, value: u64) {
        const PIPE_CONTROL: u64 = 0x7A00_0004;
        self.emit([PIPE_CONTROL | bits, address, value].into_iter().flat_map(halves));
    }

    fn load_register(&mut self, register: u32, value: u32) {
        const LOAD_REGISTER_IMM: u32 = 0x1100;
        self.command(LOAD_REGISTER_IMM, &[register, value]);
    }

    fn set_up(&mut self) {
        use pipe::*;
        const SELECT_3D: u32 = 0x6904_9310;
        const SELECT_GPGPU: u32 = 0x6904_9312;
        const STATE_COMPUTE_MODE: u32 = 0x6105;
        const STATE_SYSTEM_MEM_FENCE_ADDRESS: u32 = 0x6109;
        /// The upper half of a masked dword says which bits of the lower half are written.
        const ALL_BITS: u32 = 0xFFFF_0000;
        const VARIABLE_REGISTERS: u32 = 1 << 10;
        const BARRIERS_FLUSH_L1: u32 = 1 << 6;
        const L3_USE_ALL_WAYS: (u32, u32) = (0xB134, 0x200);
        const L3_MERGE_PARTIAL_WRITES: (u32, u32) = (0xB158, 0xE0_007F);
        const PREEMPT_BETWEEN_GROUPS: (u32, u32) = (0x2580, 0x6_0002);

        let is_xe2 = self.context.platform.is_xe2;
        if !is_xe2 {
            // ANV sets the base addresses only in 3D mode.
            self.pipe_control(STALL | FLUSH_ALL);
            self.emit([SELECT_3D]);
            for (register, value) in [L3_USE_ALL_WAYS, L3_MERGE_PARTIAL_WRITES] {
                self.load_register(register, value);
            }
        }
        // Wa_14016407139 and Wa_18039438632 before, and Wa_16013000631 after.
        self.pipe_control(STALL | FLUSH_RENDER_TARGET);
        self.base_addresses();
        self.pipe_control(
            STALL
                | INVALIDATE_STATES
                | INVALIDATE_CONSTANTS
                | INVALIDATE_TEXTURES
                | INVALIDATE_CODE,
        );
        self.load_register(PREEMPT_BETWEEN_GROUPS.0, PREEMPT_BETWEEN_GROUPS.1);
        if is_xe2 {
            self.command(STATE_SYSTEM_MEM_FENCE_ADDRESS, &halves(self.context.fence_page));
            let varies = self.context.target.description().has_variable_registers();
            let mode = if varies { VARIABLE_REGISTERS } else { 0 };
            self.command(STATE_COMPUTE_MODE, &[ALL_BITS | mode, ALL_BITS | BARRIERS_FLUSH_L1]);
        } else {
            self.command(STATE_COMPUTE_MODE, &[ALL_BITS]);
            // This includes the state cache, for Wa_16013063087.
            self.pipe_control(STALL | FLUSH_ALL);
            self.emit([SELECT_GPGPU]);
        }
    }

    fn base_addresses(&mut self) {
        const STATE_BASE_ADDRESS: u32 = 0x6101;
        const L1_WRITE_BACK: u32 = 2 << 23;
        const MODIFY: u32 = 1;
        const LARGEST: u32 = 0xFFFF_F000;
        let mocs = self.context.platform.mocs;
        let base = |address: u64| halves(address | u64::from(mocs << 4 | MODIFY));
        let [code, surfaces, samplers] = [Heap::Code, Heap::Surfaces, Heap::Samplers]
            .map(|heap| (base(heap.window().start), heap.offset(heap.window().end)));
        // Samplers lie in both the dynamic and the bindless heap, whichever a message selects (S2).
        let body: [&[u32]; _] = [
            &base(0),
            &[L1_WRITE_BACK | mocs << 16],
            &surfaces.0,
            &samplers.0,
            &base(0),
            &code.0,
            &[LARGEST, samplers.1, LARGEST, code.1].map(|size| size | MODIFY),
            &surfaces.0,
            &[surfaces.1 - 1],
            &samplers.0,
            &[samplers.1],
        ];
        self.command(STATE_BASE_ADDRESS, &body.concat());
    }

    /// The state of both units that start threads. Ray queries need BTD's too.
    fn thread_dispatch(&mut self, scratch: u32) {
        const STATE_BTD: u32 = 0x6106;
        const CFE_STATE: u32 = 0x7200;
        const FIFO_OF_128_KIB: u64 = 6;
        const OVERDISPATCH_BY_HALF: u32 = 2 << 14;
        const INDEXED_RAYS: u32 = 1 << 30;
        let Context { target, platform, fifo, threads, .. } = *self.context;
        let format = match target.description().ray_format {
            RayFormat::Addressed => 0,
            RayFormat::Indexed => INDEXED_RAYS,
        };
        let [low, high] = halves(fifo | FIFO_OF_128_KIB);
        // Preemption within a thread stays off (Wa_14017794102, Wa_14023061436).
        self.command(STATE_BTD, &[platform.btd_tuning | format, low, high, scratch << 4, 0]);
        let limits = threads << 16 | OVERDISPATCH_BY_HALF | platform.stack_id_control;
        self.command(CFE_STATE, &[scratch << 4, 0, limits, 0, 0]);
    }

    fn walker(&mut self, dispatch: &Dispatch, registers: RegisterFile, slice: &Slice) {
        const COMPUTE_WALKER: u32 = 0x7208;
        const EMIT_INLINE_DATA: u32 = 1 << 25;
        const GENERATE_LOCAL_IDS: u32 = 1 << 29;
        let Context { target, platform, .. } = *self.context;
        let (group, last_lanes) = match dispatch.workgroup {
            Some(group) => (group, group.lanes(group.threads() - 1)),
            None => {
                let lanes = dispatch.lanes(target);
                let width = (lanes.ilog2() + 1).next_power_of_two().max(target.lanes());
                (Workgroup::new([width, 1, 1], width), lanes)
            }
        };
        let (width, axes) = (group.simd_width / 16, (1 << group.local_id_axes) - 1);
        let local_ids = if axes == 0 { 0 } else { GENERATE_LOCAL_IDS | axes << 26 };
        let [x, y, z] = group.size.map(|side| side - 1);
        let mut inline_data = [0; 32];
        inline_data[..dispatch.inline_data.len()].copy_from_slice(&dispatch.inline_data);
        let id = |axis: usize, id: u32| dispatch.first_group[axis].wrapping_add(id);

        let mut body = vec![0; 3];
        body.push(width << 30 | local_ids | EMIT_INLINE_DATA | width << 17);
        body.extend([last_lanes, z << 20 | y << 10 | x]);
        body.extend((0..3).map(|axis| id(axis, slice[axis].end)));
        body.extend((0..3).map(|axis| id(axis, slice[axis].start)));
        body.resize(17 + usize::from(platform.is_xe2), 0);
        body.extend(self.interface_descriptor(dispatch, registers, group));
        body.extend([platform.mocs << 4, 0, 0, 0, 0]);
        body.extend(inline_data.as_chunks().0.iter().map(|&dword| u32::from_le_bytes(dword)));
        self.command(COMPUTE_WALKER, &body);
    }

    /// compute.md 3 has the fields.
    fn interface_descriptor(
        &self,
        dispatch: &Dispatch,
        registers: RegisterFile,
        group: Workgroup,
    ) -> [u32; 8] {
        const SLM_KIB: [u32; 12] = [0, 1, 2, 4, 8, 16, 32, 64, 24, 48, 96, 128];
        let Platform { is_xe2, preferred_slm_kib, .. } = *self.context.platform;
        let least_holding = |sizes: &[u32], bytes: u32| {
            let holding = (0..).zip(sizes).filter(|&(_, kib)| kib << 10 >= bytes);
            holding.min_by_key(|&(_, kib)| kib).map_or(sizes.len() as u32 - 1, |(code, _)| code)
        };
        let slm = least_holding(&SLM_KIB[..if is_xe2 { 12 } else { 8 }], group.slm_bytes);
        let groups_at_once = (group.threads().div_ceil(16) - 1).min(2);

        let mut descriptor = [0; _];
        descriptor[0] = dispatch.kernel;
        descriptor[2] = u32::from(registers.code) << 26;
        descriptor[5] = u32::from(dispatch.stack_ids) << 31
            | u32::from(group.has_barrier) << 28
            | groups_at_once << 26
            | slm << 16
            | group.threads();
        if dispatch.workgroup.is_some() {
            // Wa_16018610683: room for all the workgroups that a core has lanes for.
            let lanes = self.context.threads_per_core * group.simd_width;
            let resident = (lanes / group.invocations() as u32).max(1);
            let preferred = least_holding(preferred_slm_kib, resident * group.slm_bytes);
            match is_xe2 {
                true => descriptor[7] = preferred,
                false => descriptor[6] = preferred + 8,
            }
        }
        descriptor
    }
}
