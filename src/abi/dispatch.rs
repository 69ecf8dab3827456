//! What a runtime allocates and writes in order to launch a pipeline.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::layout::{globals, inline_data, print_buffer, record, stacks};
use super::tile::Tile;
use super::{CodeOffset, Descriptors, GlobalsLayout, SetMemory, ThreadStart, WorkgroupLayout, put};
use crate::isa::RayFormat;
use crate::{Error, ErrorKind, Result, Target};

/// Vulkan's least `maxRayDispatchInvocationCount`.
const MAX_INVOCATIONS: u128 = 1 << 30;
/// An addressed ray keeps this many bits of an address.
const ADDRESS_BITS: u32 = 48;
/// Block loads read whole registers, which can reach this far past the last field.
const GLOBALS_PADDING: usize = 256;
const BVH_LEVELS: u32 = 2;
/// `sr0` has four bits for a core's place in its slice.
const MOST_CORES_PER_SLICE: u32 = 16;
/// Instruction prefetch reads up to 56 cache lines past the end of a kernel.
const CODE_PADDING: u32 = 56 * 64;
/// What BTD's queue takes for each Xe core. `3DSTATE_BTD` allows no other size.
const BTD_BUFFER_BYTES: u64 = 128 << 10;
/// `3DSTATE_BTD` has no room for the low ten bits of the buffer's address.
const BTD_BUFFER_ALIGNMENT: u32 = 1 << 10;

/// The size of a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Topology {
    /// One more than the highest ID of an Xe core (DSS). Cores that are fused off leave holes, so
    /// this can exceed their number.
    pub dss_bound: u32,
    /// How many of those IDs each slice has. Only Xe3 needs it.
    pub cores_per_slice: Option<u32>,
}

impl Topology {
    /// A device whose Xe cores have IDs below `dss_bound`.
    pub fn new(dss_bound: u32) -> Self {
        Self { dss_bound, cores_per_slice: None }
    }

    /// Sets how many Xe cores a slice has, those that are fused off included.
    #[must_use]
    pub fn with_cores_per_slice(self, cores: u32) -> Self {
        Self { cores_per_slice: Some(cores), ..self }
    }
}

/// A piece of memory that the runtime provides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Allocation {
    /// The size in bytes.
    pub size: u64,
    /// A power of two that must divide its address.
    pub alignment: u64,
}

/// All the memory that a launch needs, apart from the application's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct MemoryRequirements {
    /// For the code image, in the instruction heap. It is larger than the image, since the hardware
    /// prefetches past the end. The bytes there must be mapped, but can hold anything.
    pub code: Allocation,
    /// For [`Dispatch::globals`].
    pub globals: Allocation,
    /// For the stacks. It needs no initial contents, and must not cross a multiple of 4 GiB. It is
    /// empty if the pipeline has only compute shaders without ray queries.
    pub stacks: Allocation,
    /// For the memory-backed buffer of `3DSTATE_BTD`, in which spawned threads wait. It needs no
    /// initial contents, and is empty if the stacks are.
    pub btd_buffer: Allocation,
    /// The scratch space of each hardware thread, in bytes.
    pub scratch_bytes: u32,
}

/// A table of shader records: each a group's identifier, then its local arguments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ShaderTable {
    /// The address of record 0; a multiple of 16.
    pub address: u64,
    /// The bytes from one record to the next; a multiple of 16, below 65,536, or 8,192 on Xe3.
    pub stride: u32,
}

/// One `vkCmdTraceRaysKHR`, or one `vkCmdDispatch`, which has no use for records and tables.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Launch {
    /// Width, height and depth. For a compute shader they count workgroups.
    pub size: [u32; 3],
    /// The address, a multiple of 4, of three `u32` that take the place of [`Self::size`]. The GPU
    /// reads them when the launch starts, as [`Dispatch::indirect`] describes.
    pub indirect_size: Option<u64>,
    /// The address of the raygen record; a multiple of 16.
    pub raygen_record: u64,
    /// The miss records.
    pub miss: ShaderTable,
    /// The hit records.
    pub hit: ShaderTable,
    /// The callable records.
    pub callable: ShaderTable,
    /// The push constants: all that shaders read, or all that the pipeline's layout has.
    pub runtime_values: Vec<u8>,
    /// The bound resources: of every set, or with a layout, of the pushed sets.
    pub descriptors: Descriptors,
    /// The layout's sets that are in memory, by their numbers.
    pub sets: BTreeMap<u32, SetMemory>,
    /// The address, a multiple of 16, of the buffer that shaders print to. Without one they print
    /// nothing. `docs/abi.md` has its layout.
    pub print_buffer: Option<u64>,
}

