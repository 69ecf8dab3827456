//! The arguments that set up the compiler.

use xelift::scene::Scene;
use xelift::{CompileOptions, Compiler, Limits, Link, Target};

#[derive(clap::Args)]
pub struct CompilerOptions {
    /// The GPU: xe-hpg, xe2 or xe3, a name such as dg2 or b580, a PCI ID such as 0xe20b, or a triple [default: xe2]
    #[arg(long)]
    pub target: Option<Target>,

    /// Run the compiler's own checkers after its passes, which is several times slower
    #[arg(long)]
    verify: bool,

    /// Leave each class of registers at most N GRFs, from 8 to 128, to test the code that spills
    #[arg(long, value_name = "N")]
    register_budget: Option<u32>,

    /// In SPIR-V, read zeros beyond the end of a bound buffer, and write nothing there
    #[arg(long)]
    robust_buffer_access: bool,

    /// In SPIR-V, read zeros from a null buffer, and write nothing to it
    #[arg(long)]
    null_descriptors: bool,

    /// The lanes in a thread of a compute shader: 8 or 16 on xe-hpg, 16 or 32 on xe2 and xe3 [default: chosen]
    #[arg(long, value_name = "N")]
    subgroup_size: Option<u32>,

    /// Shape the calling convention to the whole pipeline, or compile each group by itself and link them
    #[arg(long, value_name = "HOW", default_value = "whole")]
    #[arg(value_parser = crate::one_of(Link::ALL, Link::name))]
    pub link: Link,

    /// Keep `debugPrintfEXT` and `xe_printf`, as `run` always does
    #[arg(long)]
    pub debug_printf: bool,

    #[arg(skip)]
    pub payloads_in_memory: bool,

    /// Refuse a shader that expands to more instructions
    #[arg(long, value_name = "N", default_value_t = Limits::default().shader_instructions)]
    max_shader_instructions: usize,

    /// Refuse a pipeline whose shaders expand to more instructions in all
    #[arg(long, value_name = "N", default_value_t = Limits::default().pipeline_instructions)]
    max_pipeline_instructions: usize,
}

impl CompilerOptions {
    pub fn target(&self) -> Target {
        self.target.unwrap_or_default()
    }

    /// A scene translates its own SPIR-V, so it has to know the options that bear on that.
    pub fn apply_to(&self, scene: &mut Scene) {
        scene.robust_buffer_access |= self.robust_buffer_access;
        scene.null_descriptors |= self.null_descriptors;
        scene.limits = self.compiler().options().limits;
    }

    pub fn compiler(&self) -> Compiler {
        let mut options = CompileOptions::default();
        options.verify |= self.verify;
        options.register_budget = self.register_budget;
        options.robust_buffer_access = self.robust_buffer_access;
        options.null_descriptors = self.null_descriptors;
        options.subgroup_size = self.subgroup_size;
        options.link = self.link;
        options.debug_printf = self.debug_printf;
        options.payloads_in_memory = self.payloads_in_memory;
        options.limits.shader_instructions = self.max_shader_instructions;
        options.limits.pipeline_instructions = self.max_pipeline_instructions;
        Compiler::new(self.target()).with_options(options)
    }
}
