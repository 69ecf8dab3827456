//! Runs on the simulator what ANV submitted: its code, globals, descriptors and walker, at the
//! addresses that it chose. Only the scene's own resources and shader tables are put in by us.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use xelift::scene::{Leaves, Record, Resource, Resources, Scene};
use xelift::sim::{Dispatch, Options, Sampler, Simulator, StackMemory};

use crate::capture::{Capture, canonical};
use crate::driver::{self, Group, STRUCTURE_HEADER_BYTES, Table};
use crate::images;
use crate::state::{self, Bases, Walker};
use crate::{Outcome, Settings};

const IDENTIFIER_BYTES: usize = 32;
/// ANV rounds every buffer up to this, and its shaders read whole blocks of this size.
const BLOCK_BYTES: u64 = 64;

pub fn run(scene: &Scene, settings: Settings, options: Options) -> Result<Outcome> {
    let mut gpu = Simulator::new(settings.target, options);
    let resources = scene.upload(&mut gpu, Leaves::Single)?;
    let records = scene.tables().concat();
    let groups: BTreeSet<_> =
        records.iter().map(Record::shaders).filter(|g| *g != [None; 4]).collect();
    let groups = Vec::from_iter(groups);
    let tables = scene.tables().map(|records| allocate_table(&mut gpu, records));
    let tables = tables.into_iter().collect::<Result<Vec<_>>>()?;

    let mut capture = driver::submit(settings, scene, &resources, &groups, &tables)?;
    let (bases, walker) = (state::bases(&capture)?, state::walker(&capture)?);
    let identifiers: BTreeMap<_, _> = groups.into_iter().zip(capture.identifiers.clone()).collect();
    for (records, table) in scene.tables().into_iter().zip(tables) {
        for (index, record) in (0..).zip(records) {
            let ksps = identifiers.get(&record.shaders()).unwrap_or(&[0; 4]).map(u64::to_le_bytes);
            let bytes = [ksps.concat(), resources.bytes(&record.data)].concat();
            gpu.write(table.address + index * table.stride, &bytes)?;
        }
    }
    bind_resources(&mut gpu, &mut capture, &bases, scene, &resources)?;
    load_memory(&mut gpu, &capture)?;

    let Walker { kernel, groups, workgroup, ref inline_data, .. } = walker;
    let mut dispatch = if let Some(shader) = scene.compute {
        load_tables(&mut gpu, &capture, &bases, &walker, |address| {
            is_image(scene, &resources, address)
        })?;
        let name = scene.shaders[shader].path.display().to_string();
        let code = code_at(&capture, &bases, kernel).context("the walker starts no kernel")?;
        gpu.load_kernel(&name, kernel, &code)?;
        Dispatch::workgroups(kernel, groups, workgroup, inline_data)
    } else {
        let globals = u64::from_le_bytes(inline_data.as_chunks().0[0]);
        let mut kernels = BTreeMap::from([
            (kernel, "raygen trampoline".to_owned()),
            (kernel_offset(capture.qword(globals + 8)?), "trivial return".to_owned()),
        ]);
        kernels
            .extend(identifiers.iter().flat_map(|(group, ksps)| name_kernels(scene, group, ksps)));
        load_kernels(&mut gpu, &capture, &bases, &kernels)?;
        let mut dispatch = Dispatch::rays(kernel, groups, inline_data);
        dispatch.stack_memory = stack_memory(&capture, globals)?;
        dispatch
    };
    let scratch = capture.heap(bases.surfaces).filter_map(|(_, state)| state::scratch_bytes(state));
    dispatch.scratch_bytes = scratch.max().unwrap_or(0);
    let counts = gpu.dispatch(&dispatch)?;
    let contents = scene.outputs.iter().map(|output| resources.read(&gpu, output));
    Ok((counts, contents.collect::<Result<_, _>>()?))
}

fn allocate_table(gpu: &mut Simulator, records: &[Record]) -> Result<Table> {
    let Some(longest) = records.iter().map(|record| record.data.len()).max() else {
        return Ok(Table::default());
    };
    let stride = (IDENTIFIER_BYTES + longest).next_multiple_of(IDENTIFIER_BYTES) as u64;
    let bytes = stride * records.len() as u64;
    Ok(Table { address: gpu.allocate(bytes + BLOCK_BYTES, BLOCK_BYTES)?, stride, bytes })
}

/// Points the descriptors at the scene's resources, and tells the simulator what the surface and
/// sampler states then say.
fn bind_resources(
    gpu: &mut Simulator,
    capture: &mut Capture,
    bases: &Bases,
    scene: &Scene,
    resources: &Resources,
) -> Result<()> {
    let bound = scene.bindings.values().flat_map(|binding| resources.bound(binding));
    let mut real = BTreeMap::new();
    let mut ends = BTreeSet::new();
    for (&placeholder, resource) in capture.placeholders.iter().zip(bound) {
        let address = match resource {
            Resource::AccelerationStructure { root } => root - STRUCTURE_HEADER_BYTES,
            Resource::Image { image, .. } => image.address,
            Resource::Buffer { address, size } => {
                ends.insert(address + u64::from(size));
                address
            }
        };
        real.insert(placeholder, address);
    }
    for end in ends {
        gpu.map(end, end.next_multiple_of(BLOCK_BYTES) - end)?;
    }
    capture.ranges.retain(|range| !real.contains_key(&range.start));

    for (_, qword) in capture.heap(bases.surfaces) {
        if let Some(address) = real.get(&u64::from_le_bytes(*qword)) {
            *qword = address.to_le_bytes();
        }
    }
    for (handle, state) in capture.heap(bases.surfaces) {
        images::surface(state, |address| is_image(scene, resources, address))
            .map(|surface| gpu.set_surface(handle, surface))
            .transpose()?;
    }
    let states = Vec::from_iter(capture.heap::<32>(bases.samplers).map(|(at, state)| (at, *state)));
    for (handle, state) in states {
        sampler(capture, bases, &state)
            .map(|sampler| gpu.set_sampler(handle, sampler))
            .transpose()?;
    }
    Ok(())
}