impl Launch {
    /// The size as far as the host knows it.
    fn direct_size(&self) -> [u32; 3] {
        if self.indirect_size.is_some() { [0; 3] } else { self.size }
    }
}

/// Where the runtime put the [`MemoryRequirements`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Placement {
    /// The code image's offset from the instruction base address.
    pub code_offset: u32,
    /// The address of the globals.
    pub globals: u64,
    /// The address of the stacks.
    pub stacks: u64,
}

/// The contents of a `COMPUTE_WALKER` command, and the globals that it points to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Dispatch {
    /// To be copied to [`Placement::globals`].
    pub globals: Vec<u8>,
    /// The walker's inline data.
    pub inline_data: [u8; 32],
    /// The number of groups along each axis.
    pub group_counts: [u32; 3],
    /// For an indirect launch: what the command streamer does ahead of the walker. The group counts
    /// here are then 0.
    pub indirect: Option<IndirectSize>,
    /// The groups of a compute shader. With `None`, the walker is in BTD mode, and a group is one
    /// thread with all its lanes enabled.
    pub workgroup: Option<WorkgroupLayout>,
    /// The kernel's offset from the instruction base address.
    pub kernel_offset: u32,
    /// The GRFs of each thread that the walker starts. Xe3 has them in the interface descriptor.
    pub registers: u32,
    /// Where the software stacks are, for debuggers and simulators.
    pub sw_stacks: StackArray,
    /// Where the hot zones are.
    pub hot_zones: StackArray,
}

/// How the size of an indirect launch gets from memory to the walker and the shaders.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct IndirectSize {
    /// The address of the width, height and depth, as three `u32`.
    pub address: u64,
    /// Each side is shifted right by so many bits, rounding up, to give the number of groups.
    pub group_shifts: [u32; 3],
    /// The address in the globals that gets a copy of the three `u32`.
    pub copy_to: u64,
    /// For a ray launch: the offset in the inline data that gets a copy of the width and height.
    pub inline_offset: Option<u32>,
}

/// An array with an element for each stack ID: that of `DSS × 2048 + ID`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackArray {
    /// The address of element 0.
    pub address: u64,
    /// The size of an element.
    pub stride: u32,
}

/// The stacks that a kernel needs. Each kind includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stacks {
    None,
    /// The sync stacks, for ray queries.
    Sync,
    /// Those that belong to stack IDs too.
    All,
}

/// What a compiled pipeline asks of every launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Interface {
    pub target: Target,
    pub code_bytes: u32,
    pub scratch_bytes: u32,
    pub stacks: Stacks,
    /// The widest kernel's, which decides how many sets of sync stacks there are.
    pub most_lanes: u32,
    /// The deepest that a software stack gets.
    pub sw_stack_bytes: u32,
    pub layout: Arc<GlobalsLayout>,
    /// The KSPs in the globals, each with its offset there.
    pub records: Vec<(u32, CodeOffset)>,
    /// The shaders' read-only data, which the globals hold.
    pub constant_data: Vec<u8>,
    /// The places in that data that take the address of the print buffer.
    pub print_slots: Vec<u32>,
    /// The depths that the stacks have room for.
    pub max_recursion_depth: u32,
    pub max_callable_depth: u32,
}

/// The parts of the stack allocation, as offsets into it. The sync stacks come first.
struct StackLayout {
    /// Where the sync stacks of lanes 16 to 31 end, if a kernel has such lanes.
    upper_mem_base: u64,
    mem_base: u64,
    hot_zones: u64,
    sw_stacks: u64,
    sw_stride: u32,
    size: u64,
}

