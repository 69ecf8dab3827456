//! `xelift-drm` on the stand-in, with a kernel that only ends. The scenes of `xelift` test results.

mod failures;
mod strictness;

use std::time::Duration;

use xelift_device::{
    CancelToken, Device, Dispatch, FaultKind, Format, Image, ImageKind, Indirect, Sampler, Surface,
    Workgroup,
};
use xelift_drm::{Gpu, Options};

use crate::{Model, Result, StandIn, Usage};

/// `(W) send.gtwy (1|M0) null r127 null:0 0x0 0x02000000 {EOT}`
const END_OF_THREAD: [u8; 16] = 0x0000_0000_3000_7F0C_0000_0004_8000_0031_u128.to_le_bytes();

fn open(model: &'static Model) -> (StandIn, Gpu) {
    let stand_in = StandIn::new(model, Default::default());
    let gpu = stand_in.open(Options::default()).unwrap();
    (stand_in, gpu)
}

fn load(gpu: &mut Gpu) -> Result<u32> {
    let offset = gpu.allocate_code(4096)?;
    gpu.load_kernel("empty", offset, &END_OF_THREAD).map(|()| offset)
}

fn launch(gpu: &mut Gpu, dispatch: &Dispatch) -> Result<Duration> {
    let counts = gpu.dispatch_with_progress(dispatch, &mut |_| {})?;
    Ok(Duration::from_nanos(counts.gpu_nanoseconds.unwrap()))
}

fn is_submission(call: &str) -> bool {
    matches!(call, "XE_EXEC" | "I915_GEM_EXECBUFFER2")
}

fn batches(stand_in: &StandIn) -> usize {
    stand_in.calls().into_iter().filter(|name| is_submission(name)).count()
}

#[test]
fn each_model_is_found_with_its_topology() {
    for model in Model::ALL {
        let (_, gpu) = open(model);
        let info = gpu.info();
        assert_eq!((info.driver, info.target), (model.driver, model.target));
        assert_eq!((info.pci_id, info.revision), (model.pci_id, model.revision));
        assert_eq!(
            (info.core_mask, info.eus_per_core),
            (model.core_mask.into(), model.eus_per_core)
        );
        assert_eq!(info.video_memory, model.video_memory);
        assert_eq!(gpu.dss_bound(), model.core_mask.ilog2() + 1);
    }
    let a750 = "xe-hpg, PCI ID 0x56a1 revision 8, driver i915, 28 Xe cores of 16 EUs, 8192 MiB";
    assert_eq!(open(&Model::ALL[0]).1.info().to_string(), a750);
}

#[test]
fn memory_keeps_its_bytes_and_its_bounds() {
    for model in Model::ALL {
        let (stand_in, mut gpu) = open(model);
        let idle = stand_in.usage();
        let pieces = [(0, 1), (5, 1), (3 << 30, 256), (100, 1 << 20), (3 << 30, 64), (2 << 20, 8)];
        let addresses = pieces.map(|(size, alignment)| gpu.allocate(size, alignment).unwrap());
        for (address, (size, alignment)) in addresses.into_iter().zip(pieces) {
            assert!(address.is_multiple_of(alignment) && address >> 32 == (address + size) >> 32);
            let bytes = &address.to_le_bytes()[..size.min(8) as usize];
            let last = address + size - bytes.len() as u64;
            gpu.write(last, bytes).unwrap();
            assert_eq!(gpu.read(last, bytes.len()).unwrap(), bytes);
            let beyond = gpu.read(last, bytes.len() + 1).unwrap_err();
            assert_eq!(beyond.unmapped_address(), Some(address + size));
        }
        for address in addresses {
            gpu.free(address).unwrap();
            assert!(gpu.free(address).is_err() && gpu.write(address, &[1]).is_err());
        }
        assert_eq!(stand_in.usage(), idle);
        for (size, alignment) in [(1 << 32, 1), (u64::MAX, 1), (1, 0), (1, 3), (1, 1 << 40)] {
            assert_eq!(gpu.allocate(size, alignment).unwrap_err().kind(), FaultKind::Usage);
        }
        assert!(gpu.read(u64::MAX, usize::MAX).is_err() && gpu.remove_sampler(u32::MAX).is_err());
    }
}

