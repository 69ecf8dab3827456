//! What a driver does to start a launch: checks it, writes its tables and globals, and starts the
//! walker.

use super::error::{Error, Result, invalid};
use super::table::PlacedTable;
use super::watch::{Grid, OwnMemory, Watcher};
use super::{Buffer, Launch, Report, Runtime, ShaderTable, TableKind};
use crate::device::{self, Counts, Device, Fault, Progress, StackMemory};
use crate::{Allocation, BindingUse, DescriptorKind, Descriptors, Dispatch, Placement};

/// The memory that launches share, since only one runs at a time.
#[derive(Debug, Default)]
pub(super) struct LaunchMemory {
    globals: Option<Buffer>,
    stacks: Option<Buffer>,
    /// It has no records between launches.
    prints: Option<Buffer>,
    /// What stands in for each table that a launch does not give.
    tables: [ShaderTable; 4],
}

impl<D: Device> Runtime<D> {
    /// Runs a launch to its end, and returns the work that it took.
    ///
    /// It is refused if a binding that shaders use is missing or has the wrong kind, dimension or
    /// format, or if there are too few push constants. The error names the binding.
    pub fn launch(&mut self, launch: &Launch) -> Result<Counts> {
        self.launch_with_progress(launch, |_| {})
    }

    /// As [`Self::launch`]. A long launch calls `progress` now and then.
    pub fn launch_with_progress(
        &mut self,
        launch: &Launch,
        progress: impl FnMut(Progress),
    ) -> Result<Counts> {
        self.launch_with_report(launch, progress)?.outcome.map_err(|failure| failure.error)
    }

    /// As [`Self::launch_with_progress`], with all that helps to debug the shaders. A fault is a part
    /// of the report, so this fails only if the launch cannot start.
    pub fn launch_with_report(
        &mut self,
        launch: &Launch,
        mut progress: impl FnMut(Progress),
    ) -> Result<Report> {
        self.free_dropped()?;
        let description = self.describe_launch(launch)?;
        let mut memory = std::mem::take(&mut self.launch_memory);
        let outcome = self.submit(launch, description, &mut memory, &mut progress);
        self.launch_memory = memory;
        outcome
    }

    /// Checks the launch's resources, and describes all of it but the tables.
    fn describe_launch(&mut self, launch: &Launch) -> Result<crate::Launch> {
        self.free_list.check(&launch.program.code, "program")?;
        let compiled = launch.program.compiled();
        for (number, set) in &launch.sets {
            self.check_buffer(set.buffer())?;
            if compiled.layout().and_then(|it| it.sets.get(number)) != Some(set.layout()) {
                return Err(invalid(format!(
                    "set {number} does not have the layout that the pipeline was compiled with"
                )));
            }
        }
        for uses in BindingUse::by_binding(compiled.binding_uses()) {
            if let Some(set) = launch.sets.get(&uses[0].set) {
                set.check_uses(uses, launch.checks_images)?;
            }
            let key @ (set, binding) = (uses[0].set, uses[0].binding);
            let member = compiled.layout().and_then(|it| it.sets.get(&set)?.bindings.get(&binding));
            let is_typed = member.is_none_or(|it| it.kind != DescriptorKind::Mutable);
            let resources = launch.bindings.get(&key).filter(|_| is_typed);
            let resources = resources.map_or(&[][..], Vec::as_slice);
            for resource in resources {
                resource.ty().check_uses(uses, resources.len() > 1, launch.checks_images)?;
            }
        }
        if let Some(buffer) = launch.indirect_size {
            self.check_buffer(buffer)?;
            buffer.slice(0, size_of::<[u32; 3]>() as u64)?;
        }
        Ok(crate::Launch {
            size: launch.size,
            indirect_size: launch.indirect_size.map(Buffer::address),
            runtime_values: launch.push_constants.clone(),
            descriptors: self.descriptors(launch)?,
            sets: launch.sets.iter().map(|(&number, set)| (number, set.memory())).collect(),
            ..crate::Launch::default()
        })
    }

    fn descriptors(&mut self, launch: &Launch) -> Result<Descriptors> {
        let (compiled, mut descriptors) = (launch.program.compiled(), Descriptors::new());
        for bound in compiled.bindings() {
            let (key @ (set, binding), kind) = ((bound.set, bound.binding), bound.kind);
            let Some(resources) = launch.bindings.get(&key) else { continue };
            for resource in resources {
                if let Some(kind) = kind.filter(|_| compiled.layout().is_some()) {
                    let checked = resource
                        .ty()
                        .check_kind(kind, format_args!("set {set}, binding {binding}"));
                    checked.map_err(|error| error.about_binding(set, binding, Some(kind)))?;
                }
            }
            let array = resources.iter().map(|resource| self.describe(resource, kind));
            descriptors.insert(key, array.collect::<Result<_>>()?);
        }
        Ok(descriptors)
    }