impl Interface {
    pub(crate) fn memory(&self, topology: Topology, launch: &Launch) -> Result<MemoryRequirements> {
        let allocation = |size, alignment: u32| Allocation { size, alignment: alignment.into() };
        let globals = self.application_globals(launch);
        Ok(MemoryRequirements {
            code: allocation(self.padded_code_bytes(), record::KERNEL_ALIGNMENT),
            globals: allocation(globals.len() as u64, globals::ALIGNMENT),
            stacks: allocation(self.stack_layout(topology)?.size, stacks::HARDWARE_STACK_BYTES),
            btd_buffer: allocation(
                BTD_BUFFER_BYTES
                    * u64::from(topology.dss_bound)
                    * u64::from(self.stacks != Stacks::None),
                BTD_BUFFER_ALIGNMENT,
            ),
            scratch_bytes: self.scratch_bytes,
        })
    }

    fn padded_code_bytes(&self) -> u64 {
        u64::from(self.code_bytes) + u64::from(CODE_PADDING)
    }

    pub(crate) fn dispatch(
        &self,
        (entry, workgroup): (CodeOffset, Option<WorkgroupLayout>),
        start_at: impl Fn(CodeOffset) -> ThreadStart,
        topology: Topology,
        launch: &Launch,
        placement: Placement,
    ) -> Result<Dispatch> {
        let stack_layout = self.stack_layout(topology)?;
        check_launch(self.target, launch, workgroup.map_or("invocations", |_| "workgroups"))?;
        self.check_placement(placement, stack_layout.size)?;

        let mut globals = self.application_globals(launch);
        write_stacks(self.target, &mut globals, placement.stacks, &stack_layout);
        if let Some(stacks) = self.stacks_per_slice(topology)? {
            put(&mut globals, globals::STACKS_PER_SLICE, &stacks.to_le_bytes());
        }
        if workgroup.is_some_and(|it| it.lanes > stacks::SYNC_LANES) {
            globals
                .copy_within(..globals::INDEXED_TABLES as usize, globals::FOR_UPPER_LANES as usize);
            let base = placement.stacks + stack_layout.upper_mem_base;
            put(&mut globals, globals::FOR_UPPER_LANES + globals::MEM_BASE, &base.to_le_bytes());
        }
        for &(offset, entry) in &self.records {
            let ksp = start_at(entry).ksp_in_globals(offset, placement.code_offset, self.target);
            put(&mut globals, offset, &ksp.to_le_bytes());
        }

        let mut inline_data = [0; _];
        put(&mut inline_data, 8 * inline_data::WALKER_GLOBALS, &placement.globals.to_le_bytes());
        let tile = workgroup.is_none().then(|| self.tile_launch(launch, &mut inline_data));
        let group_shifts = tile.map_or([0; 3], |tile| [tile.width_shift, tile.height_shift, 0]);
        let size = launch.direct_size();
        let group_counts = std::array::from_fn(|axis| size[axis].div_ceil(1 << group_shifts[axis]));
        let indirect = launch.indirect_size.map(|address| IndirectSize {
            address,
            group_shifts,
            copy_to: placement.globals + u64::from(globals::LAUNCH_SIZE),
            inline_offset: tile.map(|_| 8 * inline_data::WALKER_LAUNCH_SIZE),
        });
        let array = |offset, stride| StackArray { address: placement.stacks + offset, stride };
        Ok(Dispatch {
            globals,
            inline_data,
            group_counts,
            indirect,
            workgroup,
            kernel_offset: placement.code_offset + entry.0,
            registers: start_at(entry).registers.grfs.into(),
            sw_stacks: array(stack_layout.sw_stacks, stack_layout.sw_stride),
            hot_zones: array(stack_layout.hot_zones, stacks::HOT_ZONE_BYTES),
        })
    }

    /// Completes the inline data of a ray launch, and returns its tile.
    fn tile_launch(&self, launch: &Launch, inline_data: &mut [u8]) -> Tile {
        let ([width, height, _], lanes) = (launch.direct_size(), self.target.lanes());
        let tile = match launch.indirect_size {
            Some(_) => Tile::for_any_size(lanes),
            None => Tile::covering(width, height, lanes),
        };
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        for (qword, value) in [
            (inline_data::WALKER_RECORD, launch.raygen_record),
            (inline_data::WALKER_LAUNCH_SIZE, pair(width, height)),
            (inline_data::WALKER_TILE_SHIFTS, pair(tile.width_shift, tile.height_shift)),
        ] {
            put(inline_data, 8 * qword, &value.to_le_bytes());
        }
        tile
    }