#[test]
fn small_allocations_share_a_buffer() {
    let (stand_in, mut gpu) = open(&Model::ALL[0]);
    let idle = stand_in.usage();
    (0..1000).for_each(|_| _ = gpu.allocate(1000, 256).unwrap());
    assert_eq!(stand_in.usage().buffers, idle.buffers + 1);
}

#[test]
fn a_launch_beyond_the_kernels_time_limit_runs_in_slices() {
    for model in [&Model::ALL[2], &Model::ALL[5]] {
        let (stand_in, mut gpu) = open(model);
        let grid = |gpu: &mut Gpu| {
            let group = Workgroup::new([40, 1, 1], 16);
            Dispatch::workgroups(load(gpu).unwrap(), [50, 30, 4], group, &[])
        };
        let dispatch = grid(&mut gpu);
        stand_in.kernel().streamer.cycles_per_tick = 1;
        let whole = launch(&mut gpu, &dispatch).unwrap();
        let ticks = stand_in.counts().cycles;
        assert_eq!(whole.as_micros() as u64, ticks * 10 / 192);
        drop(gpu);

        // With the limit at a quarter of the launch, the default slices are too long.
        for (batch_time, succeeds) in [(whole / 10, true), (Options::default().batch_time, false)] {
            let mut options = Options::default();
            options.batch_time = batch_time;
            let mut gpu = stand_in.open(options).unwrap();
            stand_in.kernel().streamer.cycles_per_tick = 1;
            stand_in.kernel().job_timeout = whole / 4;
            let (dispatch, mut started) = (grid(&mut gpu), Vec::new());
            let outcome =
                gpu.dispatch_with_progress(&dispatch, &mut |it| started.push(it.groups_started));
            assert_eq!(outcome.is_ok(), succeeds, "{outcome:?}");
            if succeeds {
                assert!(started.len() >= 10 && started.is_sorted() && started.ends_with(&[6000]));
                assert_eq!(stand_in.counts().threads, 3 * 6000);
            }
        }
    }
}

#[test]
fn a_launch_can_be_empty_indirect_or_cancelled() {
    let (stand_in, mut gpu) = open(&Model::ALL[5]);
    let mut dispatch = Dispatch::compute(load(&mut gpu).unwrap(), [9, 0, 9], &[]);
    assert_eq!((launch(&mut gpu, &dispatch), batches(&stand_in)), (Ok(Duration::ZERO), 0));

    let size = gpu.allocate(12, 4).unwrap();
    gpu.write(size, [1000_u32, 3, 1].map(u32::to_le_bytes).as_flattened()).unwrap();
    (dispatch.indirect, dispatch.lane_mask) = (Some(Indirect::new(size)), Some(0b1010));
    launch(&mut gpu, &dispatch).unwrap();
    assert_eq!(stand_in.counts().threads, 3000);

    let token = CancelToken::new();
    dispatch.cancel = Some(token.clone());
    let cancelled = gpu.dispatch_with_progress(&dispatch, &mut |_| token.cancel());
    assert_eq!(cancelled.unwrap_err().kind(), FaultKind::Cancelled);
    assert_eq!(stand_in.counts().threads, 3000 + 512);
    dispatch.cancel = None;
    launch(&mut gpu, &dispatch).unwrap();
}

