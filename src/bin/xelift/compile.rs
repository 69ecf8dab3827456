//! `xelift compile`.

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::error::ErrorKind;
use serde_json::{Value, json};
use xelift::debug::ShaderSummary;
use xelift::{CompiledPipeline, Counts, Explanation, Pass, Pipeline};

use crate::diagnostic::{Diagnostic, Result};
use crate::input::Input;
use crate::output::{print, write_files};

const EXAMPLES: &str = "\
Examples:
  xelift compile shader.clif --target xe-hpg --emit asm,bin -o out
  xelift compile scene.toml --emit asm --annotate -o out
  xelift compile main.rgen.spv main.rmiss.spv main.rchit.spv --emit stats
  xelift compile scene.toml --link separate --emit pipeline -o out
  xelift compile scene.toml --emit ir --after lower
  xelift compile shader.clif --emit explained
  xelift compile shader.clif --emit dot | dot -Tsvg > kernel.svg";

/// Leaves room for a number and an ending within the 255 bytes of a file name.
const MAX_NAME_CHARS: usize = 200;
const STORED_NAME: &str = "pipeline.xelift";

/// Compiles shaders as one pipeline
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Compile {
    #[command(flatten)]
    input: Input,

    /// What to produce; commas separate several
    #[arg(long, value_name = "KIND", value_delimiter = ',', default_value = "bin")]
    emit: Vec<Emit>,

    /// The pass for `--emit ir`
    #[arg(long, value_name = "PASS", required_if_eq("emit", "ir"))]
    #[arg(value_parser = crate::one_of(&Pass::ALL, Pass::name))]
    after: Option<Pass>,

    /// With `--emit asm`: add each instruction's offset, shader and source line, as comments
    #[arg(long)]
    annotate: bool,

    /// The folder for `--emit asm`, `bin` and `pipeline`
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Emit {
    /// Write KERNEL.bin, the machine code
    Bin,
    /// Write KERNEL.asm, in the syntax of iga64
    Asm,
    /// Write pipeline.xelift, the stored form, for `run --pipeline`
    Pipeline,
    /// Print the static figures of each kernel, as JSON
    Stats,
    /// Print the CLIF after inline data and runtime values are legalized
    Legalized,
    /// Print the CLIF with its stack-ID releases and fences
    Synced,
    /// Print the CLIF or the machine instructions after the pass that `--after` names
    Ir,
    /// Print the synced CLIF with each access's region, and the reason for each fence and release
    Explained,
    /// Print each kernel's stores, fences and messages as a Graphviz graph
    Dot,
}

impl Emit {
    fn needs_code(self) -> bool {
        matches!(self, Self::Bin | Self::Asm | Self::Pipeline | Self::Stats)
    }
}

/// Everything that the command produces. None of it is shown until all of it exists.
#[derive(Default)]
struct Products {
    text: String,
    files: Vec<(String, Vec<u8>)>,
}

impl Compile {
    pub fn run(self) -> Result<ExitCode> {
        if self.after.is_some() && !self.emit.contains(&Emit::Ir) {
            clap::Error::raw(ErrorKind::ArgumentConflict, "`--after` needs `--emit ir`\n").exit();
        }
        if self.annotate && !self.emit.contains(&Emit::Asm) {
            clap::Error::raw(ErrorKind::ArgumentConflict, "`--annotate` needs `--emit asm`\n")
                .exit();
        }
        let sources = self.input.read()?;
        let (loaded, mut products) = (sources.load()?, Products::default());
        if self.emit.iter().any(|emit| !emit.needs_code()) {
            products.text = loaded.with_pipeline(|pipeline| self.listings(pipeline))?;
        }
        if self.emit.iter().any(|emit| emit.needs_code()) {
            let compiler = self.input.options.compiler();
            let (compiled, _) = loaded.compile(&compiler)?;
            drop(loaded);
            if self.emit.contains(&Emit::Pipeline) {
                let bytes = compiled.to_bytes(sources.key(&compiler));
                products.files.push((STORED_NAME.to_owned(), bytes));
            }
            self.add_kernels(&compiled, &mut products)
                .map_err(|error| Diagnostic::compiler(&error, None))?;
        }
        if !products.files.is_empty() {
            write_files(&self.out, &products.files)?;
        }
        print(products.text)?;
        Ok(ExitCode::SUCCESS)
    }

    fn listings(&self, pipeline: &Pipeline) -> xelift::Result<String> {
        let target = self.input.options.target();
        let compiler = self.input.options.compiler();
        let mut text = String::new();
        for emit in &self.emit {
            let explained = |show: fn(Explanation) -> String| -> xelift::Result<Vec<_>> {
                let kernels = compiler.run_until(pipeline, Pass::Sync)?;
                kernels.iter().map(|kernel| xelift::explain(kernel, target).map(show)).collect()
            };
            let texts = match emit {
                Emit::Legalized => compiler.listings(pipeline, Pass::Legalize)?,
                Emit::Synced => compiler.listings(pipeline, Pass::Sync)?,
                Emit::Ir => compiler.listings(pipeline, self.after.unwrap_or(Pass::Link))?,
                Emit::Explained => explained(|it| it.to_string())?,
                Emit::Dot => explained(|it| it.graphviz().to_string())?,
                Emit::Bin | Emit::Asm | Emit::Stats | Emit::Pipeline => continue,
            };
            text += &texts.join("\n");
        }

        Ok(text)
    }

    fn add_kernels(
        &self,
        compiled: &CompiledPipeline,
        products: &mut Products,
    ) -> xelift::Result<()> {
        let names = file_stems(compiled.kernels().iter().map(|kernel| &*kernel.name));
        for (kernel, name) in compiled.kernels().iter().zip(&names) {
            if self.emit.contains(&Emit::Asm) {
                let text = if self.annotate {
                    compiled.annotated_assembly(kernel)
                } else {
                    compiled.assembly(kernel)
                };
                products.files.push((format!("{name}.asm"), text?.into()));
            }
            if self.emit.contains(&Emit::Bin) {
                products.files.push((format!("{name}.bin"), compiled.kernel_code(kernel).into()));
            }
        }
        if self.emit.contains(&Emit::Stats) {
            products.text += &format!("{:#}\n", statistics(compiled, &names));
        }
        Ok(())
    }
}

/// Names that stay inside the folder, and apart even on a file system that ignores case.
fn file_stems<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut taken = HashSet::new();
    let stem = |(index, name): (usize, &str)| {
        let safe = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
        let stem: String = safe.take(MAX_NAME_CHARS).collect();
        let is_free = !stem.is_empty() && taken.insert(stem.to_ascii_lowercase());
        if is_free { stem } else { format!("{stem}-{index}") }
    };
    names.enumerate().map(stem).collect()
}