    fn stack_layout(&self, topology: Topology) -> Result<StackLayout> {
        let slots = u64::from(topology.dss_bound) * u64::from(stacks::STACKS_PER_DSS);
        // A stride of an even number of cache lines would leave some banks of the L3 unused.
        let lines = self.sw_stack_bytes.div_ceil(stacks::SW_STACK_ALIGNMENT) | 1;
        let sw_stride = lines * stacks::SW_STACK_ALIGNMENT;
        let one_set = slots * u64::from(stacks::HARDWARE_STACK_BYTES);
        let mem_base = one_set * u64::from(self.most_lanes.div_ceil(stacks::SYNC_LANES).max(1));
        let hot_zones = mem_base + one_set;
        let sw_stacks = hot_zones + slots * u64::from(stacks::HOT_ZONE_BYTES);
        let size = match self.stacks {
            Stacks::None => 0,
            Stacks::Sync => mem_base,
            Stacks::All => slots.saturating_mul(sw_stride.into()).saturating_add(sw_stacks),
        };
        if slots == 0 {
            return Err(invalid("the device has no Xe cores"));
        }
        if size > 1 << 32 {
            let message = format!("{slots} stacks of {sw_stride} bytes do not fit in 4 GiB");
            return Err(Error::new(ErrorKind::Limit, message)
                .with_help("lower the recursion depth, or keep less alive across traces"));
        }
        Ok(StackLayout { upper_mem_base: one_set, mem_base, hot_zones, sw_stacks, sw_stride, size })
    }

    /// `None` unless kernels need it to find their stacks.
    fn stacks_per_slice(&self, topology: Topology) -> Result<Option<u32>> {
        match topology.cores_per_slice {
            _ if self.target.description().slice_bits.is_none() || self.stacks == Stacks::None => {
                Ok(None)
            }
            Some(cores @ 1..=MOST_CORES_PER_SLICE) => Ok(Some(cores * stacks::STACKS_PER_DSS)),
            _ => Err(invalid(format!(
                "on {} the topology must say how many Xe cores a slice has",
                self.target
            ))
            .with_help(format!(
                "give `Topology::with_cores_per_slice` from 1 to {MOST_CORES_PER_SLICE}"
            ))),
        }
    }

    /// The globals, with all that does not depend on a [`Placement`].
    fn application_globals(&self, launch: &Launch) -> Vec<u8> {
        let ends = self.records.iter().map(|&(offset, _)| offset + record::KSP_BYTES);
        let mut bytes = vec![0; ends.fold(self.layout.continuations, u32::max) as usize];
        write_ray_tables(self.target, &mut bytes, launch.hit, launch.miss);
        let arguments = launch.raygen_record.wrapping_add(record::IDENTIFIER_BYTES.into());
        put(&mut bytes, globals::RAYGEN_ARGUMENTS, &arguments.to_le_bytes());
        put(&mut bytes, globals::CALLABLE_TABLE, &launch.callable.address.to_le_bytes());
        put(&mut bytes, globals::CALLABLE_STRIDE, &launch.callable.stride.to_le_bytes());
        put(
            &mut bytes,
            globals::LAUNCH_SIZE,
            launch.direct_size().map(u32::to_le_bytes).as_flattened(),
        );

        let read = launch.runtime_values.len().min(self.layout.runtime_value_bytes as usize);
        put(&mut bytes, globals::RUNTIME_VALUES, &launch.runtime_values[..read]);
        let start = bytes.len().next_multiple_of(globals::CONSTANT_ALIGNMENT as usize);
        put(&mut bytes, globals::CONSTANT_DATA, &(start as u32).to_le_bytes());
        bytes.resize(start, 0);
        bytes.extend_from_slice(&self.constant_data);
        for slot in &self.print_slots {
            put(&mut bytes, start as u32 + slot, &launch.print_buffer.unwrap_or(0).to_le_bytes());
        }
        self.layout.write_descriptors(launch, &mut bytes);
        bytes.resize(bytes.len() + GLOBALS_PADDING, 0);
        bytes
    }

