//! The comments that hold a shader's fields, other than its stage and its `local_bytes`.

use std::fmt::{self, Write};

use cranelift_codegen::ir::Function;

use crate::{Convention, Shader, Stage};

/// What a function's comments say. `None` leaves the default of the [`Shader`]'s field.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Properties {
    convention: Option<Convention>,
    entrance_stubs: Option<u16>,
    handler_stub: Option<bool>,
    images_accessed_later: Option<bool>,
    simplified: Option<bool>,
    expanded: Option<bool>,
}

impl Properties {
    /// Takes a comment that is exactly `KEY: VALUE`. Any other comment is prose, and gives `None`.
    pub(super) fn read(&mut self, comment: &str) -> Option<()> {
        let (key, value) = comment.split_once(':')?;
        let value = value.trim();
        match key.trim() {
            "convention" => {
                self.convention = Some(*Convention::ALL.iter().find(|it| it.name() == value)?);
            }
            "entrance_stubs" => self.entrance_stubs = Some(value.parse().ok()?),
            "handler_stub" => self.handler_stub = Some(value.parse().ok()?),
            "images_accessed_later" => self.images_accessed_later = Some(value.parse().ok()?),
            "simplified" => self.simplified = Some(value.parse().ok()?),
            "expanded" => self.expanded = Some(value.parse().ok()?),
            _ => return None,
        }
        Some(())
    }

    pub(crate) fn shader(self, function: Function, stage: Stage) -> Shader {
        let default = Shader::new(function, stage);
        Shader {
            convention: self.convention,
            entrance_stubs: self.entrance_stubs.unwrap_or(default.entrance_stubs),
            handler_stub: self.handler_stub.unwrap_or(default.handler_stub),
            images_accessed_later: self
                .images_accessed_later
                .unwrap_or(default.images_accessed_later),
            simplified: self.simplified.unwrap_or(default.simplified),
            expanded: self.expanded.unwrap_or(default.expanded),
            ..default
        }
    }
}

/// Writes the stage, and a comment for each field that does not have its default.
pub(in crate::ir) fn write_properties(out: &mut dyn Write, shader: &Shader) -> fmt::Result {
    // Naming every field makes a new field an error here, until it has its comment.
    let &Shader {
        function: _,
        stage,
        local_bytes,
        convention,
        entrance_stubs,
        handler_stub,
        images_accessed_later,
        simplified,
        expanded,
    } = shader;
    let properties: [(bool, &str, &dyn fmt::Display); 8] = [
        (true, "stage", &stage),
        (convention.is_some(), "convention", &convention.map_or("", Convention::name)),
        (local_bytes != 0, "local_bytes", &local_bytes),
        (entrance_stubs != 0, "entrance_stubs", &entrance_stubs),
        (handler_stub, "handler_stub", &handler_stub),
        (!images_accessed_later, "images_accessed_later", &images_accessed_later),
        (simplified, "simplified", &simplified),
        (expanded, "expanded", &expanded),
    ];
    let mut stated = properties.into_iter().filter(|property| property.0);
    stated.try_for_each(|(_, key, value)| writeln!(out, "    ; {key}: {value}"))
}
