//! The comments that hold a shader's fields, other than its stage and its `local_bytes`.

use std::fmt::{self, Write};

use cranelift_codegen::ir::Function;

use crate::{Convention, Error, ErrorKind, Result, Shader, Stage, Workgroup};

/// What a function's comments say. `None` leaves the default of the [`Shader`]'s field.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Properties {
    convention: Option<Convention>,
    entrance_stubs: Option<u16>,
    handler_stub: Option<bool>,
    images_accessed_later: Option<bool>,
    simplified: Option<bool>,
    expanded: Option<bool>,
    workgroup_size: Option<[u32; 3]>,
    shared_bytes: Option<u32>,
    subgroup_size: Option<u32>,
    /// The right form of a workgroup's comment whose value could not be read.
    malformed: Option<&'static str>,
}

/// One to three numbers with commas between them. Those left out are 1.
fn parse_size(text: &str) -> Option<[u32; 3]> {
    let mut size = [1; 3];
    for (axis, number) in text.split(',').enumerate() {
        *size.get_mut(axis)? = number.trim().parse().ok()?;
    }
    Some(size)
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
            "workgroup_size" => {
                self.workgroup_size =
                    Some(self.expect(parse_size(value), "workgroup_size: X, Y, Z")?);
            }
            "shared_bytes" => {
                self.shared_bytes = Some(self.expect(value.parse().ok(), "shared_bytes: N")?);
            }
            "subgroup_size" => {
                self.subgroup_size = Some(self.expect(value.parse().ok(), "subgroup_size: N")?);
            }
            _ => return None,
        }
        Some(())
    }

    fn expect<T>(&mut self, parsed: Option<T>, form: &'static str) -> Option<T> {
        self.malformed = self.malformed.or(parsed.is_none().then_some(form));
        parsed
    }

    /// A compute shader would silently do something else if a comment were taken for prose.
    pub(super) fn check_compute(&self) -> Result<()> {
        let missing = self.workgroup_size.is_none().then_some("workgroup_size: X, Y, Z");
        self.malformed.or(missing).map_or(Ok(()), |form| {
            let message = format!("this compute shader needs a comment of the form `; {form}`");
            Err(Error::new(ErrorKind::Syntax, message))
        })
    }

    pub(crate) fn shader(self, function: Function, stage: Stage) -> Shader {
        let default = Shader::new(function, stage);
        Shader {
            workgroup: match stage {
                Stage::Compute => Workgroup {
                    size: self.workgroup_size.unwrap_or(default.workgroup.size),
                    shared_bytes: self.shared_bytes.unwrap_or(0),
                    subgroup_size: self.subgroup_size,
                },
                _ => default.workgroup,
            },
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
        workgroup: Workgroup { size: [x, y, z], shared_bytes, subgroup_size },
        convention,
        entrance_stubs,
        handler_stub,
        images_accessed_later,
        simplified,
        expanded,
        debug_info: _,
    } = shader;
    let size = fmt::from_fn(|f| write!(f, "{x}, {y}, {z}"));
    let properties: [(bool, &str, &dyn fmt::Display); _] = [
        (true, "stage", &stage),
        (stage == Stage::Compute, "workgroup_size", &size),
        (shared_bytes != 0, "shared_bytes", &shared_bytes),
        (subgroup_size.is_some(), "subgroup_size", &subgroup_size.unwrap_or(0)),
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
