//! Where a launch spent its instructions.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::AddAssign;
use std::sync::Arc;

use super::sources::Sources;
use super::{Place, ShaderSummary};

/// The table is for a terminal. The file for a viewer has every line.
const MOST_LINES_SHOWN: usize = 20;
/// The name of the code that has no place.
const NO_SHADER: &str = "between shaders";

/// Work that threads have done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cost {
    /// Instructions, each counted once for all its lanes.
    pub instructions: u64,
    /// Of those, the messages.
    pub messages: u64,
    /// Of those, the register allocator's stores and loads.
    pub spills: u64,
    /// Of the messages, those that save a value across a trace or a call, or reload it.
    pub saves: u64,
    /// The lanes that were active, summed over the instructions.
    pub active_lanes: u64,
    /// The lanes that could have been.
    pub lanes: u64,
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.messages += other.messages;
        self.spills += other.spills;
        self.saves += other.saves;
        self.active_lanes += other.active_lanes;
        self.lanes += other.lanes;
    }
}

/// The work of one line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LineCost {
    /// `None` for the code that leads from one shader to the next.
    pub place: Option<Place>,
    /// The work.
    pub cost: Cost,
}

/// A place where the compiler could not use its fastest way.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct SlowPath {
    /// Where.
    pub place: Place,
    /// Which way it took, and why.
    pub cause: Arc<str>,
}

/// The work of a launch. It prints as a table of the shaders, and one of the costliest lines.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// Each line that ran, the costliest first.
    pub lines: Vec<LineCost>,
    /// The pipeline's slow paths.
    pub slow_paths: Vec<SlowPath>,
    /// The launch's width and height, in invocations.
    pub size: [u32; 2],
    /// Row by row: the instructions that each invocation was active for, summed over the depth.
    pub heat: Vec<u64>,
}

impl Profile {
    /// The work of each shader, the costliest first.
    pub fn shaders(&self) -> Vec<(Option<&ShaderSummary>, Cost)> {
        let mut totals = BTreeMap::<_, Cost>::new();
        for LineCost { place, cost } in &self.lines {
            *totals.entry(place.as_ref().map(|it| &it.shader)).or_default() += *cost;
        }
        let mut totals = Vec::from_iter(totals);
        totals.sort_by_key(|(_, cost)| Reverse(cost.instructions));
        totals
    }

    /// The profile in Callgrind's format, which KCachegrind, speedscope and `callgrind_annotate` open.
    pub fn callgrind(&self) -> impl fmt::Display {
        fmt::from_fn(|f| {
            writeln!(f, "# callgrind format\nversion: 1\ncreator: xelift\npositions: line")?;
            writeln!(f, "events: Instructions Messages Spills Saves ActiveLanes Lanes")?;
            for LineCost { place, cost } in &self.lines {
                let line = place.as_ref().and_then(|it| it.line.as_ref());
                let file = line.map(|it| &*it.file.name).filter(|it| !it.is_empty());
                let shader = shader_name(place.as_ref().map(|it| &it.shader));
                // A name runs to the end of its line, and one that starts with `(` is a reference.
                let [file, shader] =
                    [file.unwrap_or("???"), &shader].map(|it| it.replace('\n', " "));
                let dot = if file.starts_with('(') { "./" } else { "" };
                writeln!(f, "\nfl={dot}{file}\nfn={shader}")?;
                let Cost { instructions, messages, spills, saves, active_lanes, lanes } = cost;
                let number = line.map_or(0, |it| it.number);
                writeln!(
                    f,
                    "{number} {instructions} {messages} {spills} {saves} {active_lanes} {lanes}"
                )?;
            }
            Ok(())
        })
    }

    /// [`Self::heat`] as a PNG file, from black through blue, red and yellow to white for the most.
    /// An empty launch has none.
    #[cfg(feature = "sim")]
    pub fn heat_map(&self) -> Option<Vec<u8>> {
        const RAMP: [[f64; 3]; 5] = [
            [0., 0., 0.],
            [40., 40., 180.],
            [220., 40., 40.],
            [250., 210., 40.],
            [255., 255., 255.],
        ];
        let most = self.heat.iter().copied().max()?.max(1) as f64;
        let pixels = Vec::from_iter(self.heat.iter().flat_map(|&heat| {
            let along = heat as f64 / most * (RAMP.len() - 1) as f64;
            let below = (along as usize).min(RAMP.len() - 2);
            let (from, to, part) = (RAMP[below], RAMP[below + 1], along - below as f64);
            [0, 1, 2].map(|it| (from[it] + part * (to[it] - from[it])).round() as u8)
        }));
        crate::scene::encode_png(self.size, &pixels)
    }
}

fn shader_name(shader: Option<&ShaderSummary>) -> String {
    shader.map_or(NO_SHADER.to_owned(), ShaderSummary::to_string)
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total: u64 = self.lines.iter().map(|it| it.cost.instructions).sum();
        let percent = |part: u64, whole: u64| 100.0 * part as f64 / whole.max(1) as f64;
        let row = |f: &mut fmt::Formatter<'_>, cost: Cost, name: &str| {
            let Cost { instructions, messages, spills, saves, active_lanes, lanes } = cost;
            let (share, occupancy) = (percent(instructions, total), percent(active_lanes, lanes));
            write!(f, "{instructions:12} {share:5.1}% {messages:10} {spills:8} {saves:8}")?;
            writeln!(f, " {occupancy:4.0}%  {}", name.trim_end())
        };
        let heading = "instructions  share   messages   spills    saves lanes";
        writeln!(f, "{heading}  shader")?;
        self.shaders().into_iter().try_for_each(|(it, cost)| row(f, cost, &shader_name(it)))?;

        let mut sources = Sources::default();
        let lines =
            self.lines.iter().filter_map(|it| Some((it.cost, it.place.as_ref()?.line.as_ref()?)));
        for (index, (cost, line)) in lines.take(MOST_LINES_SHOWN).enumerate() {
            if index == 0 {
                writeln!(f, "\n{heading}  line")?;
            }
            row(f, cost, &format!("{line}  {}", sources.text(line)))?;
        }
        self.slow_paths
            .iter()
            .try_for_each(|it| writeln!(f, "\nslow path at {}:\n  {}", it.place, it.cause))
    }
}
