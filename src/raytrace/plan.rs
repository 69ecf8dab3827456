//! The kernels of a pipeline, between the choice of what each holds and its assembly.
//!
//! A kernel is assembled just before its code is generated, and the bodies that no further kernel
//! needs are then freed. So the code of a large pipeline is never held as both bodies and kernels.

use cranelift_codegen::ir::UserFuncName;

use super::assemble::Assembler;
use super::body::Body;
use super::grouping::{self, Entrance};
use super::header::Header;
use super::program::{KernelSource, make_names_unique};
use super::sites::Sites;
use crate::{Convention, Limits, Result, ShaderId, Stage};

/// What the kernels are made from.
pub(crate) struct Parts {
    pub(super) bodies: Vec<Body>,
    pub(super) sites: Sites,
    pub(super) header: Header,
    /// The offset in the globals of site 0's KSP.
    pub(super) continuations: u32,
    pub(super) limits: Limits,
    pub(super) accesses_images_once: bool,
}

/// What one kernel holds.
pub(super) enum Contents {
    /// Code that needs no assembly.
    Whole(Box<KernelSource>),
    /// The part of this raygen body that runs in the walker thread.
    Walker(usize),
    Spawned(Vec<Entrance>),
}

/// A kernel that is yet to be assembled.
pub(crate) struct PlannedKernel {
    contents: Contents,
    /// Its name, if an earlier kernel has the one that it would take.
    new_name: Option<String>,
}

impl Parts {
    /// Puts kernels in the order of their shaders, and gives them unique names.
    pub(super) fn plan(&self, mut kernels: Vec<Contents>) -> Vec<PlannedKernel> {
        // `Err` sorts last, and stands for a kernel that has only continuations.
        kernels.sort_by_key(|contents| self.first_shader(contents).ok_or(()));
        let names = Vec::from_iter(kernels.iter().map(|contents| match contents {
            Contents::Whole(kernel) => kernel.shader.name(),
            &Contents::Walker(body) => self.bodies[body].shader.name(),
            Contents::Spawned(entrances) => self.assembler().name(entrances),
        }));
        let named = kernels.into_iter().zip(make_names_unique(&names));
        named.map(|(contents, new_name)| PlannedKernel { contents, new_name }).collect()
    }

    fn first_shader(&self, contents: &Contents) -> Option<ShaderId> {
        match contents {
            Contents::Whole(kernel) => kernel.starts[0].shader(),
            &Contents::Walker(body) => self.bodies[body].id,
            Contents::Spawned(entrances) => {
                entrances.iter().filter_map(|it| it.start.shader()).min()
            }
        }
    }

    fn assembler(&self) -> Assembler<'_> {
        let Self { bodies, sites, header, continuations, .. } = self;
        Assembler { bodies, sites, header, continuations: *continuations }
    }

    pub(crate) fn assemble(&self, planned: PlannedKernel) -> Result<KernelSource> {
        let mut kernel = match planned.contents {
            Contents::Whole(kernel) => *kernel,
            Contents::Walker(body) => self.assembler().walker(&self.bodies[body]),
            Contents::Spawned(entrances) => self.assembler().spawned(&entrances),
        };
        if let Some(name) = planned.new_name {
            kernel.shader.function.name = UserFuncName::testcase(name);
        }
        // A kernel can hold several shaders, which a lower limit on each does not keep apart.
        let shader_instructions = self.limits.shader_instructions.max(grouping::MAX_SIZE);
        let limits = Limits { shader_instructions, ..self.limits };
        limits.check_shader(&kernel.shader.function).map_err(|error| kernel.blame(error))?;
        kernel.shader.convention = Some(Convention::HandWritten);
        kernel.shader.images_accessed_later &= !self.accesses_images_once;
        Ok(kernel)
    }

    /// The bodies that no kernels but these need.
    pub(crate) fn bodies_only_in(&self, kernels: &[PlannedKernel]) -> Vec<usize> {
        let entrances = kernels.iter().flat_map(|kernel| match &kernel.contents {
            Contents::Spawned(entrances) => &entrances[..],
            _ => &[],
        });
        let is_private = |&body: &usize| {
            self.bodies[body].shader.stage != Stage::RayGen
                && !self.sites.is_returned_to_directly(body)
        };
        entrances.map(|entrance| entrance.body).filter(is_private).collect()
    }

    pub(crate) fn free(&mut self, bodies: Vec<usize>) {
        bodies.into_iter().for_each(|body| self.bodies[body].clear());
    }
}
