//! Subgroup operations under divergent control flow must give on the simulator what they give in a
//! model that runs the lanes in lockstep.

mod clif;
mod model;
mod program;

use arbitrary::{Result, Unstructured};

use self::clif::ROW_BYTES;
use self::program::{Program, VARIABLES};
use crate::runtime::{self, launch_raygen};
use crate::sim::{Options, Simulator};
use crate::{Module, Shader, Stage, Target, Workgroup, XeBuilder};

const BUFFER_ADDRESS: u64 = 1 << 32;

/// Generates a program, and checks its machine code.
pub(super) fn check(data: &[u8]) {
    if let Ok(case) = Case::generate(&mut Unstructured::new(data)) {
        case.check();
    }
}

struct Case {
    target: Target,
    seed: u64,
    /// The subgroup size of a compute shader, or `None` for a raygen shader.
    compute_lanes: Option<u8>,
    program: Program,
    /// What each invocation starts with.
    variables: Vec<[u32; VARIABLES]>,
}

impl Case {
    fn generate(input: &mut Unstructured) -> Result<Self> {
        let target = *input.choose(&Target::ALL)?;
        let seed = input.arbitrary::<u16>()?.into();
        let mut random = fastrand::Rng::with_seed(seed);
        let uniform = [(); VARIABLES].map(|()| random.u32(..));
        let mut row = |_| {
            std::array::from_fn(|at| if at < VARIABLES / 2 { random.u32(..) } else { uniform[at] })
        };
        let variables = (0..input.int_in_range(1..=40)?).map(&mut row).collect();
        let native = target.description().lanes;
        let compute_lanes = *input.choose(&[None, Some(native), Some(2 * native)])?;
        let program = program::generate(input, target)?;
        Ok(Self { target, seed, compute_lanes, program, variables })
    }

    fn module(&self) -> Module {
        let shader = match self.compute_lanes {
            Some(lanes) => {
                let function = clif::function(&self.program, |builder| builder.local_index());
                let workgroup = Workgroup::new([self.variables.len() as u32, 1, 1]);
                Shader::new(function, Stage::Compute)
                    .with_workgroup(workgroup.with_subgroup_size(lanes.into()))
            }
            None => Shader::new(clif::function(&self.program, |it| it.launch_id(0)), Stage::RayGen),
        };
        Module::parse(&shader.to_string()).expect("it reads back")
    }

    fn check(&self) {
        // A launch of one row fills each thread from its first lane.
        let size = usize::from(self.compute_lanes.unwrap_or(self.target.description().lanes));
        let run = |subgroup: &[_]| model::run(&self.program, size, subgroup.to_vec());
        let expected = Vec::from_iter(self.variables.chunks(size).flat_map(run));
        let describe = || format!("{}on {}", self.module().shaders[0], self.target);
        let actual = self.simulate().unwrap_or_else(|error| panic!("{error}\n{}", describe()));
        assert_eq!(actual, expected, "{}", describe());
    }

    /// What each invocation has recorded.
    fn simulate(&self) -> Result<Vec<u32>, runtime::Error> {
        let dwords = self.variables.iter().flat_map(|own| own.iter().copied().chain([0]));
        let rows = Vec::from_iter(dwords.flat_map(u32::to_le_bytes));
        let mut gpu =
            Simulator::new(self.target, Options { seed: self.seed, ..Options::default() });
        gpu.map(BUFFER_ADDRESS, rows.len() as u64)?;
        gpu.write(BUFFER_ADDRESS, &rows)?;
        let width = if self.compute_lanes.is_some() { 1 } else { self.variables.len() as u32 };
        let (options, size) = (super::options_for(self.seed), [width, 1, 1]);
        launch_raygen(&mut gpu, self.module(), options, size, BUFFER_ADDRESS.to_le_bytes().into())?;
        let rows = gpu.read(BUFFER_ADDRESS, rows.len())?;
        let records = rows.chunks(ROW_BYTES).filter_map(|row| row.last_chunk().copied());
        Ok(records.map(u32::from_le_bytes).collect())
    }
}

#[test]
fn random_programs_meet_as_lanes_in_lockstep_do() {
    super::seeded_inputs(200, 1024).for_each(|input| check(&input));
}

/// The code of the seeded programs that are for a target.
#[cfg(test)]
pub(crate) fn compiled(target: Target) -> impl Iterator<Item = crate::CompiledPipeline> {
    let generate = |input: Vec<u8>| Case::generate(&mut Unstructured::new(&input)).unwrap();
    let cases = super::seeded_inputs(200, 1024).map(generate);
    cases.filter(move |case| case.target == target).map(move |case| {
        crate::Compiler::new(target)
            .with_options(super::options_for(case.seed))
            .compile(&crate::Pipeline::from_modules([case.module()]))
            .unwrap()
    })
}
