//! What libraries and stored pipelines save, and the memory that large pipelines take.
//!
//! `cargo bench --bench libraries [-- edit | stored | memory]`

use std::fs;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use cpu_time::ThreadTime;
use wait4::Wait4;
use xelift::scene::{Runtime, Scene};
use xelift::spirv::{Module, Source, Specialization};
use xelift::{CompileOptions, CompiledPipeline, Compiler, Group, Linker, Pipeline, Stage, Target};

const MATERIALS: u32 = 1000;

fn main() -> Result<()> {
    let only = std::env::args().skip(1).find(|argument| !argument.starts_with("--"));
    let mut options = CompileOptions::default();
    options.verify = false;
    let compiler = &Compiler::new(Target::Xe2).with_options(options);
    let parts: [(_, &dyn Fn() -> Result<()>); 3] =
        [("edit", &|| edit(compiler)), ("stored", &|| stored(compiler)), ("memory", &memory)];
    let chosen = parts.iter().filter(|(name, _)| only.as_ref().is_none_or(|only| only == name));
    ensure!(chosen.clone().count() > 0, "the parts are {:?}", parts.map(|(name, _)| name));
    println!("Times are medians, in ms of CPU time on one thread, for xe2.");
    chosen.into_iter().try_for_each(|(_, part)| part())
}

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn median<T>(runs: usize, mut work: impl FnMut() -> Result<T>) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..runs {
        let start = ThreadTime::now();
        black_box(work()?);
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[runs / 2].as_secs_f64() * 1e3)
}

/// Each time runs from SPIR-V bytes to a compiled pipeline.
fn edit(compiler: &Compiler) -> Result<()> {
    println!(
        "\n| {MATERIALS} materials | Whole | As libraries | One edited | Of that, linking | Of whole |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    for (name, folder, files) in [
        ("Large", "benches/libraries/materials", ["a.rgen", "a.rmiss", "a.rchit"]),
        ("Tiny", "tests/scenes/triangle", ["main.rgen", "sky.rmiss", "barycentric.rchit"]),
    ] {
        let layout = Scene::load(in_project(folder).join("scene.toml"))?.layout();
        let [raygen, miss, material] =
            files.map(|file| fs::read(in_project(folder).join(format!("{file}.spv"))));
        let (raygen, miss, material) = (raygen?, miss?, material?);
        let materials = (0..MATERIALS).map(|variant| (&material[..], variant));
        let all = Vec::from_iter([(&raygen[..], 0), (&miss[..], 0)].into_iter().chain(materials));
        let pipeline = |shaders: &[(&[u8], u32)]| -> Result<_> {
            let mut pipeline = Pipeline::new();
            pipeline.layout = Some(layout.clone());
            shaders
                .iter()
                .try_for_each(|&(bytes, variant)| add(&mut pipeline, compiler, bytes, variant))?;
            Ok(pipeline)
        };
        let library =
            |shader| Ok::<_, anyhow::Error>(compiler.compile_library(&pipeline(&[shader])?)?);
        let link_all = || {
            let mut linker = Linker::new(compiler.target());
            let ids = all.iter().map(|&shader| Ok(linker.add(library(shader)?)?));
            let ids = ids.collect::<Result<Vec<_>>>()?;
            Ok((linker.link()?, linker, ids[ids.len() / 2]))
        };

        let whole = median(3, || Ok(compiler.compile(&pipeline(&all)?)?))?;
        let apart = median(3, link_all)?;
        let (_, mut linker, middle) = link_all()?;
        let edited = median(21, || {
            linker.replace(middle, library((&material, MATERIALS))?)?;
            Ok(linker.link()?)
        })?;
        let (link, share) = (median(21, || Ok(linker.link()?))?, 100.0 * edited / whole);
        println!("| {name} | {whole:.0} | {apart:.0} | {edited:.2} | {link:.2} | {share:.2}% |");
    }
    Ok(())
}

/// Adds a module's shader as a group, with a value of its constant for each variant.
fn add(pipeline: &mut Pipeline, compiler: &Compiler, bytes: &[u8], variant: u32) -> Result<()> {
    let (module, constants) = (
        Module::parse(bytes)?,
        [Specialization { id: 0, bits: constant(variant).to_bits().into() }],
    );
    let source = Source::new(&module, &module.entry_points()[0]).with_constants(&constants);
    let shader = pipeline.add_spirv(compiler, &[source])?[0];
    pipeline.add_group(match pipeline.shader(shader).stage {
        Stage::ClosestHit => {
            Group::Hit { closest_hit: Some(shader), any_hit: None, intersection: None }
        }
        _ => Group::General(shader),
    });
    Ok(())
}

fn constant(variant: u32) -> f32 {
    0.3 + variant as f32 / 1e4
}

fn stored(compiler: &Compiler) -> Result<()> {
    println!(
        "\n| Scene | Translating | Compiling | Its key | Storing | Loading | Of compiling | Bytes |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for name in ["triangle", "cornell"] {
        let scene = Scene::load(in_project("tests/scenes").join(name).join("scene.toml"))?;
        let files = scene.shaders.iter().map(|it| Ok((&*it.path, fs::read(&it.path)?)));
        let files = files.collect::<Result<std::collections::BTreeMap<_, _>>>()?;
        let translate = || Ok(Runtime::with_files(&scene, |path| Ok(files[path].clone()))?);
        let runtime = translate()?;
        let (compiled, key) =
            (compiler.compile(runtime.pipeline())?, compiler.key(runtime.pipeline()));
        let bytes = compiled.to_bytes(key);
        let times @ [_, compile, _, _, load] = [
            median(101, translate)?,
            median(101, || Ok(compiler.compile(runtime.pipeline())?))?,
            median(101, || Ok(compiler.key(runtime.pipeline())))?,
            median(101, || Ok(compiled.to_bytes(key)))?,
            median(101, || Ok(CompiledPipeline::from_bytes(&bytes)?))?,
        ];
        let times = times.map(|time| format!("{time:.3}")).join(" | ");
        println!("| `{name}` | {times} | {:.1}% | {} |", 100.0 * load / compile, bytes.len());
    }
    Ok(())
}

fn memory() -> Result<()> {
    println!(
        "\n| `compile --emit pipeline` | Large materials | Seconds | Peak MB |\n|---|--:|--:|--:|"
    );
    let (source, folder) = (in_project("benches/libraries/materials"), tempfile::tempdir()?);
    for entry in fs::read_dir(&source)? {
        let entry = entry?;
        fs::copy(entry.path(), folder.path().join(entry.file_name()))?;
    }
    for (link, materials) in
        [("whole", 1100), ("separate", 1100), ("whole", 10_000), ("separate", 10_000)]
    {
        let record = |variant| {
            format!(
                "[[hit]]\nclosest_hit = {{ path = 'a.rchit.spv', constants = {{ 0.f32 = {:?} }} }}\n",
                constant(variant)
            )
        };
        let scene = fs::read_to_string(source.join("scene.toml"))?
            + &String::from_iter((0..materials).map(record));
        fs::write(folder.path().join("all.toml"), scene)?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_xelift"));
        command.args(["compile", "all.toml", "--emit", "pipeline", "--link", link]);
        let end = command.current_dir(&folder).stdout(Stdio::null()).spawn()?.wait4()?;
        ensure!(end.status.success(), "{command:?} failed");
        let (seconds, peak) =
            ((end.rusage.utime + end.rusage.stime).as_secs_f64(), end.rusage.maxrss / 1_000_000);
        println!("| `--link {link}` | {materials} | {seconds:.1} | {peak} |");
    }
    Ok(())
}
