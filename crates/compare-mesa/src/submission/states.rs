//! xelift's surface states, sampler states and layouts of images, beside ANV's for the same images.

use std::fmt::Write;
use std::fs;

use xelift::Target;
use xelift::device::ImageKind::*;
use xelift::device::{Border, Device, Filter, Format, Image, Lod, Sampler, Surface, Wrap};
use xelift::drm::state::{COMPARISONS, Layout, WRAPS};
use xelift::sim_drm::StandIn;

use super::stand_in;
use crate::capture::Capture;
use crate::{driver, images};

/// Where `xelift-drm` has its heaps, and ANV its samplers.
const SURFACES: u64 = 8 << 30;
const SAMPLERS: u64 = 12 << 30;
const ANV_SAMPLERS: u64 = 11 << 30;

/// One state of xelift's serves all uses. It is that of a storage image wherever that can be.
fn descriptor_type(image: &Image) -> u32 {
    let is_plain = matches!(image.kind, Plane | Layers | Volume | Lines) && image.levels == 1;
    match image.kind {
        Buffer => 5,
        _ if is_plain && image.format.is_storable() => 3,
        _ => 1,
    }
}

/// Has ANV bind the images, as linear ones where it can.
fn bind(target: Target, bound: &[(Image, Sampler)]) -> Capture {
    let shader = tempfile::NamedTempFile::with_suffix(".spv").unwrap();
    let empty = xelift::wgsl::to_spirv("@compute @workgroup_size(1) fn main() {}").unwrap();
    fs::write(&shader, empty).unwrap();
    let mut text = format!("stage 32 main {}\n", shader.path().display());
    let kinds = || bound.iter().map(|it| descriptor_type(&it.0)).enumerate();
    kinds().for_each(|(index, kind)| writeln!(text, "binding 0 {index} {kind} 1").unwrap());
    text += "\nlinear\n";
    for ((index, kind), (image, sampler)) in kinds().zip(bound) {
        let rest = images::describe(image, sampler).unwrap();
        writeln!(text, "descriptor 0 {index} 0 {kind} {rest}").unwrap();
    }
    driver::submit(target, &(text + "launch 1 1 1 0 0 0\n"), &[]).unwrap().0
}

fn dwords<const N: usize>(bytes: &[u8]) -> [u32; N] {
    std::array::from_fn(|index| u32::from_le_bytes(bytes.as_chunks().0[index]))
}

fn read<const N: usize>(kernel: &StandIn, address: u64) -> [u32; N] {
    dwords(&kernel.read(address, 4 * N).unwrap())
}

fn all_images() -> Vec<Image> {
    use Format::*;
    let image = |format, (kind, size, levels)| Image { address: 0, format, kind, size, levels };
    // ANV has no linear depth images. Their numbers are those of colour formats, but for `d24`.
    let formats = Format::ALL.iter().filter(|it| !matches!(it, D16Unorm | D24Unorm | D32Float));
    let planes = [(Plane, [300, 70, 1], 6), (Plane, [64, 70, 1], 1)];
    let mut all = Vec::from_iter(formats.flat_map(|&format| planes.map(|it| image(format, it))));
    for format in [R8Unorm, Rg8Uint, Rgba8Unorm, Rg32Float, Rgba32Float] {
        let shapes = [
            (Plane, [3, 200, 1], 8),
            (Layers, [64, 7, 5], 1),
            (Layers, [33, 21, 3], 4),
            (Volume, [20, 11, 9], 3),
            (Cube, [17, 17, 6], 5),
            (Cubes, [9, 9, 18], 2),
            (Lines, [150, 3, 1], 4),
            (Lines, [150, 3, 1], 1),
            (Volume, [64, 11, 9], 1),
            (Buffer, [20_000, 1, 1], 1),
        ];
        let multisampled = [2, 4, 8, 16].map(|samples| (Multisampled { samples }, [290, 70, 2], 1));
        all.extend(shapes.into_iter().chain(multisampled).map(|shape| image(format, shape)));
    }
    all
}

/// Whether a dword may differ: those of addresses, and those of compression, which only ANV uses.
fn is_excused(image: &Image, dword: usize) -> bool {
    matches!(dword, 8..=12) || image.kind.samples() > 1 && matches!(dword, 6 | 13)
}

