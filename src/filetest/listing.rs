//! The `test` commands, and the text that each makes of a shader.

use std::fmt::Write;

use super::helpers::Helpers;
use super::run::{self, Lanes, is_run_line};
use crate::ir::{self, Definition, Line, SourceFile};
use crate::{
    CompileOptions, CompiledPipeline, Compiler, Module, Pipeline, Result, Shader, Stage,
    SyncOptions, Target, expand, simplify,
};

/// What a command lists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Simplified,
    Expanded,
    Legalized,
    Synced,
    Explained,
    Checked,
    Asm,
}

const KINDS: [(&str, Kind); 7] = [
    ("simplified", Kind::Simplified),
    ("expanded", Kind::Expanded),
    ("legalized", Kind::Legalized),
    ("synced", Kind::Synced),
    ("explained", Kind::Explained),
    ("checked", Kind::Checked),
    ("asm", Kind::Asm),
];

/// A `test` line.
pub(super) struct Command<'a> {
    pub name: &'a str,
    pub kind: Kind,
    /// The listing has to equal the blessed one.
    pub is_precise: bool,
    /// The only target to run on.
    pub target: Option<Target>,
    options: SyncOptions,
}

impl<'a> Command<'a> {
    /// The commands that list shaders. An error comes with its line.
    pub(super) fn all_in(file: &SourceFile<'a>) -> Result<Vec<Self>, (u32, String)> {
        let name = |line: &Line<'a>| line.text.split_whitespace().next().unwrap_or_default();
        // Cranelift's run tests also carry commands for its own passes.
        let executes = file.commands.iter().any(|line| matches!(name(line), "run" | "interpret"));
        let mut commands = Vec::new();
        for line in &file.commands {
            match KINDS.iter().find(|(known, _)| *known == name(line)) {
                Some(&(name, kind)) => {
                    commands.push(Self::parse(name, kind, line).map_err(|it| (line.number, it))?);
                }
                None if executes => {}
                None => {
                    let known = KINDS.map(|(name, _)| name).join(", ");
                    let message =
                        format!("unknown test `{}`; the tests are run, {known}", name(line));
                    return Err((line.number, message));
                }
            }
        }
        if commands.iter().any(|command| !file.definitions.iter().any(|it| command.lists(it))) {
            return Err((
                file.commands[0].number,
                "no function has a `; stage:` comment".to_owned(),
            ));
        }
        Ok(commands)
    }

    fn parse(name: &'a str, kind: Kind, line: &Line) -> Result<Self, String> {
        let options = SyncOptions::default();
        let mut command = Self { name, kind, is_precise: false, target: None, options };
        for option in line.text.split_whitespace().skip(1) {
            match (option, option.strip_prefix("target=")) {
                ("precise-output", _) => command.is_precise = true,
                ("no-later-images", _) => command.options.images_accessed_later = false,
                (_, Some(target)) => {
                    command.target = Some(target.parse().map_err(|e| format!("{e}"))?)
                }
                _ => return Err(format!("unknown option `{option}`")),
            }
        }
        Ok(command)
    }

    /// Whether the command applies to a function. Some also list those that are run.
    pub(super) fn lists(&self, definition: &Definition) -> bool {
        let lists_runs = self.is_middle_end() || self.kind == Kind::Asm;
        definition.stage.is_some()
            || lists_runs && definition.comments.iter().any(|line| is_run_line(line.text))
    }

    fn is_middle_end(&self) -> bool {
        matches!(self.kind, Kind::Simplified | Kind::Expanded)
    }

    /// Only `asm` runs the whole compiler. The commands for legalization and synchronisation run no
    /// simplifier, so they list what was written, and they run the checker on it.
    pub(super) fn listing(
        &self,
        helpers: &Helpers,
        definition: &Definition,
        target: Target,
    ) -> Result<String> {
        if self.kind == Kind::Asm {
            let compiled = compile(runnable_module(helpers, definition), target)?;
            let kernels = compiled.kernels().iter();
            return kernels
                .map(|kernel| Ok(format!("{}:\n", kernel.name) + &compiled.assembly(kernel)?))
                .collect();
        }
        let Module { mut shaders, helpers } = module(helpers, definition);
        let shader = &mut shaders[0];
        match definition.stage {
            Some(_) => ir::verify(shader, target)?,
            None => ir::verify_body(&shader.function, target)?,
        }
        ir::Limits::DEFAULT.check_shader(&shader.function)?;
        ir::inline(shader, &helpers, target, ir::Limits::DEFAULT)?;
        if self.is_middle_end() {
            simplify::Simplifier::default().promote_and_run(&mut shader.function);
            if self.kind == Kind::Expanded {
                crate::legalize::legalize(shader, target)?;
                expand::run(shader, target, None, &mut Default::default());
            }
            return Ok(blocks(shader, &shader.to_string()));
        }
        if self.kind == Kind::Checked {
            return crate::check(shader, target, self.options).map(|()| String::new());
        }

        let original = shader.clone();
        let plan = crate::legalize(shader, target)?;
        crate::check_legalization(&original, shader, target)?;
        if self.kind == Kind::Legalized {
            let regions: Vec<_> = plan.iter().map(|it| [it.first, it.count]).collect();
            return Ok(format!("plan {regions:?}\n{}", blocks(shader, &shader.to_string())));
        }

        crate::synchronise(shader, target, self.options)?;
        crate::check(shader, target, self.options)?;
        Ok(match self.kind {
            Kind::Explained => blocks(shader, &crate::explain(shader, target)?.to_string()),
            _ => blocks(shader, &shader.to_string()),
        })
    }
}

/// A shader as it is, or a function in the raygen shader that its run lines would use.
pub(super) fn runnable_module(helpers: &Helpers, definition: &Definition) -> Module {
    match definition.stage {
        Some(_) => module(helpers, definition),
        None => run::module(helpers, &definition.function, Lanes::Varied),
    }
}

/// One shader, with the helpers that it calls.
pub(super) fn module(helpers: &Helpers, definition: &Definition) -> Module {
    let shader = definition
        .properties
        .shader(definition.function.clone(), definition.stage.unwrap_or(Stage::RayGen));
    Module {
        shaders: vec![shader.with_local_bytes(definition.local_bytes)],
        helpers: helpers.reached_from(&definition.function),
    }
}

pub(super) fn compile(module: Module, target: Target) -> Result<CompiledPipeline> {
    Compiler::new(target)
        .with_options(CompileOptions::VERIFIED)
        .compile(&Pipeline::from_modules([module]))
}

/// The blocks of a printed shader, without empty lines and with each callee by its name.
fn blocks(shader: &Shader, printed: &str) -> String {
    let callees: Vec<_> = shader.function.dfg.ext_funcs.values().collect();
    let lines = printed.lines().skip_while(|line| !line.starts_with("block"));
    let mut listing = String::new();
    for line in lines.filter(|line| !matches!(*line, "" | "}")) {
        let named = line.split_once("call fn").and_then(|(before, rest)| {
            let (number, arguments) = rest.split_once('(')?;
            let name = callees.get(number.parse::<usize>().ok()?)?.name.display(None);
            Some(format!("{before}call {name}({arguments}"))
        });
        _ = writeln!(listing, "{}", named.as_deref().unwrap_or(line));
    }
    listing
}
