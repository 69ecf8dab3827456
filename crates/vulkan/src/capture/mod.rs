//! Writes launches as scenes. `docs/capture.md` says what they hold.
//!
//! A capture reads xelift's device once all is staged there, so it sees just what the shaders see. The
//! scene is written before the launch, so one that faults has a scene too, without outputs.

mod folder;
mod memory;
mod outputs;
mod pipeline;
mod resources;
mod selection;
mod structures;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use xelift::runtime::{Program, Resource};
use xelift::scene::Scene;

pub use self::selection::Selection;

use self::folder::{Folder, Written};
use self::outputs::Candidate;
use crate::commands::Tables;
use crate::engine::Runtime;
use crate::error::{Error, Result, say};
use crate::mirror::Mirror;
use crate::pipeline::Pipeline;
use crate::structures::Structures;

/// A launch that is ready on the device.
pub struct Staged<'a> {
    pub number: u64,
    pub gpu: &'a Runtime,
    pub pipeline: &'a Pipeline,
    pub program: &'a Program,
    pub size: [u32; 3],
    pub first_workgroup: [u32; 3],
    pub push_constants: &'a [u8],
    pub tables: Option<Tables>,
    /// By set and binding.
    pub arrays: &'a BTreeMap<(u32, u32), Vec<Resource>>,
    pub mirror: &'a Mirror,
    pub structures: &'a Structures,
    /// The room of each top level that shaders can reach by its address.
    pub embedded: &'a [Range<u64>],
}

pub struct Capturer {
    root: PathBuf,
    launches: Selection,
    allows_races: bool,
    written: Written,
}

/// A scene that still lacks its outputs.
pub struct Capture<'a> {
    folder: Folder<'a>,
    candidates: Vec<Candidate>,
}

impl Capturer {
    pub fn new(root: PathBuf, launches: Selection, allows_races: bool) -> Self {
        Self { root, launches, allows_races, written: Written::default() }
    }

    /// Writes the scene, if the launch is among the chosen ones.
    pub fn begin(&mut self, launch: &Staged) -> Result<Option<Capture<'_>>> {
        if !self.launches.contains(launch.number) {
            return Ok(None);
        }
        let mut folder = Folder::create(&self.root, launch.number, &mut self.written)?;
        say(format_args!("capturing launch {} in {}", launch.number, folder.path.display()));
        pipeline::write(&mut folder, launch, self.allows_races)?;
        let candidates = resources::write(&mut folder, launch)?;
        // A launch can be past the limits of the format, which is better said now than on replay.
        Scene::load(folder.save()?)
            .map_err(|error| Error::new(format_args!("no scene can hold this launch: {error}")))?;
        Ok(Some(Capture { folder, candidates }))
    }
}

impl Capture<'_> {
    /// Adds what the launch has left in memory, as the expected outputs.
    pub fn finish(mut self, gpu: &Runtime) -> Result<()> {
        self.candidates.iter().try_for_each(|it| it.write(&mut self.folder, gpu))?;
        self.folder.save().map(drop)
    }
}
