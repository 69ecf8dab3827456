//! What a front end knows of a shader's resources, which its CLIF cannot say.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_codegen::ir::Inst;

use crate::{ImageType, ResourceKind};

/// A descriptor set, and a binding in it.
pub(crate) type BindingKey = (u32, u32);

/// How one shader uses storage buffers, and what it declares at each binding.
#[derive(Clone, Debug, Default, Hash)]
pub(crate) struct BufferUse {
    /// The bindings that it writes through.
    pub written: BTreeSet<BindingKey>,
    /// Whether it writes through a device address or an aliased variable, which may reach any
    /// buffer.
    pub writes_anywhere: bool,
    /// The shader's loads from variables that are neither writable nor aliased.
    pub readonly_loads: Vec<(Inst, BindingKey)>,
    /// What its variables are. Several can share a binding.
    pub declared: BTreeMap<BindingKey, Vec<(ResourceKind, Option<ImageType>)>>,
}