#[test]
#[ignore = "needs Mesa"]
fn surface_states_and_layouts_are_anvs() {
    let (images, mut wrong) = (all_images(), String::new());
    for target in Target::ALL {
        let kernel = stand_in(target);
        let mut gpu = kernel.open(Default::default()).unwrap();
        for images in images.chunks(40) {
            let mut capture =
                bind(target, &Vec::from_iter(images.iter().map(|&it| (it, Sampler::default()))));
            let states =
                Vec::from_iter(capture.surface_heap::<64>().map(|state| dwords::<16>(state)));
            let mut levels = capture.levels.iter();
            for (&image, &placeholder) in images.iter().zip(&capture.placeholders) {
                let image = Image { address: gpu.allocate(image.bytes(), 256).unwrap(), ..image };
                let handle = gpu.add_surface(Surface::Image(image)).unwrap();
                let ours = read::<16>(&kernel, SURFACES + u64::from(handle));
                let address = [placeholder as u32, (placeholder >> 32) as u32];
                let anv = states.iter().rfind(|state| state[8..10] == address).unwrap();
                for index in (0..16).filter(|&index| !is_excused(&image, index)) {
                    let (anv, ours) = (anv[index], ours[index]);
                    if anv != ours {
                        writeln!(wrong, "{target} {image:?}: dword {index}: {anv:#x}, {ours:#x}")
                            .unwrap();
                    }
                }
                let layout = Layout::new(target, image);
                if !layout.is_tiled() && image.kind != Buffer {
                    let ours =
                        Vec::from_iter((0..image.levels).map(|level| layout.start(level, 0)));
                    let anv = Vec::from_iter(levels.by_ref().take(ours.len()).copied());
                    assert_eq!(ours, anv, "{target} {image:?}");
                }
            }
        }
    }
    assert!(wrong.is_empty(), "\n{wrong}");
}

#[test]
#[ignore = "needs Mesa"]
fn sampler_states_and_border_colours_are_anvs() {
    /// Xe-HPG's compensation for coarse pixels, which only pixel shaders have.
    const COARSE_PIXELS: u32 = 1 << 30;
    let wrap = |index: usize| -> Wrap { WRAPS[index % WRAPS.len()].0 };
    let samplers = (0..24).map(|index| Sampler {
        filter: [Filter::Nearest, Filter::Linear][index % 2],
        level_filter: [Filter::Nearest, Filter::Linear][index / 2 % 2],
        wrap: [wrap(index), wrap(index + 1), wrap(index / 5)],
        border: [Border::TransparentBlack, Border::OpaqueBlack, Border::OpaqueWhite][index % 3],
        has_integer_border: index >= 12,
        compare: COMPARISONS.get(index % 9).map(|it| it.0),
        min_filter: [None, None, Some(Filter::Nearest), Some(Filter::Linear)][index / 6],
        lod_bias: Lod::new([0.0, 1.3, -0.75, -20.0, 20.0][index % 5]),
        min_lod: Lod::new([0.0, -1.0, 2.7][index % 3]),
        max_lod: Lod::new([1000.0, 3.1, 13.0, 14.0][index % 4]),
        // ANV would replace a nearest filter too, so only linear ones get a ratio.
        max_anisotropy: if index % 2 == 1 { index as u8 } else { 1 },
        has_unnormalized_coordinates: index % 7 == 3,
    });
    let bound = Vec::from_iter(samplers.map(|it| (Image::plane(0, Format::Bc1Unorm, 4, 4), it)));
    for target in Target::ALL {
        let (capture, kernel) = (bind(target, &bound), stand_in(target));
        let heap = capture.contents.range(ANV_SAMPLERS..ANV_SAMPLERS + (4 << 30));
        let states = heap.flat_map(|(_, bytes)| bytes.chunks(32)).map(dwords::<4>);
        let anv = Vec::from_iter(states.filter_map(|[first, second, border, last]| {
            let color = capture.read::<16>(ANV_SAMPLERS + u64::from(border)).ok()?;
            Some(([first & !COARSE_PIXELS, second, last], dwords::<4>(&color)))
        }));
        let mut gpu = kernel.open(Default::default()).unwrap();
        for &(_, sampler) in &bound {
            let handle = gpu.add_sampler(sampler).unwrap();
            let [first, second, border, last] = read(&kernel, SAMPLERS + u64::from(handle));
            let ours = ([first, second, last], read(&kernel, SAMPLERS + u64::from(border)));
            assert!(anv.contains(&ours), "{target}, {sampler:?}: {ours:x?}");
        }
    }
}
