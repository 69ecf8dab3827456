//! Runs ANV's batches on the command streamer of `--device sim-drm`, with its code, globals and
//! descriptors at the addresses that it chose. Only the scene's own resources and shader tables are
//! put in by us.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use xelift::scene::{Leaves, Record, Resource, Resources, Scene};
use xelift::sim::{Dispatch, Fault, Options, Simulator, StackMemory};
use xelift::sim_drm::{Annotations, Streamer, canonical};

use crate::capture::Capture;
use crate::driver::{self, Group, STRUCTURE_HEADER_BYTES, Table};
use crate::{Outcome, Settings};

const IDENTIFIER_BYTES: usize = 32;
/// ANV rounds every buffer up to this, and its shaders read whole blocks of this size.
const BLOCK_BYTES: u64 = 64;
/// A place for the batch that sets up the queue, far from all that ANV and the simulator map.
const SETUP: Range<u64> = 3 << 45..(3 << 45) + 0x4000;

/// A scene in the simulator's memory, with its description for ANV.
pub struct Prepared {
    gpu: Simulator,
    resources: Resources,
    groups: Vec<Group>,
    tables: Vec<Table>,
    pub description: String,
}

pub fn prepare(scene: &Scene, settings: Settings, options: Options) -> Result<Prepared> {
    let mut gpu = Simulator::new(settings.target, options);
    let resources = scene.upload(&mut gpu, Leaves::Single)?;
    make_room_for_headers(&mut gpu, &resources)?;
    let records = scene.tables().concat();
    let groups: BTreeSet<_> =
        records.iter().map(Record::shaders).filter(|g| *g != [None; 4]).collect();
    let groups = Vec::from_iter(groups);
    let tables = scene.tables().map(|records| allocate_table(&mut gpu, records));
    let tables = tables.into_iter().collect::<Result<Vec<_>>>()?;
    let description =
        driver::describe(settings.subgroup_size, scene, &resources, &groups, &tables)?;
    Ok(Prepared { gpu, resources, groups, tables, description })
}

pub fn run(scene: &Scene, settings: Settings, options: Options) -> Result<Outcome> {
    let Prepared { mut gpu, resources, groups, tables, description } =
        prepare(scene, settings, options)?;
    let (mut capture, log) = driver::submit(settings.target, &description, &[])?;
    eprint!("{log}");
    let identifiers: BTreeMap<_, _> = groups.into_iter().zip(capture.identifiers.clone()).collect();
    for (records, table) in scene.tables().into_iter().zip(tables) {
        for (index, record) in (0..).zip(records) {
            let ksps = identifiers.get(&record.shaders()).unwrap_or(&[0; 4]).map(u64::to_le_bytes);
            let bytes = [ksps.concat(), resources.bytes(&record.data)].concat();
            gpu.write(table.address + index * table.stride, &bytes)?;
        }
    }
    bind_resources(&mut gpu, &mut capture, scene, &resources)?;
    let mut machine = capture.load(gpu)?;
    machine.map(SETUP.start, SETUP.end - SETUP.start)?;
    machine.write(
        SETUP.start,
        &Vec::from_iter(capture.setup.iter().flat_map(|it| it.to_le_bytes())),
    )?;

    let mut explain = |dispatch: &Dispatch| {
        annotate(scene, &capture, &identifiers, dispatch).map_err(|it| Fault::usage(it.to_string()))
    };
    let mut streamer = Streamer::default();
    streamer.run(&mut machine, SETUP.start, &mut explain)?;
    let counts = streamer.run(&mut machine, capture.batch, &mut explain)?;
    ensure!(counts.threads > 0, "ANV launched nothing");
    let contents = scene.outputs.iter().map(|output| resources.read(&machine.gpu, output));
    Ok((counts, contents.collect::<Result<_, _>>()?))
}

fn annotate(
    scene: &Scene,
    capture: &Capture,
    identifiers: &BTreeMap<Group, [u64; 4]>,
    dispatch: &Dispatch,
) -> Result<Annotations> {
    let mut annotations = Annotations::default();
    // ANV's states describe tiles, but point at the scene's own texels.
    annotations.has_packed_images = true;
    let kernels = &mut annotations.kernels;
    if let Some(shader) = scene.compute {
        kernels.insert(dispatch.kernel, scene.shaders[shader].path.display().to_string());
        return Ok(annotations);
    }
    let globals = u64::from_le_bytes(dispatch.inline_data.as_chunks().0[0]);
    let handler = kernel_offset(u64::from_le_bytes(capture.read(globals + 8)?));
    kernels.insert(dispatch.kernel, "raygen trampoline".to_owned());
    kernels.insert(handler, "trivial return".to_owned());
    kernels.extend(identifiers.iter().flat_map(|(group, ksps)| name_kernels(scene, group, ksps)));
    annotations.stack_memory = stack_memory(capture, globals)?;
    Ok(annotations)
}

