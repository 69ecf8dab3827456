//! Reads surface and sampler states, and hands them to the simulator.
//!
//! A heap also holds other things, and states that are no longer used. Whatever does not decode is
//! left out, so it is a fault only if a kernel uses it.

use std::ops::Range;

use xelift_device::{Border, Filter, Image, ImageKind, Lod, Sampler, Surface, Target};
use xelift_drm::state::surface_type::*;
use xelift_drm::state::{COMPARISONS, WRAPS, numbered_format};

use super::images::PackedCopies;
use super::{Dwords, illegal};
use crate::{Machine, Result};

/// The walker does not give the lengths of its tables, so as many entries are read as can be named.
const TABLE_ENTRIES: u64 = 256;

pub(super) struct Heaps {
    pub surfaces: Range<u64>,
    pub samplers: Range<u64>,
    /// What the entries of binding tables and the pointers to scratch states are relative to.
    pub tables_base: u64,
    pub border_base: u64,
    pub binding_table: Option<u64>,
    pub sampler_table: u64,
}

pub(super) fn load(machine: &mut Machine, heaps: &Heaps, copies: &mut PackedCopies) -> Result<()> {
    machine.gpu.clear_states();
    for (handle, state) in entries(machine, heaps.surfaces.clone(), 64, 16)? {
        if let Some(surface) = surface(machine, &state, copies) {
            machine.gpu.set_surface(handle, surface)?;
        }
    }
    for (handle, state) in entries(machine, heaps.samplers.clone(), 32, 4)? {
        if let Some(sampler) = sampler(machine, &state, heaps.border_base) {
            machine.gpu.set_sampler(handle, sampler)?;
        }
    }

    let table = |start: u64, stride: u64| start..start + TABLE_ENTRIES * stride;
    let binding_table = heaps.binding_table.map_or(0..0, |start| table(start, 4));
    for (offset, entry) in entries(machine, binding_table, 4, 1)? {
        let state = machine.dwords(heaps.tables_base + u64::from(entry.0[0] & !63), 16);
        if let Some(surface) = state.ok().and_then(|it| surface(machine, &Dwords(it), copies)) {
            machine.gpu.set_table_surface((offset / 4) as u8, surface)?;
        }
    }
    for (offset, state) in entries(machine, table(heaps.sampler_table, 16), 16, 4)? {
        if let Some(sampler) = sampler(machine, &state, heaps.border_base) {
            machine.gpu.set_table_sampler((offset / 16) as u8, sampler);
        }
    }
    Ok(())
}

/// The dwords at each multiple of `stride` in a range, with their offset, where the driver has
/// written anything but zeros.
fn entries(
    machine: &Machine,
    range: Range<u64>,
    stride: u64,
    dwords: usize,
) -> Result<Vec<(u32, Dwords)>> {
    let mut found = Vec::new();
    for part in machine.written(range.clone()) {
        let first = (part.start - range.start).next_multiple_of(stride);
        let count = (part.end - range.start).saturating_sub(first) as usize / 4;
        let contents = machine.dwords(range.start + first, count)?;
        let all = (first..).step_by(stride as usize).zip(contents.chunks(stride as usize / 4));
        found.extend(all.filter_map(|(offset, entry)| {
            let entry =
                entry.get(..dwords).filter(|entry| entry.iter().any(|&dword| dword != 0))?;
            Some((offset as u32, Dwords(entry.to_vec())))
        }));
    }
    Ok(found)
}

/// The number of elements of a buffer, which is spread over three fields, and their stride.
fn array(state: &Dwords) -> (u32, u32) {
    let last = state.bits(2, 6, 0) | state.bits(2, 29, 16) << 7 | state.bits(3, 31, 21) << 21;
    (last.saturating_add(1), state.bits(3, 17, 0) + 1)
}

/// The bytes for each thread of the scratch surface whose state is at `address`.
pub(super) fn scratch_bytes(machine: &Machine, address: u64, threads: u32) -> Result<u32> {
    let state = Dwords(machine.dwords(address, 16)?);
    let (count, stride) = array(&state);
    if (state.bits(0, 31, 29), state.bits(0, 26, 18)) != (SCRATCH, RAW) || stride % 64 != 0 {
        return Err(illegal(format!("the state at {address:#x} is none of scratch space")));
    }
    if count < threads {
        return Err(illegal(format!(
            "the scratch space has room for {count} of {threads} threads"
        )));
    }
    let bytes = u64::from(count) * u64::from(stride);
    machine.check_mapped("the scratch space", state.address(8, 0), bytes)?;
    if machine.gpu.target() == Target::Xe2 {
        machine.check_mapped("the auxiliary page (Wa_14019708328)", state.address(10, 12), 4096)?;
    }
    Ok(stride)
}

