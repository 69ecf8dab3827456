//! Does a command buffer's [`Work`] on xelift's device.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use ash::vk;
use xelift::device::Device;
use xelift::runtime::{Buffer, Launch, Program, ShaderTable};

use crate::bindings::{Bound, Staging, bindings, reachable_buffers};
use crate::capture::{Capturer, Staged};
use crate::commands::{BindPoint, Groups, Rays, Tables, Work};
use crate::error::{Error, Result, say};
use crate::mirror::Mirror;
use crate::objects::{Objects, bytes_at, find};
use crate::pipeline::{Handle, Pipeline};
use crate::settings::Settings;
use crate::structures::Structures;
use crate::{lock, report};

pub type Runtime = xelift::runtime::Runtime<Box<dyn Device + Send>>;

/// The number of the next launch, on any device of the process.
static NEXT_LAUNCH: AtomicU64 = AtomicU64::new(1);

/// What a launch's size counts.
enum Kind {
    Rays(Tables),
    Workgroups { first: [u32; 3] },
}

pub struct Engine {
    pub gpu: Runtime,
    pub structures: Structures,
    settings: Settings,
    capturer: Option<Capturer>,
}

impl Engine {
    pub fn new(gpu: Runtime, settings: &Settings) -> Self {
        let capturer = settings.capturer();
        Self {
            gpu,
            structures: Structures::new(capturer.is_some()),
            settings: settings.clone(),
            capturer,
        }
    }

    /// The objects are unlocked while shaders run.
    pub fn run(&mut self, work: &Work, shared: &Mutex<Objects>) -> Result<()> {
        let objects = lock(shared);
        let address = |it| Ok::<_, Error>(objects.locate(*find(&objects.structures, it)?)?.0);
        let size_at = |address| {
            let bytes = objects.read(address, 12)?;
            Ok::<_, Error>([0, 4, 8].map(|offset| u32::from_le_bytes(bytes_at(&bytes, offset))))
        };
        let Self { gpu, structures, .. } = self;
        let (state, kind, size) = match *work {
            Work::Build(ref builds) => {
                let mut each = builds.iter();
                return each.try_for_each(|it| {
                    structures.build(gpu, &objects, address(it.structure)?, &it.input)
                });
            }
            Work::Copy { from, to } => return structures.copy(address(from)?, address(to)?),
            Work::Serialize { from, to } => {
                return structures.serialize(&objects, address(from)?, to);
            }
            Work::Deserialize { from, to } => {
                return structures.deserialize(&objects, from, address(to)?);
            }
            Work::Dispatch(ref state, Groups::Direct { first, count }) => {
                (state, Kind::Workgroups { first }, count)
            }
            Work::Dispatch(ref state, Groups::Indirect(at)) => {
                (state, Kind::Workgroups { first: [0; 3] }, size_at(objects.locate(at)?.0)?)
            }
            Work::Trace(ref state, Rays::Direct(tables, size)) => (state, Kind::Rays(tables), size),
            Work::Trace(ref state, Rays::Indirect(tables, at)) => {
                (state, Kind::Rays(tables), size_at(at)?)
            }
            Work::Trace(ref state, Rays::WhollyIndirect(at)) => {
                let bytes = objects.read(at, 88)?;
                // The raygen record has an address and a size, and each table a stride too.
                let tables = [[0, 1, 1], [2, 3, 4], [5, 6, 7], [8, 9, 10]].map(|fields| {
                    let [device_address, size, stride] =
                        fields.map(|it| u64::from_le_bytes(bytes_at(&bytes, 8 * it)));
                    vk::StridedDeviceAddressRegionKHR { device_address, stride, size }
                });
                (state, Kind::Rays(tables), size_at(at + 88)?)
            }
        };
        drop(objects);
        self.launch(state, kind, size, shared)
    }

