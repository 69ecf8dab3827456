//! Launches that say what their shaders did.

use std::fmt;

use super::error::{Error, Result, invalid};
use super::watch::{Grid, MOST_PROFILED};
use super::{Buffer, Launch, Runtime};
use crate::abi::layout::print_buffer::{RECORDS, ROOM};
use crate::debug::{Diagnostic, Prints, Profile, Trace};
use crate::device::{Counts, Device};

/// Room for a line of three values from each pixel of 1920 × 1080.
const PRINT_BUFFER_BYTES: u64 = 64 << 20;

/// What [`Runtime::launch_with_report`] has seen. All of it is there even after a fault.
///
/// It prints as the shaders' prints, then the trace, then the profile. Beside a trace, it leaves out
/// the prints of other invocations.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The work that the launch took, or why it stopped.
    pub outcome: std::result::Result<Counts, Box<Failure>>,
    /// What shaders printed, if they were compiled with
    /// [`debug_printf`](crate::CompileOptions::debug_printf).
    pub prints: Prints,
    /// What [`Launch::trace`] asked for.
    pub trace: Option<Trace>,
    /// What [`Launch::profile`] asked for.
    pub profile: Option<Profile>,
}

/// Why a launch stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// What [`Runtime::launch`] would have returned.
    pub error: Error,
    /// The same for a person: with the line, the shader, the invocation and the chain of calls.
    pub diagnostic: Diagnostic,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_shown = |id| self.trace.as_ref().is_none_or(|trace| trace.id == id);
        let mut lines = self.prints.lines.iter().filter(|line| is_shown(line.id));
        lines.try_for_each(|line| writeln!(f, "{line}"))?;
        if self.prints.lost_bytes > 0 {
            writeln!(f, "{} bytes of further prints did not fit", self.prints.lost_bytes)?;
        }
        self.trace.iter().try_for_each(|trace| trace.fmt(f))?;
        self.profile.iter().try_for_each(|profile| profile.fmt(f))
    }
}

impl<D: Device> Runtime<D> {
    /// Refuses a trace or a profile that cannot be made.
    pub(super) fn check_watched(&self, launch: &Launch, grid: &Grid) -> Result<()> {
        let [x, y, z] = &grid.ids;
        if (launch.traced.is_some() || launch.profiles) && !self.device.is_observable() {
            return Err(invalid("only the simulator can trace or profile a launch"));
        }
        if let Some(id) = launch.traced.filter(|&id| !grid.contains(id)) {
            return Err(invalid(format!(
                "{id:?} is not in the launch, whose IDs are {x:?}, {y:?} and {z:?}"
            )));
        }
        if launch.profiles && x.len() as u64 * y.len() as u64 > MOST_PROFILED {
            return Err(invalid(format!(
                "a profiled launch can have at most {MOST_PROFILED} invocations across and down"
            )));
        }
        Ok(())
    }

    /// A print buffer without records.
    pub(super) fn create_print_buffer(&mut self) -> Result<Buffer> {
        let buffer = self.create_buffer(PRINT_BUFFER_BYTES)?;
        self.write(&buffer, ROOM.into(), &(PRINT_BUFFER_BYTES - u64::from(RECORDS)).to_le_bytes())?;
        Ok(buffer)
    }

    /// Reads the records of a print buffer, and leaves it empty.
    pub(super) fn take_prints(&mut self, buffer: &Buffer, globals: &[u8]) -> Result<Prints> {
        let written = self.read(buffer.slice(0, ROOM.into())?)?;
        let written = written.first_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes));
        let used = buffer.slice(0, written.saturating_add(RECORDS.into()).min(buffer.size()))?;
        let mut bytes = self.read(&used)?;
        let prints = Prints::read(&bytes, globals);
        bytes[..ROOM as usize].fill(0);
        bytes[RECORDS as usize..].fill(0);
        self.write(&used, 0, &bytes).map(|()| prints)
    }
}
