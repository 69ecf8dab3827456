//! The [`Device`] itself.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use xelift_device::{
    Counts, Device, Dispatch, Fault, FaultKind, Image, Progress, Sampler, Surface, Target,
    TexelLayout,
};

use crate::batch::{Batch, Context, FIFO_BYTES_PER_CORE, report};
use crate::driver::{self, Submission};
use crate::error::{self, Result};
use crate::images::{self, Shadows, overlap};
use crate::memory::{Heap, Memory};
use crate::platform::Platform;
use crate::slices::{Slice, Slicer};
use crate::state::{self, Layout, SAMPLER_BYTES, STATE_BYTES, SurfaceEncoder};
use crate::{Info, Node, discover};

const PAGE: u64 = 4096;
const KERNEL_ALIGNMENT: u32 = 64;
/// The room for inline data in a walker command.
const INLINE_DATA_BYTES: usize = 32;
/// Scratch space is indexed as if every core had this many threads.
const SCRATCH_THREADS_PER_CORE: u32 = 128;
const LEAST_SCRATCH_BYTES: u32 = 1024;

/// How a [`Gpu`] paces its work.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// About how long each batch of a long launch runs. `xe` stops a batch after 5 s, and the
    /// default of 50 ms leaves room for groups that cost a hundred times those before them.
    pub batch_time: Duration,
    /// How long to wait for a batch. The default of 30 s lets the kernel find a hang first, and
    /// write its dump.
    pub time_limit: Duration,
    /// Whether shaders may write an image's texels through their address, as those of a buffer.
    /// An image with levels, samples, or layers whose rows are no multiple of 4, has a second copy
    /// in the hardware's layout. With this on, which is the default, each launch makes that copy anew.
    pub images_alias_buffers: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            batch_time: Duration::from_millis(50),
            time_limit: Duration::from_secs(30),
            images_alias_buffers: true,
        }
    }
}

/// The largest scratch space so far, which later launches use again.
#[derive(Clone, Copy)]
struct Scratch {
    bytes_per_thread: u32,
    address: u64,
    state: u64,
}

/// An open GPU, with an address space and a queue of its own. Dropping it frees everything.
///
/// A launch reports only [`Counts::gpu_nanoseconds`]. After a hang the device is lost, and must be
/// opened again.
pub struct Gpu {
    info: Info,
    options: Options,
    memory: Memory,
    context: Context,
    encoder: SurfaceEncoder,
    /// The address of the batch, which each submission writes anew.
    batch: u64,
    /// How many batches have been submitted.
    serial: u64,
    scratch: Option<Scratch>,
    /// The addresses of the loaded kernels.
    kernels: BTreeSet<u64>,
    surfaces: BTreeMap<u32, Surface>,
    shadows: Shadows,
}

impl Gpu {
    /// Opens one of [`cards`](crate::cards), by its index.
    pub fn nth(index: usize, options: Options) -> Result<Self> {
        let cards = discover::cards();
        Self::open(
            &cards.get(index).ok_or_else(|| error::no_gpu(index, cards.len()))?.path,
            options,
        )
    }

    /// Opens a render node, such as `/dev/dri/renderD128`.
    pub fn open(path: &Path, options: Options) -> Result<Self> {
        Self::with_node(discover::open(path)?, options)
    }

    /// Uses a node that is open already, or something that stands in for one.
    pub fn with_node(node: Box<dyn Node>, options: Options) -> Result<Self> {
        let (file, driver, info) = driver::open(node, options.time_limit)?;
        let platform = Platform::of(info.target)?;
        let mut memory = Memory::new(file, driver);
        let fifo_bytes = FIFO_BYTES_PER_CORE * u64::from(info.dss_bound());
        let mut page_if =
            |is_needed, heap| if is_needed { memory.allocate(heap, PAGE, PAGE) } else { Ok(0) };
        let fence_page = page_if(platform.is_xe2, Heap::Commands)?;
        let auxiliary_page = page_if(platform.needs_auxiliary_page, Heap::Hardware)?;
        let most_threads = info.target.description().register_files[0].threads_per_eu;
        let threads_per_core = info.eus_per_core * u32::from(most_threads);
        let context = Context {
            target: info.target,
            platform,
            threads_per_core,
            threads: threads_per_core * info.core_mask.count_ones(),
            fifo: memory.allocate(Heap::Hardware, fifo_bytes, FIFO_BYTES_PER_CORE)?,
            fence_page,
            report: memory.store(Heap::Commands, &[0; report::BYTES as usize], PAGE)?,
        };
        Ok(Self {
            info,
            options,
            context,
            encoder: SurfaceEncoder { mocs: platform.mocs, auxiliary_page },
            batch: memory.allocate(Heap::Commands, PAGE, PAGE)?,
            memory,
            serial: 0,
            scratch: None,
            kernels: BTreeSet::new(),
            surfaces: BTreeMap::new(),
            shadows: Shadows::default(),
        })
    }

    /// What the kernel says about it.
    pub fn info(&self) -> &Info {
        &self.info
    }

