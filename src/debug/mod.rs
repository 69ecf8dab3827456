//! From machine code back to the shaders and lines that it came from, and what a launch can report
//! with that. `docs/debugging.md` is a guide.
//!
//! ```
//! use xelift::{Compiler, Module, Pipeline, Target};
//!
//! let module = Module::parse(include_str!("../../examples/triangle/shaders.clif"))?;
//! let compiled = Compiler::new(Target::Xe2).compile(&Pipeline::from_modules([module]))?;
//! for (bytes, place) in compiled.source_ranges(&compiled.kernels()[0]) {
//!     if let Some(place) = place {
//!         println!("{bytes:?}: {place}");
//!     }
//! }
//! # Ok::<(), xelift::Error>(())
//! ```

mod assembly;
#[cfg(feature = "runtime")]
mod diagnostic;
mod lines;
#[cfg(feature = "runtime")]
mod prints;
#[cfg(feature = "runtime")]
mod profile;
mod site_table;
mod source_map;
mod sources;
mod tag;
#[cfg(feature = "runtime")]
mod trace;

#[cfg(feature = "runtime")]
pub use diagnostic::{Diagnostic, Quote};
pub use lines::{DebugInfo, SourceFile, SourceLine};
#[cfg(feature = "runtime")]
pub use prints::{Print, Prints};
#[cfg(feature = "runtime")]
pub use profile::{Cost, LineCost, Profile, SlowPath};
pub use source_map::{Place, ShaderSummary};
#[cfg(feature = "runtime")]
pub use trace::{Step, Trace};

#[cfg(feature = "spirv")]
pub(crate) use lines::LineTable;
pub(crate) use site_table::{Finding, SiteTable};
#[cfg(feature = "runtime")]
pub(crate) use source_map::Located;
#[cfg(feature = "store")]
pub(crate) use source_map::Site;
pub(crate) use source_map::{ChannelLayout, SourceMap};
pub(crate) use tag::{Role, Tag};