/// Tells the simulator what a compute shader's binding table and table of samplers hold. The walker
/// does not give their lengths, so whatever follows them is taken too.
fn load_tables(
    gpu: &mut Simulator,
    capture: &Capture,
    bases: &Bases,
    walker: &Walker,
    is_image: impl Fn(u64) -> bool,
) -> Result<()> {
    const SAMPLER_BYTES: usize = 16;
    let read = |address, length| Vec::from_iter(capture.bytes(address).take(length));
    let entries = walker.binding_table.map_or(Vec::new(), |table| read(table, 4 * 256));
    for (index, &entry) in (0..=u8::MAX).zip(entries.as_chunks().0) {
        let state = read(bases.surfaces + u64::from(u32::from_le_bytes(entry) & !63), 64);
        let surface = state.first_chunk().and_then(|state| images::surface(state, &is_image));
        surface.map(|surface| gpu.set_table_surface(index, surface)).transpose()?;
    }
    let samplers = read(bases.samplers + u64::from(walker.sampler_table), SAMPLER_BYTES * 256);
    for (index, state) in (0..=u8::MAX).zip(samplers.as_chunks::<SAMPLER_BYTES>().0) {
        if let Some(sampler) = sampler(capture, bases, state) {
            gpu.set_table_sampler(index, sampler);
        }
    }
    Ok(())
}

fn is_image(scene: &Scene, resources: &Resources, address: u64) -> bool {
    let mut bound = scene.bindings.values().flat_map(|binding| resources.bound(binding));
    bound.any(|it| matches!(it, Resource::Image { image, .. } if image.address == address))
}

fn sampler(capture: &Capture, bases: &Bases, state: &[u8]) -> Option<Sampler> {
    images::sampler(state, |offset| capture.dword(bases.samplers + u64::from(offset)).ok())
}

fn load_memory(gpu: &mut Simulator, capture: &Capture) -> Result<()> {
    for range in &capture.ranges {
        gpu.map(range.start, range.end - range.start)?;
    }
    Ok(capture.contents.iter().try_for_each(|(&address, bytes)| gpu.write(address, bytes))?)
}

fn kernel_offset(ksp: u64) -> u32 {
    ksp as u32 & !63
}

fn name_kernels(
    scene: &Scene,
    group: &Group,
    ksps: &[u64; 4],
) -> impl Iterator<Item = (u32, String)> {
    let [general, closest_hit, any_hit, intersection] = *group;
    let name = |shader: Option<usize>| match shader {
        Some(shader) => scene.shaders[shader].path.display().to_string(),
        None => "a built-in shader".to_owned(),
    };
    let slots = ksps.iter().zip([general.or(closest_hit), intersection.or(any_hit)]);
    slots
        .filter(|&(&ksp, _)| ksp != 0)
        .map(move |(&ksp, shader)| (kernel_offset(ksp), name(shader)))
}

/// Loads each kernel, and the continuations that follow it.
fn load_kernels(
    gpu: &mut Simulator,
    capture: &Capture,
    bases: &Bases,
    kernels: &BTreeMap<u32, String>,
) -> Result<()> {
    for (&start, name) in kernels {
        let (mut offset, mut part) = (start, name.clone());
        for resume in 0.. {
            let Some(code) = code_at(capture, bases, offset) else {
                break;
            };
            gpu.load_kernel(&part, offset, &code)?;
            offset += code.len().next_multiple_of(64) as u32;
            part = format!("{name}, resume {resume}");
            if kernels.contains_key(&offset) {
                break;
            }
        }
    }
    Ok(())
}

/// The instructions up to the end of the thread, which is always last in Mesa's kernels.
fn code_at(capture: &Capture, bases: &Bases, offset: u32) -> Option<Vec<u8>> {
    const SEND: u8 = 0x31;
    let mut bytes = capture.bytes(bases.instructions + u64::from(offset));
    let mut code = Vec::new();
    loop {
        let start = code.len();
        code.extend(bytes.by_ref().take(8));
        let &[opcode @ 1..=0x7F, _, _, compaction, control, ..] = &code[start..] else {
            return None;
        };
        if compaction & 0x20 == 0 {
            code.extend(bytes.by_ref().take(8));
            if opcode == SEND && control & 0x04 != 0 {
                return Some(code);
            }
        }
    }
}

/// The hot zones, which fill the allocation below the hardware stacks, and the software stacks
/// above those (raytracing.md 3.1 and 3.3).
fn stack_memory(capture: &Capture, globals: u64) -> Result<Vec<StackMemory>> {
    const HOT_ZONE_BYTES: u32 = 16;
    let base = canonical(capture.qword(globals)?);
    let all =
        capture.ranges.iter().find(|range| range.contains(&base)).context("no stack memory")?;
    let slots = (base - all.start) / u64::from(HOT_ZONE_BYTES);
    let (hardware, software) =
        (capture.dword(globals + 16)? * 64, capture.dword(globals + 48)? * 64);
    let regions = [(all.start, HOT_ZONE_BYTES), (base + slots * u64::from(hardware), software)];
    Ok(regions.map(|(base, stride)| StackMemory { base, stride }).into())
}