fn surface(machine: &mut Machine, state: &Dwords, copies: &mut PackedCopies) -> Option<Surface> {
    let (kind, address) = (state.bits(0, 31, 29), state.address(8, 0));
    let format = numbered_format(state.bits(0, 26, 18));
    let image = match (kind, format, array(state)) {
        (NULL, ..) => return Some(Surface::Image(Image::NULL)),
        (BUFFER, Some(format), (count, stride)) if stride == format.bytes() => {
            Image { kind: ImageKind::Buffer, ..Image::plane(address, format, count, 1) }
        }
        (BUFFER, _, (count, stride)) => {
            return Some(Surface::Buffer { address, size: count.saturating_mul(stride) });
        }
        _ => {
            let (kind, size) = shape(state)?;
            Image { address, format: format?, kind, size, levels: state.bits(5, 3, 0) + 1 }
        }
    };
    // A channel that is not selected reads as 0, so no driver leaves out all four.
    (image.validate().is_ok() && state.bits(7, 27, 16) != 0).then_some(())?;
    let packed = if kind == BUFFER { image } else { copies.packed(machine, image, state)? };
    Some(Surface::Image(packed))
}

fn shape(state: &Dwords) -> Option<(ImageKind, [u32; 3])> {
    let sides = [state.bits(2, 13, 0), state.bits(2, 29, 16), state.bits(3, 31, 21)];
    let (size @ [width, height, depth], samples) =
        (sides.map(|it| it + 1), 1 << state.bits(4, 5, 3));
    Some(match state.bits(0, 31, 29) {
        LINE => (ImageKind::Lines, [width, depth, 1]),
        PLANE if samples > 1 => (ImageKind::Multisampled { samples }, size),
        PLANE if depth == 1 => (ImageKind::Plane, size),
        PLANE => (ImageKind::Layers, size),
        VOLUME => (ImageKind::Volume, size),
        CUBE if depth > 1 => (ImageKind::Cubes, [width, height, 6 * depth]),
        CUBE => (ImageKind::Cube, [width, height, 6]),
        _ => return None,
    })
}

fn sampler(machine: &Machine, state: &Dwords, border_base: u64) -> Option<Sampler> {
    const LINEAR_LEVELS: u32 = 3;
    // Xe3 has a faster kind, which its driver prefers.
    let anisotropic = if machine.gpu.target() == Target::Xe3 { 2..=3 } else { 2..=2 };
    let wrap = |low| Some(WRAPS.iter().find(|it| it.1 == state.bits(3, low + 2, low))?.0);
    let filter = |low| match state.bits(0, low + 2, low) {
        0 => Some(Filter::Nearest),
        code if code == 1 || anisotropic.contains(&code) => Some(Filter::Linear),
        _ => None,
    };
    let is_anisotropic = anisotropic.contains(&state.bits(0, 16, 14));
    let lod = |low| Lod::from_steps(state.bits(1, low + 11, low) as i16);
    let color = machine.dwords(border_base + u64::from(state.bits(2, 23, 6) << 6), 4).ok()?;
    let border = match (color[0], color[3]) {
        (0, 0) => Border::TransparentBlack,
        (0, _) => Border::OpaqueBlack,
        _ => Border::OpaqueWhite,
    };
    let blends_levels = state.bits(0, 21, 20) == LINEAR_LEVELS;
    Some(Sampler {
        filter: filter(17)?,
        min_filter: Some(filter(14)?),
        level_filter: if blends_levels { Filter::Linear } else { Filter::Nearest },
        wrap: [wrap(6)?, wrap(3)?, wrap(0)?],
        border,
        has_integer_border: color[3] == 1,
        compare: COMPARISONS.iter().find(|it| it.1 == state.bits(1, 3, 1)).map(|it| it.0),
        // The shifts extend the sign of its 13 bits.
        lod_bias: Lod::from_steps((state.bits(0, 13, 1) << 3) as i16 >> 3),
        min_lod: lod(20),
        max_lod: lod(8),
        max_anisotropy: if is_anisotropic { 2 + 2 * state.bits(3, 21, 19) as u8 } else { 1 },
        has_unnormalized_coordinates: state.bits(3, 10, 10) != 0,
    })
}