    fn store_state(&mut self, state: &[u32]) -> Result<u64> {
        self.memory.store(Heap::Surfaces, &state::bytes(state), STATE_BYTES)
    }

    /// The handle of a scratch surface with at least this much for each thread, or 0 for none.
    fn scratch_handle(&mut self, bytes: u32) -> Result<u32> {
        if bytes == 0 {
            return Ok(0);
        }
        if let Some(old) = self.scratch.take_if(|old| old.bytes_per_thread < bytes) {
            let freed = self.memory.free(Heap::Hardware, old.address);
            freed.and(self.memory.free(Heap::Surfaces, old.state))?;
        }
        if let Some(scratch) = self.scratch {
            return Ok(Heap::Surfaces.offset(scratch.state));
        }
        let bytes_per_thread = bytes.next_power_of_two().max(LEAST_SCRATCH_BYTES);
        let threads = SCRATCH_THREADS_PER_CORE * self.info.dss_bound();
        let size = u64::from(threads) * u64::from(bytes_per_thread);
        let address = self.memory.allocate(Heap::Hardware, size, PAGE)?;
        let state = self.store_state(&self.encoder.scratch(address, threads, bytes_per_thread));
        let state = state.inspect_err(|_| _ = self.memory.free(Heap::Hardware, address))?;
        self.scratch = Some(Scratch { bytes_per_thread, address, state });
        Ok(Heap::Surfaces.offset(state))
    }

    fn run_slices(
        &mut self,
        dispatch: &Dispatch,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Counts> {
        let check_cancelled = || dispatch.cancel.as_ref().map_or(Ok(()), |token| token.check());
        check_cancelled()?;
        let scratch = self.scratch_handle(dispatch.scratch_bytes)?;
        let wave = self.context.threads / dispatch.workgroup.map_or(1, |group| group.threads());
        let mut slicer = Slicer::new(dispatch.groups, dispatch.first_group, wave.into());
        let (mut counts, mut total) = (Counts::default(), Duration::ZERO);
        counts.gpu_nanoseconds = Some(0);
        while let Some(slice) = slicer.next() {
            check_cancelled()?;
            let time = self.run_batch(dispatch, &slice, scratch)?;
            slicer.record(time, self.options.batch_time);
            total += time;
            counts.gpu_nanoseconds = Some(total.as_nanos() as u64);
            progress(Progress::new(slicer.started, dispatch.group_count(), counts));
        }
        Ok(counts)
    }

    /// Submits a batch, waits for it, and returns the time of its walker.
    fn run_batch(&mut self, dispatch: &Dispatch, slice: &Slice, scratch: u32) -> Result<Duration> {
        self.serial += 1;
        let walker = (dispatch, dispatch.register_file(self.info.target)?);
        let batch = state::bytes(&Batch::build(&self.context, walker, slice, scratch, self.serial));
        self.memory.write(Heap::Commands, self.batch, &batch)?;
        let buffers = &self.memory.buffers();
        let submission = Submission { address: self.batch, bytes: batch.len() as u32, buffers };
        let Memory { file, driver, is_lost, .. } = &mut self.memory;
        driver.submit(file, &submission)?;

        *is_lost = true;
        if !file.wait()? {
            return Err(error::hang(self.info.driver, Some(file.time_limit), file.last_fault()));
        }
        // The kernel signals the fence of a batch that it has stopped, too.
        let is_banned = driver.is_banned(file)?;
        *is_lost = false;
        let bytes =
            self.memory.read(Heap::Commands, self.context.report, report::BYTES as usize)?;
        let qword = |offset: u64| u64::from_le_bytes(bytes.as_chunks().0[offset as usize / 8]);
        if is_banned || qword(report::SERIAL) != self.serial {
            self.memory.is_lost = true;
            return Err(error::hang(self.info.driver, None, self.memory.file.last_fault()));
        }
        // Generations differ in the counter's width. The low 32 bits last for minutes.
        let ticks = qword(report::END_TIME).wrapping_sub(qword(report::START_TIME)) as u32;
        Ok(Duration::from_secs(ticks.into()) / self.info.timestamp_hertz)
    }

    /// Brings the packed images up to date, and notes which copies the launch may have outdated.
    fn finish_images(&mut self) -> Result<()> {
        self.shadows.copy_out(&mut self.memory)?;
        self.shadows.invalidate(|image| {
            let mut others = self.surfaces.values().filter(|&&it| it != Surface::Image(*image));
            self.options.images_alias_buffers
                || others.any(|other| overlap(&writable_extent(other), &images::extent(image)))
        });
        Ok(())
    }

    fn note_change(&mut self, changed: Range<u64>) {
        self.shadows.invalidate(|image| overlap(&changed, &images::extent(image)));
    }
}

fn writable_extent(surface: &Surface) -> Range<u64> {
    match *surface {
        Surface::Buffer { address, size } => address..address.saturating_add(size.into()),
        Surface::Image(image) if images::is_storable(&image) => images::extent(&image),
        _ => 0..0,
    }
}

impl Device for Gpu {
    fn target(&self) -> Target {
        self.info.target
    }

