//! Mesa's decoder prints ANV's batches and xelift's for the same launch, and every field is compared.
//! The hardware sheet must give a reason for each difference, and list no other.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use xelift::Target;

use super::{launch, scene, stand_in};
use crate::{Settings, driver, launch::prepare};

const SHEET: &str = include_str!("../../../../docs/hardware/submission.md");
const DECODE: &[&str] = &["INTEL_DEBUG=bat", "INTEL_DECODE=-color"];

struct Command {
    name: String,
    fields: Vec<(String, String)>,
}

/// A command starts with `ADDRESS:  HEADER:  NAME`, and each of its fields is `    NAME: VALUE`. What
/// the decoder prints of the states and the code behind a command starts at the margin.
fn parse(log: &str) -> Vec<Command> {
    let (mut commands, mut is_in_command) = (Vec::<Command>::new(), false);
    for line in log.lines() {
        if let [address, header, name] = Vec::from_iter(line.split_whitespace())[..]
            && [address, header].iter().all(|it| it.starts_with("0x") && it.ends_with(':'))
        {
            commands.push(Command { name: name.to_owned(), fields: Vec::new() });
            is_in_command = true;
        } else if let Some((name, value)) =
            line.strip_prefix("    ").and_then(|it| it.split_once(": "))
        {
            if is_in_command && let Some(command) = commands.last_mut() {
                command.fields.push((name.to_owned(), value.to_owned()));
            }
        } else if !line.contains(" : Dword ") {
            is_in_command = false;
        }
    }
    commands
}

/// The values of each field of each command.
type Summary = BTreeMap<String, BTreeMap<String, BTreeSet<String>>>;

/// Of a command that sets state only the last counts, and of a register its last value. The
/// `PIPE_CONTROL`s are taken together, up to the walker and after it.
fn summarize(commands: Vec<Command>) -> Summary {
    let (mut summary, mut phase) = (Summary::new(), "before");
    for Command { name, fields } in commands {
        if name == "MI_LOAD_REGISTER_IMM" {
            let values = |name| {
                fields.iter().filter(move |it| it.0.starts_with(name)).map(|it| it.1.clone())
            };
            let writes = values("Register Offset").zip(values("Data DWord").map(|it| [it].into()));
            summary.entry(name).or_default().extend(writes);
            continue;
        }
        if name == "COMPUTE_WALKER" {
            phase = "after";
        }
        let name = if name == "PIPE_CONTROL" {
            format!("{name} {phase}")
        } else {
            summary.remove(&name);
            name
        };
        let entry = summary.entry(name).or_default();
        for (field, value) in fields {
            let values = entry.entry(field).or_default();
            values.extend((value != "false").then_some(value));
        }
    }
    summary
}

/// Each a command and a field, or no field for a command that only one side has.
fn differences(anv: &Summary, ours: &Summary) -> BTreeMap<(String, String), String> {
    let mut found = BTreeMap::new();
    for name in anv.keys().chain(ours.keys()) {
        let (Some(anv), Some(ours)) = (anv.get(name), ours.get(name)) else {
            let side = if anv.contains_key(name) { "Only ANV's" } else { "Only xelift's" };
            found.insert((name.clone(), side.to_owned()), String::new());
            continue;
        };
        for field in
            anv.keys().chain(ours.keys()).filter(|&field| anv.get(field) != ours.get(field))
        {
            let values = format!("ANV {:?}, xelift {:?}", anv.get(field), ours.get(field));
            found.insert((name.clone(), field.clone()), values);
        }
    }
    found
}

/// The kind of launch, the command and the field of each entry in the sheet's table.
fn listed() -> Vec<[&'static str; 3]> {
    let section = SHEET.split("\n## ").find(|it| it.contains("Differences from ANV's batch\n"));
    let mut entries = Vec::new();
    for row in section.unwrap().lines().filter(|line| line.starts_with("| `")) {
        let cells = Vec::from_iter(row.split('|').map(|cell| cell.trim()));
        let [_, commands, fields, launch, reason, _] = cells[..] else { panic!("{row}") };
        assert!(!reason.is_empty(), "{row}");
        for command in commands.split(", ") {
            let command = command.trim_matches('`');
            entries
                .extend(fields.split(", ").map(|field| [launch, command, field.trim_matches('`')]));
        }
    }
    entries
}

/// A `*` at the end of a pattern stands for any ending.
fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
}

fn compare(
    name: &str,
    target: Target,
    subgroup_size: Option<u32>,
) -> BTreeMap<(String, String), String> {
    let (scene, kernel) = (scene(name), stand_in(target));
    launch(&scene, subgroup_size, &mut kernel.open(Default::default()).unwrap()).unwrap();
    let settings = Settings { target, subgroup_size };
    let mut description = prepare(&scene, settings, Default::default()).unwrap().description;
    let anv = parse(&driver::submit(target, &description, DECODE).unwrap().1);

    let batch = kernel.last_batch();
    batch.iter().for_each(|dword| writeln!(description, "batch {dword}").unwrap());
    let log = driver::submit(target, &description, DECODE).unwrap().1;
    let log = log.split_once("The batch is replaced.").unwrap().1;
    assert!(!log.contains("unknown instruction"), "{log}");
    let ours = parse(log);
    assert_eq!(ours.last().unwrap().name, "MI_BATCH_BUFFER_END");
    let ours = summarize(ours);
    assert!(ours["COMPUTE_WALKER"].contains_key("BTD Mode"));
    differences(&summarize(anv), &ours)
}

#[test]
#[ignore = "needs Mesa"]
fn each_field_is_as_in_anvs_batch_or_has_its_reason() {
    let (listed, mut used, mut unexplained) = (listed(), BTreeSet::new(), String::new());
    for target in Target::ALL {
        let [narrow, wide] = [1, 2].map(|factor| Some(factor * target.lanes()));
        for (name, subgroup_size) in [
            ("scenes/triangle", None),
            ("scenes/pressure", None),
            ("scenes/compaction", narrow),
            ("scenes/denoise", wide),
            ("scenes/occlusion", narrow),
        ] {
            let launch = if subgroup_size.is_some() { "Compute" } else { "Rays" };
            for ((command, field), values) in compare(name, target, subgroup_size) {
                match listed.iter().find(|it| {
                    [launch, "Both"].contains(&it[0])
                        && matches(it[1], &command)
                        && matches(it[2], &field)
                }) {
                    Some(&row) => _ = used.insert(row),
                    None => writeln!(unexplained, "{name}, {target}: {command}, {field}: {values}")
                        .unwrap(),
                }
            }
        }
    }
    assert!(unexplained.is_empty(), "\n{unexplained}");
    let unused = Vec::from_iter(listed.iter().filter(|row| !used.contains(*row)));
    assert!(unused.is_empty(), "these do not differ: {unused:?}");
}
