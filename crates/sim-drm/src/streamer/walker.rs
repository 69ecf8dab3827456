//! `COMPUTE_WALKER`, and the state that it needs.

use std::ops::Range;

use xelift_device::{RayFormat, RegisterFile, Workgroup};

use super::images::PackedCopies;
use super::states::{self, Heaps};
use super::*;

const SLM_KIB: [u32; 12] = [0, 1, 2, 4, 8, 16, 32, 64, 24, 48, 96, 128];
const PREFERRED_SLM_KIB: [u32; 8] = [0, 16, 32, 64, 96, 128, 160, 192];
/// Scratch space is indexed as if every core had this many threads.
const SCRATCH_THREADS_PER_CORE: u32 = 128;
const PAGE: u64 = 4096;

impl Streamer {
    pub(super) fn walk(
        &mut self,
        machine: &mut Machine,
        command: &Dwords,
        annotate: &mut dyn FnMut(&Dispatch) -> Result<Annotations>,
    ) -> Result<Counts> {
        // Xe2's has one more dword in the middle, so the later fields count from the end.
        let descriptor = Dwords(command.0[command.0.len() - 21..][..8].to_vec());
        let mut dispatch = decode(machine.gpu.target(), command, &descriptor)?;
        self.check_modes(machine, &dispatch, &descriptor)?;
        let (code, heaps) = self.heaps(&descriptor)?;
        dispatch.scratch_bytes =
            self.scratch_bytes(machine, heaps.tables_base, dispatch.stack_ids)?;

        let annotations = annotate(&dispatch)?;
        dispatch.stack_memory = annotations.stack_memory;
        self.code.load(machine, code, dispatch.kernel, &annotations.kernels)?;
        let mut copies = PackedCopies::new(annotations.has_packed_images);
        let loaded = states::load(machine, &heaps, &mut copies);
        let counts = loaded.and_then(|()| machine.gpu.dispatch(&dispatch));
        copies.write_back(machine)?;
        counts.inspect(|counts| self.cycles += counts.cycles)
    }

    fn check_modes(
        &self,
        machine: &Machine,
        dispatch: &Dispatch,
        descriptor: &Dwords,
    ) -> Result<()> {
        const GPGPU: u32 = 2;
        const FIFO_OF_128_KIB: u32 = 6;
        let description = machine.gpu.target().description();
        let mode = self.required(STATE_COMPUTE_MODE, "STATE_COMPUTE_MODE")?;
        if mode.bit(1, 15) {
            return Err(not_modelled("the mode of large register files".to_owned()));
        }
        if description.has_variable_registers() && !(mode.bit(1, 10) && mode.bit(1, 26)) {
            return Err(not_modelled("Xe3 with register files of one size".to_owned()));
        }
        if self.required(CFE_STATE, "CFE_STATE")?.bits(3, 31, 16) == 0 {
            return Err(illegal("`CFE_STATE` allows no thread"));
        }
        // No command tells whether a kernel makes ray queries, which need this state too.
        let btd = self.required(STATE_BTD, "3DSTATE_BTD")?;
        if btd.bits(2, 2, 0) != FIFO_OF_128_KIB {
            return Err(illegal("the queue of spawned threads must have 128 KiB for each core"));
        }
        if description.ray_format == RayFormat::Indexed {
            if !btd.bit(1, 30) {
                return Err(not_modelled("Xe3 with the older layouts of rays".to_owned()));
            }
            self.check_stack_id_cap(btd)?;
        }
        let fifo_bytes = u64::from(machine.gpu.options().dss_bound()) << 17;
        machine.check_mapped("the queue of spawned threads", btd.address(2, 10), fifo_bytes)?;

        let mut preempts_threads = self.registers.preempts_threads();
        if machine.gpu.target() == Target::XeHpg {
            let select = self.required(PIPELINE_SELECT, "PIPELINE_SELECT")?;
            if select.bits(0, 1, 0) & select.bits(0, 9, 8) != GPGPU {
                return Err(illegal("the walker needs the GPGPU pipeline"));
            }
        } else {
            let name = "STATE_SYSTEM_MEM_FENCE_ADDRESS";
            let page = self.required(STATE_SYSTEM_MEM_FENCE_ADDRESS, name)?.address(1, 12);
            machine.check_mapped("the fence page", page, PAGE)?;
            preempts_threads |= btd.bit(1, 31) || descriptor.bit(2, 20);
        }
        if dispatch.stack_ids && preempts_threads {
            return Err(illegal("a thread with stack IDs must not be preempted (Wa_14017794102)"));
        }
        Ok(())
    }

    /// Where the number of stack IDs adapts, its lower bound must lie below its upper one.
    fn check_stack_id_cap(&self, btd: &Dwords) -> Result<()> {
        let limits = self.required(CFE_STATE, "CFE_STATE")?;
        let (least, most) = (128 * (btd.bits(1, 20, 18) + 1), 2048 >> limits.bits(3, 1, 0));
        if limits.bit(3, 2) && least >= most {
            return Err(illegal("the cap on reducing stack IDs must be below their number"));
        }
        Ok(())
    }

