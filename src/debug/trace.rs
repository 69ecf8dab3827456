//! The life of one invocation.

use std::fmt;

use super::Place;
use super::sources::Sources;

/// All that one invocation did, in order. It prints under the shaders and the lines that did it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trace {
    /// The launch ID, or in a compute shader the global invocation ID.
    pub id: [u32; 3],
    /// What happened.
    pub steps: Vec<Step>,
    /// How many further steps were too many to keep.
    pub lost_steps: u64,
}

/// One event of a [`Trace`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// How many traces and calls it lies within.
    pub depth: usize,
    /// The code that did it.
    pub place: Place,
    /// What it did, such as `load colors+16: 0.5 1.0`.
    pub action: String,
}

impl Trace {
    /// Reads an ID such as `12,7,0`. The axes that are left out are 0.
    pub fn parse_id(text: &str) -> Result<[u32; 3], String> {
        let mut axes = text.split(',').map(|axis| axis.trim().parse());
        match ([(); 3].map(|()| axes.next().unwrap_or(Ok(0))), axes.next()) {
            ([Ok(x), Ok(y), Ok(z)], None) => Ok([x, y, z]),
            _ => Err("an ID is one to three whole numbers, such as 12,7,0".to_owned()),
        }
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "invocation {:?}:", self.id)?;
        let (mut sources, mut previous) = (Sources::default(), None::<&Step>);
        for step @ Step { depth, place, action } in &self.steps {
            let indent = 2 + 4 * depth;
            let same = previous.filter(|it| it.depth == *depth && it.place.shader == place.shader);
            if same.is_none() {
                writeln!(f, "{:indent$}{}", "", place.shader)?;
            }
            let is_new = same.is_none_or(|it| it.place.line != place.line);
            if let Some(line) = place.line.as_ref().filter(|_| is_new) {
                let quoted = format!("{line}  {}", sources.text(line));
                writeln!(f, "{:indent$}  {}", "", quoted.trim_end())?;
            }
            writeln!(f, "{:1$}{action}", "", indent + if place.line.is_some() { 4 } else { 2 })?;
            previous = Some(step);
        }
        match self.lost_steps {
            0 => Ok(()),
            lost => writeln!(f, "  and {lost} more steps"),
        }
    }
}
