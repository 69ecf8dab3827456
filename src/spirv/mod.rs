//! The SPIR-V front end: ray-tracing and compute entry points in, [`Shader`]s out.
//!
//! ```
//! use xelift::spirv::Module;
//!
//! # let bytes = include_bytes!("../../tests/scenes/triangle/main.rgen.spv");
//! let module = Module::parse(bytes)?;
//! for entry in module.entry_points() {
//!     let shader = module.translate(entry, &[])?;
//!     println!("{} ({}):\n{}", entry.name(), entry.stage(), shader.function);
//! }
//! # Ok::<(), xelift::Error>(())
//! ```

// `module` indexes the words in one pass. `translate` walks an entry point, inlining as it goes
// and splitting every value into scalars. `emit` turns operations on scalars into valid CLIF.
mod budget;
mod emit;
mod faults;
mod module;
mod translate;
mod words;

pub(crate) use budget::Budget;
pub use module::{EntryPoint, Module};

use crate::ir::BufferUse;
use crate::{CompileOptions, Limits, Result, Shader};

/// What an entry point becomes.
pub(crate) struct Translation {
    pub shader: Shader,
    pub buffers: BufferUse,
}

/// The value of one specialization constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Specialization {
    /// The constant's `SpecId`. One that the module lacks has no effect.
    pub id: u32,
    /// The value's bits, of which the constant takes the lowest. Any but 0 are true.
    pub bits: u64,
}

/// The contents of one `OpSpecConstantDataKHR`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SpecializationData<'a> {
    /// The constant's `SpecId`. One that the module lacks has no effect.
    pub id: u32,
    /// The array's elements, packed and little-endian. Bytes past its end are ignored.
    pub bytes: &'a [u8],
}

/// An entry point for [`Pipeline::add_spirv`](crate::Pipeline::add_spirv).
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    module: &'a Module<'a>,
    entry: &'a EntryPoint,
    constants: &'a [Specialization],
    constant_data: &'a [SpecializationData<'a>],
    checks: BufferChecks,
}

/// What is tested before each access to a bound buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum BufferChecks {
    None,
    /// That the buffer has any bytes.
    Null,
    /// That it has the bytes that are accessed.
    Bounds,
}

impl<'a> Source<'a> {
    /// One of the module's entry points, with the defaults of all specialization constants.
    pub fn new(module: &'a Module<'a>, entry: &'a EntryPoint) -> Self {
        Self { module, entry, constants: &[], constant_data: &[], checks: BufferChecks::None }
    }

    /// Sets specialization constants. Those left out keep their defaults.
    #[must_use]
    pub fn with_constants(self, constants: &'a [Specialization]) -> Self {
        Self { constants, ..self }
    }

    /// Sets the specialization constants that are arrays of data.
    #[must_use]
    pub fn with_constant_data(self, constant_data: &'a [SpecializationData<'a>]) -> Self {
        Self { constant_data, ..self }
    }

    pub(crate) fn with_checks(self, options: CompileOptions) -> Self {
        let checks = match options {
            CompileOptions { robust_buffer_access: true, .. } => BufferChecks::Bounds,
            CompileOptions { null_descriptors: true, .. } => BufferChecks::Null,
            _ => BufferChecks::None,
        };
        Self { checks, ..self }
    }
}

impl Module<'_> {
    /// Translates one of this module's entry points, with everything that it calls.
    ///
    /// The constants that `constants` leaves out keep their defaults. To compile the entry point
    /// as it is, [`Pipeline::add_spirv`](crate::Pipeline::add_spirv) is faster and gives better code.
    ///
    /// ```
    /// use xelift::Stage;
    /// use xelift::spirv::{Module, Specialization};
    ///
    /// # let bytes = include_bytes!("../../tests/scenes/cornell/main.rgen.spv");
    /// let module = Module::parse(bytes)?;
    /// let entry = module.entry_point("main", Stage::RayGen)?;
    /// let shader = module.translate(entry, &[Specialization { id: 0, bits: 4 }])?;
    /// assert_eq!(shader.stage, Stage::RayGen);
    /// # Ok::<(), xelift::Error>(())
    /// ```
    pub fn translate(&self, entry: &EntryPoint, constants: &[Specialization]) -> Result<Shader> {
        let source = Source::new(self, entry).with_constants(constants);
        Ok(Budget::new(&[source], 0, Limits::DEFAULT)?.translate(&source)?.shader)
    }
}