    fn dss_bound(&self) -> u32 {
        self.info.dss_bound()
    }

    fn cores_per_slice(&self) -> Option<u32> {
        self.info.cores_per_slice
    }

    fn allocate(&mut self, size: u64, alignment: u64) -> Result<u64> {
        self.memory.allocate(Heap::Data, size, alignment)
    }

    fn allocate_at(&mut self, ranges: &[std::ops::Range<u64>]) -> Result<()> {
        self.memory.allocate_at(ranges)
    }

    fn free(&mut self, address: u64) -> Result<()> {
        self.note_change(self.memory.extent(address));
        self.memory.free(Heap::Data, address)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        self.memory.write(Heap::Data, address, bytes)?;
        self.note_change(address..address + bytes.len() as u64);
        Ok(())
    }

    fn read(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        self.memory.read(Heap::Data, address, length)
    }

    fn allocate_code(&mut self, size: u64) -> Result<u32> {
        Ok(Heap::Code.offset(self.memory.allocate(Heap::Code, size, KERNEL_ALIGNMENT.into())?))
    }

    fn free_code(&mut self, offset: u32) -> Result<()> {
        let address = Heap::Code.address(offset);
        let extent = self.memory.extent(address);
        self.kernels.retain(|start| !extent.contains(start));
        self.memory.free(Heap::Code, address)
    }

    fn load_kernel(&mut self, name: &str, offset: u32, code: &[u8]) -> Result<()> {
        let address = Heap::Code.address(offset);
        self.memory.check_usable()?;
        if !offset.is_multiple_of(KERNEL_ALIGNMENT)
            || self.memory.write(Heap::Code, address, code).is_err()
        {
            let problem = "must start at a multiple of 64, and lie within allocated code";
            return Err(Fault::usage(format!("kernel `{name}` {problem}")));
        }
        self.kernels.insert(address);
        Ok(())
    }

    fn add_surface(&mut self, surface: Surface) -> Result<u32> {
        let address = match surface {
            Surface::Buffer { address, size } => {
                self.store_state(&self.encoder.buffer(address, size))?
            }
            Surface::Image(Image::NULL) => self.store_state(&self.encoder.null())?,
            Surface::Image(image) => {
                image.validate()?;
                self.memory.check(Heap::Data, image.address, image.bytes())?;
                let layout = Layout::new(self.info.target, image);
                let texels = self.shadows.acquire(&mut self.memory, layout)?;
                let stored =
                    self.encoder.image(&layout, texels).and_then(|it| self.store_state(&it));
                stored.inspect_err(|_| _ = self.shadows.release(&mut self.memory, &image))?
            }
            _ => {
                return Err(Fault::new(
                    FaultKind::Unsupported,
                    format!("{surface:?} has no state"),
                ));
            }
        };
        let handle = Heap::Surfaces.offset(address);
        self.surfaces.insert(handle, surface);
        Ok(handle)
    }

    fn texel_layout(&self, image: &Image) -> TexelLayout {
        self.shadows.texel_layout(image).unwrap_or(image.packed_layout())
    }

    fn remove_surface(&mut self, handle: u32) -> Result<()> {
        let released = match self.surfaces.remove(&handle) {
            Some(Surface::Image(image)) => self.shadows.release(&mut self.memory, &image),
            Some(_) => Ok(()),
            None => return Err(Fault::usage(format!("no surface has the handle {handle:#x}"))),
        };
        released.and(self.memory.free(Heap::Surfaces, Heap::Surfaces.address(handle)))
    }

    fn add_sampler(&mut self, sampler: Sampler) -> Result<u32> {
        let address = self.memory.allocate(Heap::Samplers, SAMPLER_BYTES, STATE_BYTES)?;
        let handle = Heap::Samplers.offset(address);
        let state = state::sampler_state(self.context.platform, &sampler, handle);
        let state = state.inspect_err(|_| _ = self.memory.free(Heap::Samplers, address))?;
        self.memory.write(Heap::Samplers, address, &state::bytes(&state)).map(|()| handle)
    }

    fn remove_sampler(&mut self, handle: u32) -> Result<()> {
        self.memory.free(Heap::Samplers, Heap::Samplers.address(handle))
    }

    fn dispatch_with_progress(
        &mut self,
        dispatch: &Dispatch,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Counts> {
        self.memory.check_usable()?;
        let dispatch = dispatch.resolve(self)?;
        if !self.kernels.contains(&Heap::Code.address(dispatch.kernel)) {
            return Err(Fault::usage(format!("no kernel is at {:#x}", dispatch.kernel)));
        }
        if dispatch.inline_data.len() > INLINE_DATA_BYTES {
            let message = "a GPU gives a thread at most 32 bytes of inline data";
            return Err(Fault::new(FaultKind::Unsupported, message));
        }
        self.shadows.copy_in(&mut self.memory)?;
        let outcome = self.run_slices(&dispatch, progress);
        let finished = self.finish_images();
        outcome.and_then(|counts| finished.map(|()| counts))
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gpu").field("info", &self.info).finish_non_exhaustive()
    }
}