#[test]
fn what_no_gpu_can_do_is_refused_before_a_batch() {
    let (stand_in, mut gpu) = open(&Model::ALL[0]);
    let kernel = load(&mut gpu).unwrap();
    let mut kind = |dispatch| launch(&mut gpu, &dispatch).unwrap_err().kind();
    assert_eq!(kind(Dispatch::compute(kernel + 64, [1; 3], &[])), FaultKind::Usage);
    assert_eq!(kind(Dispatch::compute(kernel, [1; 3], &[0; 33])), FaultKind::Unsupported);
    gpu.free_code(kernel).unwrap();
    assert!(launch(&mut gpu, &Dispatch::compute(kernel, [1; 3], &[])).is_err());
    assert!(gpu.load_kernel("late", kernel, &END_OF_THREAD).is_err());

    let plane = Image::plane(gpu.allocate(4096, 64).unwrap(), Format::R8Unorm, 1, 1);
    let before = stand_in.usage();
    let deep = Image { kind: ImageKind::Layers, size: [1, 1, 4000], ..plane };
    for image in [deep, Image { size: [4097, 1, 1], ..plane }, Image { levels: 0, ..plane }] {
        assert!(gpu.add_surface(Surface::Image(image)).is_err());
    }
    assert_eq!((stand_in.usage(), batches(&stand_in)), (before, 0));
}

#[test]
fn an_images_second_copy_follows_whatever_can_write_its_texels() {
    for images_alias_buffers in [true, false] {
        let stand_in = StandIn::new(&Model::ALL[3], Default::default());
        let mut options = Options::default();
        options.images_alias_buffers = images_alias_buffers;
        let gpu = &mut stand_in.open(options).unwrap();
        let dispatch = Dispatch::compute(load(gpu).unwrap(), [1; 3], &[]);
        let plane = Image::plane(gpu.allocate(5, 64).unwrap(), Format::R8Unorm, 2, 2);
        let handle = gpu.add_surface(Surface::Image(Image { levels: 2, ..plane })).unwrap();
        let state = stand_in.read((8 << 30) + u64::from(handle), 64).unwrap();
        let copy = u64::from_le_bytes(state.as_chunks().0[4]);
        let first_texel_at_launch = |gpu: &mut Gpu| {
            launch(gpu, &dispatch).unwrap();
            stand_in.read(copy, 1).unwrap()[0]
        };
        let store_as_shader = |value| stand_in.kernel().machine.gpu.write(plane.address, &[value]);

        for value in [1, 2] {
            gpu.write(plane.address, &[value]).unwrap();
            assert_eq!(first_texel_at_launch(gpu), value);
        }
        store_as_shader(3).unwrap();
        assert_eq!(first_texel_at_launch(gpu), if images_alias_buffers { 3 } else { 2 });
        gpu.add_surface(Surface::Image(plane)).unwrap();
        first_texel_at_launch(gpu);
        store_as_shader(4).unwrap();
        assert_eq!(first_texel_at_launch(gpu), 4);
    }
}

/// Takes one of everything, launches, and gives back what it got, also if a step fails.
fn use_everything(gpu: &mut Gpu) -> Result<()> {
    type Release = Box<dyn FnOnce(&mut Gpu) -> Result<()>>;
    let mut taken = Vec::<Release>::new();
    let mut steps = || {
        let address = gpu.allocate(4096, 256)?;
        taken.push(Box::new(move |gpu| gpu.free(address)));
        let image = Image { levels: 2, ..Image::plane(address, Format::Rgba8Unorm, 5, 5) };
        let surface = gpu.add_surface(Surface::Image(image))?;
        taken.push(Box::new(move |gpu| gpu.remove_surface(surface)));
        let sampler = gpu.add_sampler(Sampler::default())?;
        taken.push(Box::new(move |gpu| gpu.remove_sampler(sampler)));
        let kernel = load(gpu)?;
        taken.push(Box::new(move |gpu| gpu.free_code(kernel)));
        launch(gpu, &Dispatch::compute(kernel, [2, 1, 1], &[])).map(drop)
    };
    let outcome = steps();
    taken.into_iter().rev().map(|release| release(gpu)).fold(outcome, Result::and)
}

#[test]
fn all_that_is_freed_goes_back_to_the_kernel() {
    for model in Model::ALL {
        let (stand_in, mut gpu) = open(model);
        let idle = (stand_in.usage().buffers, stand_in.usage().mappings);
        use_everything(&mut gpu).unwrap();
        let usage = stand_in.usage();
        assert_eq!(((usage.buffers, usage.mappings), usage.bindings), (idle, idle.0));
        drop(gpu);
        assert_eq!(stand_in.usage(), Usage::default());
    }
}