    fn check_placement(&self, placement: Placement, stack_bytes: u64) -> Result<()> {
        check_aligned("the code", placement.code_offset.into(), record::KERNEL_ALIGNMENT)?;
        check_aligned("the globals", placement.globals, globals::ALIGNMENT)?;
        check_aligned("the stacks", placement.stacks, stacks::HARDWARE_STACK_BYTES)?;
        if u64::from(placement.code_offset) + self.padded_code_bytes() > 1 << 32 {
            return Err(invalid("the code ends more than 4 GiB past the instruction base address"));
        }
        if (placement.stacks & u64::from(u32::MAX)) + stack_bytes > 1 << 32 {
            return Err(invalid("the stacks cross a multiple of 4 GiB"));
        }
        Ok(())
    }
}

/// Also writes the number of levels, which may share its dword with the strides.
fn write_ray_tables(target: Target, bytes: &mut [u8], hit: ShaderTable, miss: ShaderTable) {
    let mut levels = BVH_LEVELS;
    match target.description().ray_format {
        RayFormat::Addressed => {
            let packed = |address: u64| address & (u64::MAX >> (64 - ADDRESS_BITS));
            let hit_table = packed(hit.address) | u64::from(hit.stride) << ADDRESS_BITS;
            put(bytes, globals::HIT_TABLE, &hit_table.to_le_bytes());
            put(bytes, globals::MISS_TABLE, &packed(miss.address).to_le_bytes());
            put(bytes, globals::HIT_STRIDE, &hit.stride.to_le_bytes());
            put(bytes, globals::MISS_STRIDE, &miss.stride.to_le_bytes());
        }
        RayFormat::Indexed => {
            let addresses = [hit.address, miss.address].map(u64::to_le_bytes);
            put(bytes, globals::INDEXED_TABLES, addresses.as_flattened());
            levels |=
                hit.stride << globals::HIT_STRIDE_SHIFT | miss.stride << globals::MISS_STRIDE_SHIFT;
        }
    }
    put(bytes, globals::BVH_LEVELS, &levels.to_le_bytes());
}

fn write_stacks(target: Target, bytes: &mut [u8], address: u64, layout: &StackLayout) {
    let fields = globals::stack_fields(target);
    for (offset, part) in [
        (globals::MEM_BASE, layout.mem_base),
        (fields.hot_zone_base, layout.hot_zones),
        (fields.sw_stack_base, layout.sw_stacks),
    ] {
        put(bytes, offset, &(address + part).to_le_bytes());
    }
    for (offset, value) in [
        (globals::ASYNC_STACK_STRIDE, stacks::HARDWARE_STACK_BYTES / 64),
        (globals::STACKS_PER_DSS, stacks::STACKS_PER_DSS),
        (globals::DEPTH_TEST_LESS_EQUAL, 1),
        (fields.sw_stack_stride, layout.sw_stride),
    ] {
        put(bytes, offset, &value.to_le_bytes());
    }
}

/// `unit` is what the launch's size counts.
fn check_launch(target: Target, launch: &Launch, unit: &str) -> Result<()> {
    if launch.direct_size().map(u128::from).iter().product::<u128>() > MAX_INVOCATIONS {
        let message = format!("the launch has more than {MAX_INVOCATIONS} {unit}");
        return Err(Error::new(ErrorKind::Limit, message));
    }
    check_aligned("the indirect size", launch.indirect_size.unwrap_or(0), 4)?;
    check_aligned("the print buffer", launch.print_buffer.unwrap_or(0), print_buffer::RECORDS)?;
    check_aligned("the raygen record", launch.raygen_record, record::ALIGNMENT)?;
    let bound = target.description().ray_format.stride_bound();
    for (name, table) in [
        ("the miss table", launch.miss),
        ("the hit table", launch.hit),
        ("the callable table", launch.callable),
    ] {
        check_aligned(name, table.address, record::ALIGNMENT)?;
        if !table.stride.is_multiple_of(record::ALIGNMENT) || table.stride >= bound {
            return Err(invalid(format!("{name} has a stride of {}", table.stride))
                .with_help(format!("a stride is a multiple of 16, below {bound}")));
        }
    }
    Ok(())
}

fn check_aligned(what: &str, address: u64, alignment: u32) -> Result<()> {
    if address.is_multiple_of(alignment.into()) {
        return Ok(());
    }
    Err(invalid(format!("{what} must be aligned to {alignment} bytes, which {address:#x} is not")))
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}