fn allocate_table(gpu: &mut Simulator, records: &[Record]) -> Result<Table> {
    let Some(longest) = records.iter().map(|record| record.data.len()).max() else {
        return Ok(Table::default());
    };
    let stride = (IDENTIFIER_BYTES + longest).next_multiple_of(IDENTIFIER_BYTES) as u64;
    let bytes = stride * records.len() as u64;
    let stride = if records[0].repeats { 0 } else { stride };
    Ok(Table { address: gpu.allocate(bytes + BLOCK_BYTES, BLOCK_BYTES)?, stride, bytes })
}

/// Moves each structure that shaders reach by its address to where ANV's shaders look for the root.
fn make_room_for_headers(gpu: &mut Simulator, resources: &Resources) -> Result<()> {
    for (room, structure) in resources.embedded_structures() {
        let bytes = gpu.read(structure.root(), structure.as_ref().size() as usize)?;
        let root = room.start + STRUCTURE_HEADER_BYTES;
        let end = root + bytes.len() as u64;
        ensure!(
            (room.end..end).all(|address| gpu.read(address, 1).is_err()),
            "with ANV's header, the structure at {:#x} needs {} bytes",
            room.start,
            end - room.start
        );
        map_gaps(gpu, room.end..end)?;
        gpu.write(root, &bytes)?;
    }
    Ok(())
}

/// Maps those of a few bytes that are not mapped yet.
fn map_gaps(gpu: &mut Simulator, range: Range<u64>) -> Result<()> {
    let gaps = Vec::from_iter(range.filter(|&address| gpu.read(address, 1).is_err()));
    for run in gaps.chunk_by(|a, b| a + 1 == *b) {
        gpu.map(run[0], run.len() as u64)?;
    }
    Ok(())
}

/// Points the descriptors at the scene's resources.
fn bind_resources(
    gpu: &mut Simulator,
    capture: &mut Capture,
    scene: &Scene,
    resources: &Resources,
) -> Result<()> {
    let bound = scene.bindings.values().flat_map(|binding| {
        let elements = resources.bound(binding).enumerate();
        elements.filter(|(element, _)| !binding.is_null(*element)).map(|(_, resource)| resource)
    });
    let mut real = BTreeMap::new();
    for (&placeholder, resource) in capture.placeholders.iter().zip(bound) {
        let address = match resource {
            Resource::AccelerationStructure { root } => root - STRUCTURE_HEADER_BYTES,
            Resource::Image { image, .. } => image.address,
            Resource::Buffer { address, size } => {
                let size = u64::from(size);
                map_gaps(gpu, address + size..address + size.next_multiple_of(BLOCK_BYTES))?;
                address
            }
        };
        real.insert(placeholder, address);
    }
    capture.ranges.retain(|range| !real.contains_key(&range.start));

    for qword in capture.surface_heap() {
        if let Some(address) = real.get(&u64::from_le_bytes(*qword)) {
            *qword = address.to_le_bytes();
        }
    }
    Ok(())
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

/// The hot zones, which fill the allocation below the hardware stacks, and the software stacks
/// above those (raytracing.md 3.1 and 3.3).
fn stack_memory(capture: &Capture, globals: u64) -> Result<Vec<StackMemory>> {
    const HOT_ZONE_BYTES: u32 = 16;
    let base = canonical(u64::from_le_bytes(capture.read(globals)?));
    let all =
        capture.ranges.iter().find(|range| range.contains(&base)).context("no stack memory")?;
    let slots = (base - all.start) / u64::from(HOT_ZONE_BYTES);
    let stride = |offset| capture.read(globals + offset).map(|it| u32::from_le_bytes(it) * 64);
    let (hardware, software) = (stride(16)?, stride(48)?);
    let regions = [(all.start, HOT_ZONE_BYTES), (base + slots * u64::from(hardware), software)];
    Ok(regions.map(|(base, stride)| StackMemory { base, stride }).into())
}
