//! The arguments that set up the compiler.

use xelift::{CompileOptions, Compiler, Target};

#[derive(clap::Args)]
pub struct CompilerOptions {
    /// The GPU generation
    #[arg(long, default_value_t, value_parser = crate::target_parser())]
    pub target: Target,

    /// Run the compiler's own checkers after its passes, which is several times slower
    #[arg(long)]
    verify: bool,

    /// Leave each class of registers at most N GRFs, from 8 to 128, to test the code that spills
    #[arg(long, value_name = "N")]
    register_budget: Option<u32>,
}

impl CompilerOptions {
    pub fn compiler(&self) -> Compiler {
        let mut options = CompileOptions::default();
        options.verify |= self.verify;
        options.register_budget = self.register_budget;
        Compiler::new(self.target).with_options(options)
    }
}