    /// The instruction heap, and where the states are.
    fn heaps(&self, descriptor: &Dwords) -> Result<(Range<u64>, Heaps)> {
        let bases = self.required(STATE_BASE_ADDRESS, "STATE_BASE_ADDRESS")?;
        if ![1, 4, 6, 8, 10, 12, 13, 14, 15, 16, 19].into_iter().all(|index| bases.bit(index, 0)) {
            return Err(not_modelled("a `STATE_BASE_ADDRESS` that keeps some bases".to_owned()));
        }
        let heap = |base, bytes: u64| bases.address(base, 12)..bases.address(base, 12) + bytes;
        let paged = |base, size| heap(base, PAGE * u64::from(bases.bits(size, 31, 12)));
        let (dynamic, bindless) = (paged(6, 13), paged(19, 21));
        let pool = self.state.get(&BINDING_TABLE_POOL).map(|pool| pool.address(1, 12));
        let heaps = Heaps {
            surfaces: heap(16, u64::from(bases.0[18]) + 1),
            tables_base: bases.address(4, 12),
            binding_table: pool.map(|pool| pool + u64::from(descriptor.bits(4, 20, 5) << 5)),
            sampler_table: dynamic.start + u64::from(descriptor.0[3] & !31),
            border_base: dynamic.start,
            // A message names the heap of its sampler, but the simulator has only one.
            samplers: if bindless.is_empty() { dynamic } else { bindless },
        };
        Ok((paged(10, 15), heaps))
    }

    /// The scratch space of each thread. Spawned threads take theirs from `3DSTATE_BTD`.
    fn scratch_bytes(&self, machine: &Machine, base: u64, spawns: bool) -> Result<u32> {
        let threads = SCRATCH_THREADS_PER_CORE * machine.gpu.options().dss_bound();
        let size = |opcode: u32, index| match self.state[&opcode].bits(index, 31, 10) {
            0 => Ok(0),
            state => states::scratch_bytes(machine, base + 64 * u64::from(state), threads),
        };
        let walker = size(CFE_STATE, 1)?;
        Ok(if spawns { walker.min(size(STATE_BTD, 4)?) } else { walker })
    }
}

fn decode(target: Target, command: &Dwords, descriptor: &Dwords) -> Result<Dispatch> {
    if command.bits(0, 10, 8) != 0 || command.bits(2, 16, 0) != 0 {
        return Err(not_modelled("a predicated, partitioned or indirect walker".to_owned()));
    }
    if command.bits(4, 31, 30) != command.bits(4, 18, 17) {
        return Err(illegal("the walker's two widths differ"));
    }
    let size = [0, 10, 20].map(|low| command.bits(6, low + 9, low) + 1);
    let mut group = Workgroup::new(size, 8 << command.bits(4, 31, 30));
    let slm = SLM_KIB[..if target == Target::XeHpg { 8 } else { 12 }]
        .get(descriptor.bits(5, 20, 16) as usize);
    group.slm_bytes =
        slm.ok_or_else(|| illegal("the size of shared local memory is reserved"))? << 10;
    group.has_barrier = descriptor.bits(5, 30, 28) != 0;
    group.local_id_axes = command.bits(4, 29, 29) * command.bits(4, 28, 26).count_ones();
    if preferred_slm_bytes(target, descriptor).is_none_or(|bytes| bytes < group.slm_bytes) {
        return Err(illegal("the preferred shared local memory does not hold one workgroup"));
    }

    let first_group = [10, 11, 12].map(|index| command.0[index]);
    let groups = [7, 8, 9].map(|index| command.0[index].saturating_sub(command.0[index + 3]));
    let inline_data = &command.0[command.0.len() - 8..][..if command.bit(4, 25) { 8 } else { 0 }];
    let inline_data = Vec::from_iter(inline_data.iter().flat_map(|dword| dword.to_le_bytes()));
    let mut dispatch = Dispatch::compute(descriptor.0[0] & !63, groups, &inline_data);
    (dispatch.first_group, dispatch.stack_ids) = (first_group, descriptor.bit(5, 31));
    let registers = RegisterFile::of_code(target, descriptor.bits(2, 30, 26));
    dispatch.registers =
        registers.ok_or_else(|| illegal("the number of registers is reserved"))?.grfs.into();

    let (threads, last_lanes) = (descriptor.bits(5, 9, 0), command.0[5]);
    let is_lone_thread = threads == 1 && group == Workgroup::new(size, group.simd_width);
    if !dispatch.stack_ids && threads == group.threads() && last_lanes == group.lanes(threads - 1) {
        dispatch.workgroup = Some(group);
    } else if is_lone_thread && u64::from(last_lanes) >> group.simd_width == 0 {
        dispatch.lane_mask = Some(last_lanes);
    } else {
        return Err(illegal("the walker's threads and execution mask do not match its local size"));
    }
    Ok(dispatch)
}

fn preferred_slm_bytes(target: Target, descriptor: &Dwords) -> Option<u32> {
    let index = match (target, descriptor.bits(6, 3, 0)) {
        // On Xe-HPG 0 means the most.
        (Target::XeHpg, 0) => 5,
        (Target::XeHpg, code) => code.checked_sub(8)?,
        _ => descriptor.bits(7, 3, 0),
    };
    PREFERRED_SLM_KIB[..if target == Target::Xe3 { 8 } else { 6 }]
        .get(index as usize)
        .map(|kib| kib << 10)
}