    fn submit(
        &mut self,
        launch: &Launch,
        description: crate::Launch,
        memory: &mut LaunchMemory,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Report> {
        let tables = self.place_tables(launch, &mut memory.tables)?;
        let [raygen, miss, hit, callable] =
            tables.each_ref().map(|PlacedTable { memory, stride }| crate::ShaderTable {
                address: memory.address(),
                stride: *stride,
            });
        let (compiled, topology) = (launch.program.compiled(), self.topology());
        if compiled.prints() && memory.prints.is_none() {
            memory.prints = Some(self.create_print_buffer()?);
        }
        let print_buffer = memory.prints.clone().filter(|_| compiled.prints());
        let description = crate::Launch {
            raygen_record: raygen.address,
            miss,
            hit,
            callable,
            print_buffer: print_buffer.as_ref().map(Buffer::address),
            ..description
        };

        let needs = compiled.memory(topology, &description)?;
        let placement = Placement {
            code_offset: launch.program.code_offset,
            globals: self.grow(&mut memory.globals, needs.globals)?,
            stacks: self.grow(&mut memory.stacks, needs.stacks)?,
        };
        let dispatch = compiled.dispatch(launch.group, topology, &description, placement)?;
        self.device.write(placement.globals, &dispatch.globals)?;

        let mut walker = walker(&dispatch);
        if walker.workgroup.is_none() && launch.first_workgroup != [0; 3] {
            return Err(invalid("only the launch of a compute shader has a first workgroup"));
        }
        walker.first_group = launch.first_workgroup;
        (walker.scratch_bytes, walker.cancel) = (needs.scratch_bytes, launch.cancel.clone());
        let grid = Grid::new(&dispatch, launch.ids(self.size_of(launch)?));
        self.check_watched(launch, &grid)?;
        let own = [&memory.globals, &memory.stacks, &print_buffer].into_iter().flatten();
        let own =
            OwnMemory { ranges: own.map(Buffer::range).collect(), sw_stacks: dispatch.sw_stacks };

        let mut watcher = Watcher::new(launch, &tables, (grid, own), progress);
        let outcome = self.device.dispatch_observed(&walker, &mut watcher);
        let prints = match print_buffer.map(|it| self.take_prints(&it, &dispatch.globals)) {
            // A device that is lost has said why already.
            Some(Err(_)) if outcome.is_err() => Default::default(),
            prints => prints.transpose()?.unwrap_or_default(),
        };
        Ok(watcher.finish(outcome.map_err(|fault| explain(fault, &tables)), prints, &self.device))
    }

    /// The size of a launch. Only a trace or a profile needs that of an indirect one.
    fn size_of(&self, launch: &Launch) -> Result<[u32; 3]> {
        match launch.indirect_size.filter(|_| launch.traced.is_some() || launch.profiles) {
            Some(buffer) => {
                let bytes = self.read(buffer.slice(0, size_of::<[u32; 3]>() as u64)?)?;
                Ok(std::array::from_fn(|axis| u32::from_le_bytes(bytes.as_chunks().0[axis])))
            }
            None => Ok(launch.size),
        }
    }

    fn place_tables(
        &mut self,
        launch: &Launch,
        defaults: &mut [ShaderTable; 4],
    ) -> Result<[PlacedTable; 4]> {
        let starts_group =
            |table: &ShaderTable| table.records().first().map(|it| it.group == Some(launch.group));
        let raygen = TableKind::RayGen as usize;
        match launch.tables[raygen] {
            Some(table) if starts_group(table) == Some(false) => {
                return Err(invalid("the raygen record has another group than the launch"));
            }
            None if starts_group(&defaults[raygen]) != Some(true) => {
                defaults[raygen] = ShaderTable::new([launch.group]);
            }
            _ => {}
        }
        let mut place = |index: usize| {
            self.place_table(launch.tables[index].unwrap_or(&defaults[index]), launch.program)
        };
        Ok([place(0)?, place(1)?, place(2)?, place(3)?])
    }

    /// The address of `buffer`, which is replaced if it is too small.
    fn grow(&mut self, buffer: &mut Option<Buffer>, needed: Allocation) -> Result<u64> {
        let kept = buffer.take().filter(|it| it.size() >= needed.size);
        let large_enough = kept.map_or_else(|| self.allocate(needed.size, needed.alignment), Ok)?;
        Ok(buffer.insert(large_enough).address())
    }
}

fn walker(dispatch: &Dispatch) -> device::Dispatch {
    let (kernel, groups) = (dispatch.kernel_offset, dispatch.group_counts);
    let mut walker = if let Some(layout) = dispatch.workgroup {
        let mut workgroup = device::Workgroup::new(layout.size, layout.lanes);
        (workgroup.slm_bytes, workgroup.has_barrier) = (layout.shared_bytes, layout.has_barrier);
        device::Dispatch::workgroups(kernel, groups, workgroup, &dispatch.inline_data)
    } else {
        let mut rays = device::Dispatch::rays(kernel, groups, &dispatch.inline_data);
        rays.stack_memory = [dispatch.sw_stacks, dispatch.hot_zones]
            .map(|array| StackMemory { base: array.address, stride: array.stride })
            .into();
        rays
    };
    walker.registers = dispatch.registers;
    walker.indirect = dispatch.indirect.map(|size| {
        let mut indirect = device::Indirect::new(size.address);
        indirect.group_shifts = size.group_shifts;
        (indirect.copy_to, indirect.inline_offset) = (Some(size.copy_to), size.inline_offset);
        indirect
    });
    walker
}

/// Names the table that a fault has run past, if there is one.
fn explain(fault: Fault, tables: &[PlacedTable; 4]) -> Error {
    let all = TableKind::ALL.into_iter().zip(tables);
    let overruns = all.filter_map(|(table, it)| Some((it.memory.overrun(&fault)?, table, it)));
    // A caller's tables may share a buffer.
    let Some((offset, table, placed)) = overruns.min_by_key(|it| it.0) else {
        return Error::Device(fault);
    };
    let [record, records] =
        [offset, placed.memory.size()].map(|it| it / u64::from(placed.stride).max(1));
    Error::PastTable { table, record, records, fault }
}
