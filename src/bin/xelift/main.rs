//! The command line. `docs/command-line.md` is its manual.

#![forbid(unsafe_code)]

mod bench;
mod compile;
mod device;
mod diagnostic;
mod input;
mod options;
mod output;
mod run;
mod selftest;
mod test;

use std::process::ExitCode;
use std::sync::Mutex;

use clap::Parser;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use diagnostic::Diagnostic;

/// Cranelift's functions are many small tables, so a tenth of compiling is spent in glibc's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  xelift compile shader.clif --target xe2 --emit bin -o out
  xelift compile main.rgen.spv main.rmiss.spv main.rchit.spv --emit stats
  xelift run examples/spheres/scene.toml --out out
  xelift test filetests
  xelift bench scene.toml --runs 100
  xelift selftest

The exit status is 0 for success, 1 for a fault in the input, and 2 for wrong usage.";

/// Compiles ray-tracing shaders for Intel Xe GPUs.
#[derive(Parser)]
#[command(name = "xelift", version, after_help = EXAMPLES)]
enum Command {
    Compile(compile::Compile),
    Run(run::Run),
    Test(test::Test),
    Bench(bench::Bench),
    Devices(device::Devices),
    Selftest(selftest::Selftest),
}

/// Parses one of `values` by its name, and lists the names in the help.
fn one_of<T: Copy + Send + Sync + 'static>(
    values: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(values.iter().copied().map(name)).try_map(move |chosen| {
        values.iter().copied().find(|&value| name(value) == chosen).ok_or("unknown value")
    })
}

fn main() -> ExitCode {
    // The library and the test runner catch some panics, so only one that gets here is shown.
    static LAST_PANIC: Mutex<String> = Mutex::new(String::new());
    if std::env::var_os("RUST_BACKTRACE").is_none_or(|setting| setting == "0") {
        std::panic::set_hook(Box::new(|panic| {
            _ = LAST_PANIC.lock().map(|mut last| *last = panic.to_string());
        }));
    }
    let outcome = std::panic::catch_unwind(|| match Command::parse() {
        Command::Compile(command) => command.run(),
        Command::Run(command) => command.run(),
        Command::Test(command) => command.run(),
        Command::Bench(command) => command.run(),
        Command::Devices(command) => command.run(),
        Command::Selftest(command) => command.run(),
    });
    match outcome {
        Ok(Ok(status)) => status,
        Ok(Err(diagnostic)) => {
            diagnostic.report();
            ExitCode::FAILURE
        }
        Err(_) => {
            let panic = LAST_PANIC.lock().map(|last| last.clone()).unwrap_or_default();
            Diagnostic::new(format!("xelift {panic}"))
                .with_help("this is a bug in xelift; please report it with the input")
                .report();
            ExitCode::from(101)
        }
    }
}