fn statistics(compiled: &CompiledPipeline, names: &[String]) -> Value {
    let kernels = compiled.kernels().iter().zip(names).map(|(kernel, name)| {
        let mut object = json!({ "name": name, "stage": kernel.stage.name() });
        let shader = |it: &ShaderSummary| {
            json!({ "name": *it.name, "stage": it.stage.name(), "file": it.origin.as_deref(), "frame_bytes": it.frame_bytes })
        };
        object["shaders"] = compiled.shaders_of(kernel).map(shader).collect();
        add_counts(&mut object, kernel.counts);
        if let Some(workgroup) = kernel.workgroup {
            object["workgroup"] = json!({
                "size": workgroup.size,
                "lanes": workgroup.lanes,
                "threads": workgroup.threads,
                "shared_bytes": workgroup.shared_bytes,
                "has_barrier": workgroup.has_barrier,
            });
        }
        object["registers"] = kernel.registers.into();
        object["scratch_bytes"] = kernel.scratch_bytes.into();
        let stack_bytes = if kernel.stage.has_stack_ids() { compiled.stack_bytes() } else { 0 };
        object["stack_bytes"] = stack_bytes.into();
        let regions =
            kernel.runtime_regions.iter().map(|region| json!([region.first, region.count]));
        object["runtime_regions"] = regions.collect();
        object
    });
    let mut total = json!({});
    add_counts(&mut total, compiled.counts());
    let kernels: Value = kernels.collect();
    json!({ "target": compiled.target().name(), "total": total, "kernels": kernels })
}

fn add_counts(object: &mut Value, counts: Counts) {
    object["instructions"] = counts.instructions.into();
    object["sends"] = counts.sends.into();
    object["fences"] = counts.fences.into();
    object["spills"] = counts.spills.into();
    object["fills"] = counts.fills.into();
    object["code_bytes"] = counts.code_bytes.into();
}

#[cfg(test)]
mod tests {
    #[test]
    fn file_names_are_safe_and_distinct() {
        let long = "x".repeat(300);
        let stems = super::file_stems(["../x", "main", "Main", "", &long, &long].into_iter());
        assert_eq!(stems[..4], ["___x", "main", "Main-2", "-3"]);
        assert_eq!([stems[4].len(), stems[5].len()], [200, 202]);
    }
}