    fn launch(
        &mut self,
        state: &BindPoint,
        kind: Kind,
        size: [u32; 3],
        shared: &Mutex<Objects>,
    ) -> Result<()> {
        let pipeline =
            state.pipeline.as_deref().ok_or_else(|| Error::new("no pipeline is bound"))?;
        let program = pipeline.program.as_ref().ok_or_else(|| Error::new("a library is bound"))?;
        if size.contains(&0) {
            return Ok(());
        }
        let (tables, first_workgroup) = match kind {
            Kind::Rays(tables) => (Some(tables), [0; 3]),
            Kind::Workgroups { first } => (None, first),
        };
        let (number, objects) = (NEXT_LAUNCH.fetch_add(1, Ordering::Relaxed), lock(shared));
        let bindings = bindings(program, state, &objects)?;
        let reachable =
            reachable_buffers(&bindings, tables, pipeline.source.follows_addresses, &objects);
        let mut mirror = Mirror::read(&objects, reachable)?;
        let embedded = match pipeline.source.traces_by_address {
            true => self.overlay_top_levels(&mut mirror, &objects)?,
            false => Vec::new(),
        };
        let group = match tables {
            Some(tables) => prepare_tables(&mut mirror, pipeline, program, tables)?,
            None => program.compiled().groups().next().expect("a compute pipeline has its group"),
        };
        let traces = tables.is_some();
        let placed = tables.unwrap_or_default().map(|it| match it.device_address {
            0 => ShaderTable::default(),
            address => ShaderTable::in_buffer(Buffer::borrowed(address, it.size), it.stride as u32),
        });

        let mut push_constants = state.push_constants.clone();
        push_constants.resize(program.compiled().runtime_value_bytes() as usize, 0);
        // Vulkan lets an image differ from its declaration as long as no invocation uses it.
        let mut launch = Launch::new(program, group, size)
            .first_workgroup(first_workgroup)
            .push_constants(&*push_constants)
            .without_image_checks();
        if traces {
            launch =
                launch.raygen(&placed[0]).miss(&placed[1]).hit(&placed[2]).callable(&placed[3]);
        }
        let Self { gpu, structures, settings, capturer } = self;
        mirror.on_device(gpu, |mirror, gpu| {
            let mut staging =
                Staging { gpu, mirror, structures, objects: &objects, samplers: HashMap::new() };
            let mut arrays = BTreeMap::new();
            for bound in &bindings {
                let named = |error: Error| {
                    let (Bound { set, binding, .. }, cause) =
                        (bound, error.cause.unwrap_or_default());
                    Error::new(format_args!("set {set}, binding {binding}: {cause}"))
                };
                arrays.insert((bound.set, bound.binding), staging.array(bound).map_err(named)?);
            }
            drop(objects);
            let staged = Staged {
                number,
                gpu,
                pipeline,
                program,
                size,
                first_workgroup,
                push_constants: &push_constants,
                tables,
                arrays: &arrays,
                mirror,
                structures,
                embedded: &embedded,
            };
            let capture = capturer.as_mut().map_or(Ok(None), |it| it.begin(&staged))?;
            for ((set, binding), array) in arrays {
                launch = launch.bind_array(set, binding, array);
            }
            let instructions = report::launch(gpu, launch, number, settings)?.instructions;
            capture.map_or(Ok(()), |it| it.finish(gpu))?;
            if settings.logs {
                let ([x, y, z], what) = (size, if traces { "rays" } else { "workgroups" });
                say(format_args!(
                    "launched {x} × {y} × {z} {what}: {instructions} instructions (launch {number})"
                ));
            }
            mirror.write_back(gpu, &lock(shared))
        })
    }

    /// Puts xelift's top levels in place of the driver's, for shaders that trace by address. Gives the
    /// room of each.
    fn overlay_top_levels(
        &mut self,
        mirror: &mut Mirror,
        objects: &Objects,
    ) -> Result<Vec<Range<u64>>> {
        let mut rooms = BTreeMap::new();
        for (address, room) in objects.structures.values().filter_map(|it| objects.locate(*it).ok())
        {
            // One that has lost a bottom level is an error only if the launch binds it.
            let Ok(Some(structure)) = self.structures.top_level(&mut self.gpu, address) else {
                continue;
            };
            let bytes = self.gpu.read(&structure)?;
            if let Some(place) =
                mirror.bytes_mut(address, bytes.len()).filter(|it| it.len() as u64 <= room)
            {
                place.copy_from_slice(&bytes);
                rooms.insert(address, address..address + room);
            }
        }
        Ok(rooms.into_values().collect())
    }
}

/// Replaces the tokens of libraries in the device's copy of the tables, and finds the raygen group.
fn prepare_tables(
    mirror: &mut Mirror,
    pipeline: &Pipeline,
    program: &Program,
    tables: Tables,
) -> Result<xelift::GroupId> {
    for table in tables.iter().filter(|_| !pipeline.identifiers.is_empty()) {
        for index in 0..if table.stride == 0 { 1 } else { u64::MAX } {
            let offset = index * table.stride;
            let place = mirror.bytes_mut(table.device_address + offset, size_of::<Handle>());
            let Some(handle) = place else { break };
            match pipeline.identifiers.get(&*handle) {
                Some(identifier) => handle.copy_from_slice(identifier),
                // No GPU checks a table's size, and programs do understate it.
                None if offset >= table.size => break,
                None => {}
            }
        }
    }
    let record =
        mirror.bytes_mut(tables[0].device_address, size_of::<Handle>()).map(|it| bytes_at(it, 0));
    let group = program.compiled().groups().find(|&it| program.identifier(it).ok() == record);
    group.ok_or_else(|| Error::new("the raygen record holds no handle of the bound pipeline"))
}
