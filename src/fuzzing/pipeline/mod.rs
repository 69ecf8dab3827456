//! Random pipelines with traces and calls give the same results on the simulator as in a model.

mod clif;
mod model;
mod program;

use std::fmt::Write;

use arbitrary::Unstructured;

use self::program::{MAX_DEPTH, Program};
use crate::scene::{Runtime, Scene};
use crate::sim::Options;
use crate::{CompileOptions, Compiler, Link, Target};

const LAUNCH: [u32; 2] = [5, 4];

/// Columns 1 and 2 hold a triangle and 3 and 4 an AABB. The outer two are opaque.
const WORLD: &str = "
    raygen = { shader = { path = 'all.clif', entry = 's0' }, data.u32 = 0 }
    set.0 = { 0.acceleration_structure = 'world', 1.storage_buffer = 'results' }
    output.results = {}
    blas.triangle = { vertices = [[0, 0, -2], [1, 0, -2], [0, 1, -2]], opaque = false, no_duplicate_any_hit = true }
    blas.box = { aabbs = [[0, 0, -10], [1, 1, -1]], opaque = false, no_duplicate_any_hit = true }
    tlas.world = [
      { blas = 'triangle', custom_index = 1, transform = [1,0,0,1, 0,1,0,0, 0,0,1,0], flags = 'force_opaque' },
      { blas = 'triangle', custom_index = 2, transform = [1,0,0,2, 0,1,0,0, 0,0,1,0] },
      { blas = 'box', custom_index = 3, sbt_offset = 2, transform = [1,0,0,3, 0,1,0,0, 0,0,1,0] },
      { blas = 'box', custom_index = 4, sbt_offset = 2, transform = [1,0,0,4, 0,1,0,0, 0,0,1,0], flags = 'force_opaque' },
    ]
";

/// Generates a pipeline, and panics unless each target and convention computes what the model does.
pub fn pipeline(data: &[u8]) {
    compare(data);
}

/// Says whether there was anything to compare.
fn compare(data: &[u8]) -> bool {
    let input = &mut Unstructured::new(data);
    let (Ok(seed), Ok(program)) = (input.arbitrary::<u16>(), Program::generate(input)) else {
        return false;
    };
    let launch_ids = (0..LAUNCH[1]).flat_map(|y| (0..LAUNCH[0]).map(move |x| [x, y]));
    let expected: Option<Vec<_>> = launch_ids.map(|id| model::evaluate(&program, id)).collect();
    let Some(expected) = expected else { return false };

    let (text, description) = (shaders(&program), describe(&program));
    let scene = Scene::parse(&description, "scene.toml").expect("the scene is valid");
    // The convention is settled before anything depends on the target, so libraries take one at random.
    let apart = (Target::ALL[usize::from(seed >> 8) % Target::ALL.len()], Link::Separate);
    for (target, link) in Target::ALL.map(|it| (it, Link::Whole)).into_iter().chain([apart]) {
        let run = Runtime::with_files(&scene, |_| Ok(text.clone().into())).and_then(|runtime| {
            let compiled = Compiler::new(target)
                .with_options(CompileOptions { link, ..super::options_for(seed.into()) })
                .compile(runtime.pipeline())
                .map_err(|it| runtime.explain(it))?;
            runtime.run(&compiled, Options { seed: seed.into(), ..Options::default() }, |_| {})
        });
        let found = run.map(|run| {
            run.outputs[0].as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
        });
        assert!(
            found.as_ref() == Ok(&expected),
            "{description}\n{text}\n{target}, {link:?}, seed {seed}: {found:?}, not {expected:?}"
        );
    }
    true
}

fn shaders(program: &Program) -> String {
    let shaders = program.shaders.iter().enumerate();
    shaders.map(|(index, it)| clif::build(&format!("s{index}"), it).to_string()).collect()
}

/// The code of the seeded pipelines.
#[cfg(test)]
pub(crate) fn compiled(target: Target) -> impl Iterator<Item = crate::CompiledPipeline> {
    super::seeded_inputs(24, 4000).map(move |input| {
        let program = Program::generate(&mut Unstructured::new(&input[2..])).unwrap();
        let scene = Scene::parse(&describe(&program), "scene.toml").unwrap();
        let runtime = Runtime::with_files(&scene, |_| Ok(shaders(&program).into())).unwrap();
        Compiler::new(target).compile(runtime.pipeline()).unwrap()
    })
}

fn describe(program: &Program) -> String {
    let bytes = 4 * LAUNCH[0] * LAUNCH[1];
    let mut text = format!(
        "launch = {LAUNCH:?}\nmax_recursion_depth = {MAX_DEPTH}\nbuffer.results.size = {bytes}{WORLD}"
    );
    for (table, main, records) in [
        ("miss", "shader", &program.miss),
        ("hit", "closest_hit", &program.hit),
        ("callable", "shader", &program.callable),
    ] {
        for (position, record) in records.iter().enumerate() {
            _ = writeln!(text, "[[{table}]]\ndata.u32 = {position}");
            let members = [
                (main, record.main),
                ("any_hit", record.any_hit),
                ("intersection", record.intersection),
            ];
            for (key, shader) in
                members.into_iter().filter_map(|(key, shader)| Some((key, shader?)))
            {
                _ = writeln!(text, "{key} = {{ path = 'all.clif', entry = 's{shader}' }}");
            }
        }
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn random_pipelines_agree_with_the_model() {
        let inputs = super::super::seeded_inputs(24, 4000);
        assert!(inputs.filter(|input| super::compare(input)).count() >= 20);
    }
}
