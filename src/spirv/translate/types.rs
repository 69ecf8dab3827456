//! Types, and where their scalars lie in each layout.

use std::ops::{Index, Range};

use cranelift_codegen::entity::{PrimaryMap, entity_impl};
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{I32, I64};
use smallvec::SmallVec;
use spirv::{Decoration, Dim, StorageClass};

use crate::Result;
use crate::spirv::faults::{Limit, invalid};
use crate::spirv::words::Id;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct TypeRef(u32);
entity_impl!(TypeRef);

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Kind {
    Void,
    Bool,
    Int,
    Float,
    Vector {
        element: TypeRef,
        count: u32,
    },
    Matrix {
        column: TypeRef,
        count: u32,
    },
    /// A runtime array has no count.
    Array {
        element: TypeRef,
        count: Option<u32>,
        stride: Option<u32>,
    },
    Struct {
        members: Range<u32>,
    },
    /// The pointee stays an ID, since it may contain this type.
    Pointer {
        class: StorageClass,
        pointee: Id,
        stride: Option<u32>,
    },
    UntypedPointer {
        class: StorageClass,
        stride: Option<u32>,
    },
    Image(Image),
    Sampler,
    /// Two scalars: the image, then the sampler.
    SampledImage(Image),
    AccelerationStructure,
    /// The descriptor of a buffer. It is no value, and only `OpBufferPointerEXT` can use it.
    Buffer,
    /// One scalar: the address of the stack slot that names the query.
    RayQuery,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Image {
    pub(super) dim: Dim,
    pub(super) is_arrayed: bool,
    pub(super) is_storage: bool,
    /// What a descriptor must be for it.
    pub(super) declared: crate::ImageType,
}

/// Sizes saturate. A runtime array has the greatest size, and no scalars.
#[derive(Clone)]
pub(super) struct TypeInfo {
    pub(super) kind: Kind,
    /// The CLIF type of its scalars, except in a structure or an array of them.
    pub(super) lane: Option<Type>,
    pub(super) scalars: u32,
    /// How many types a walk over it visits.
    pub(super) parts: u32,
    pub(super) packed_size: u32,
    pub(super) packed_alignment: u32,
    /// Whether it is or holds a ray query.
    pub(super) has_query: bool,
    /// Whether it is or holds a runtime array.
    pub(super) is_unsized: bool,
    depth: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Member {
    ty: TypeRef,
    flat_offset: u32,
    packed_offset: u32,
    explicit_offset: Option<u32>,
    attributes: Attributes,
}

/// What decorations on a variable or a member say about everything inside it.
#[derive(Clone, Copy, Default)]
pub(super) struct Attributes {
    matrix_stride: Option<u32>,
    is_row_major: bool,
    pub(super) is_readonly: bool,
    /// Whether it is in a uniform buffer.
    pub(super) is_uniform: bool,
    /// Whether other variables may name the same memory.
    pub(super) is_aliased: bool,
    pub(super) is_coherent: bool,
}

impl Attributes {
    /// What still holds when the memory is taken as another type.
    pub(super) fn without_layout(self) -> Self {
        Self { matrix_stride: None, is_row_major: false, ..self }
    }

    pub(super) fn apply(&mut self, decoration: Decoration, value: u32) {
        match decoration {
            Decoration::MatrixStride => self.matrix_stride = Some(value),
            Decoration::RowMajor => self.is_row_major = true,
            Decoration::NonWritable => self.is_readonly = true,
            Decoration::Aliased => self.is_aliased = true,
            Decoration::Coherent | Decoration::Volatile => self.is_coherent = true,
            _ => {}
        }
    }
}

/// What offsets count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Layout {
    /// Scalars.
    Flat,
    /// Bytes, with each scalar at the next multiple of its size, and four for a Boolean.
    Packed,
    /// Bytes, as decorations give them.
    Explicit,
}

/// A type, as the member that holds it is decorated.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub(super) ty: TypeRef,
    pub(super) attributes: Attributes,
}

impl From<TypeRef> for Shape {
    fn from(ty: TypeRef) -> Self {
        Self { ty, attributes: Attributes::default() }
    }
}

/// The components of a vector, the columns of a matrix or the elements of an array.
pub(super) struct Elements {
    pub(super) shape: Shape,
    pub(super) stride: u32,
    pub(super) count: Option<u32>,
}

/// A scalar within a value.
#[derive(Clone, Copy)]
pub(super) struct Leaf {
    pub(super) ty: Type,
    pub(super) offset: u32,
    pub(super) is_bool: bool,
    pub(super) is_query: bool,
    pub(super) is_coherent: bool,
}

pub(super) type Leaves = SmallVec<[Leaf; 16]>;

impl Leaf {
    pub(super) fn type_in_memory(self) -> Type {
        if self.is_bool { I32 } else { self.ty }
    }
}

pub(super) struct Types {
    infos: PrimaryMap<TypeRef, TypeInfo>,
    members: Vec<Member>,
}

impl Default for Types {
    fn default() -> Self {
        Self { infos: PrimaryMap::with_capacity(32), members: Vec::new() }
    }
}

impl Index<TypeRef> for Types {
    type Output = TypeInfo;

    fn index(&self, ty: TypeRef) -> &TypeInfo {
        &self.infos[ty]
    }
}

impl Types {
    /// A type without parts.
    pub(super) fn add_leaf(&mut self, kind: Kind, lane: Type) -> TypeRef {
        let scalars = match kind {
            Kind::Void | Kind::Buffer => 0,
            Kind::SampledImage(_) => 2,
            _ => 1,
        };
        self.add_scalars(kind, lane, scalars)
    }

    /// A type without parts that takes so many scalars.
    pub(super) fn add_scalars(&mut self, kind: Kind, lane: Type, scalars: u32) -> TypeRef {
        let size = if kind == Kind::Bool { 4 } else { lane.bytes() };
        self.infos.push(TypeInfo {
            has_query: kind == Kind::RayQuery,
            is_unsized: false,
            kind,
            lane: Some(lane),
            scalars,
            parts: 1,
            packed_size: size * scalars,
            packed_alignment: size,
            depth: 0,
        })
    }

    /// A vector, a matrix or an array.
    pub(super) fn add_sequence(
        &mut self,
        kind: Kind,
        element: TypeRef,
        count: Option<u32>,
    ) -> Result<TypeRef> {
        let (element, known) = (self[element].clone(), count.unwrap_or(0));
        Limit::TYPE_DEPTH.check(element.depth as usize + 1)?;
        Ok(self.infos.push(TypeInfo {
            kind,
            scalars: element.scalars.saturating_mul(known),
            parts: element.parts.saturating_mul(known).saturating_add(1),
            packed_size: element.packed_size.saturating_mul(count.unwrap_or(u32::MAX)),
            is_unsized: element.is_unsized || count.is_none(),
            depth: element.depth + 1,
            ..element
        }))
    }

    /// `decorations` gives the member, the decoration and its value.
    pub(super) fn add_struct(
        &mut self,
        types: &[TypeRef],
        decorations: impl Iterator<Item = (u32, Decoration, u32)>,
    ) -> Result<TypeRef> {
        let first = self.members.len();
        let mut info = TypeInfo {
            kind: Kind::Struct { members: first as u32..(first + types.len()) as u32 },
            lane: None,
            scalars: 0,
            parts: 1,
            packed_size: 0,
            packed_alignment: 1,
            has_query: false,
            is_unsized: false,
            depth: 0,
        };
        let aligned = |size: u32, to| size.checked_next_multiple_of(to).unwrap_or(u32::MAX);
        for &ty in types {
            let member = &self.infos[ty];
            let packed_offset = aligned(info.packed_size, member.packed_alignment);
            self.members.push(Member {
                ty,
                flat_offset: info.scalars,
                packed_offset,
                explicit_offset: None,
                attributes: Attributes::default(),
            });
            info.scalars = info.scalars.saturating_add(member.scalars);
            info.parts = info.parts.saturating_add(member.parts);
            info.packed_size = packed_offset.saturating_add(member.packed_size);
            info.packed_alignment = info.packed_alignment.max(member.packed_alignment);
            info.has_query |= member.has_query;
            info.is_unsized |= member.is_unsized;
            info.depth = info.depth.max(member.depth + 1);
        }
        info.packed_size = aligned(info.packed_size, info.packed_alignment);
        Limit::TYPE_DEPTH.check(info.depth as usize)?;
        for (index, decoration, value) in decorations {
            let member =
                self.members[first..].get_mut(index as usize).ok_or_else(no_such_member)?;
            member.attributes.apply(decoration, value);
            if decoration == Decoration::Offset {
                member.explicit_offset = Some(value);
            }
        }
        Ok(self.infos.push(info))
    }

    /// The CLIF type of a scalar, or of the components of a vector or matrix.
    pub(super) fn lane(&self, ty: TypeRef) -> Result<Type> {
        self[ty].lane.ok_or_else(|| invalid("a structure is used as a number"))
    }

    pub(super) fn is_struct(&self, ty: TypeRef) -> bool {
        matches!(self[ty].kind, Kind::Struct { .. })
    }

    pub(super) fn member_count(&self, ty: TypeRef) -> u32 {
        if let Kind::Struct { members } = &self[ty].kind { members.len() as u32 } else { 0 }
    }

    /// The type that an array's elements have in the end, or the type itself.
    pub(super) fn innermost(&self, mut ty: TypeRef) -> &Kind {
        while let Kind::Array { element, .. } = self[ty].kind {
            ty = element;
        }
        &self[ty].kind
    }

    /// A member of a structure, and its offset.
    pub(super) fn member(&self, outer: Shape, index: u64, layout: Layout) -> Result<(Shape, u32)> {
        let Kind::Struct { members } = &self[outer.ty].kind else { return Err(no_such_member()) };
        let members = &self.members[members.start as usize..members.end as usize];
        let member = members.get(index as usize).ok_or_else(no_such_member)?;
        let offset = match layout {
            Layout::Flat => member.flat_offset,
            Layout::Packed => member.packed_offset,
            Layout::Explicit => member.explicit_offset.ok_or_else(|| undecorated("an Offset"))?,
        };
        let mut attributes = member.attributes;
        attributes.is_readonly |= outer.attributes.is_readonly;
        attributes.is_uniform = outer.attributes.is_uniform;
        attributes.is_aliased |= outer.attributes.is_aliased;
        attributes.is_coherent |= outer.attributes.is_coherent;
        Ok((Shape { ty: member.ty, attributes }, offset))
    }

    pub(super) fn elements(&self, outer: Shape, layout: Layout) -> Result<Elements> {
        let info = &self[outer.ty];
        let Attributes { matrix_stride, is_row_major, .. } = outer.attributes;
        let component = info.lane.map(|_| info.packed_alignment);
        let (ty, count, explicit) = match info.kind {
            // The components of a row-major matrix's column lie a row apart.
            Kind::Vector { element, count } => {
                (element, Some(count), matrix_stride.filter(|_| is_row_major).or(component))
            }
            Kind::Matrix { column, count } => {
                (column, Some(count), if is_row_major { component } else { matrix_stride })
            }
            Kind::Array { element, count, stride } => (element, count, stride),
            _ => return Err(invalid("an index goes into a type that has no parts")),
        };
        let stride = match layout {
            Layout::Flat => self[ty].scalars,
            Layout::Packed => self[ty].packed_size,
            Layout::Explicit => explicit.ok_or_else(|| undecorated("a stride"))?,
        };
        Ok(Elements { shape: Shape { ty, ..outer }, stride, count })
    }

    /// Appends the scalars of a value at `offset`. The caller has bounded the type's parts, and
    /// [`Limit::TYPE_DEPTH`] bounds the recursion.
    pub(super) fn leaves(
        &self,
        shape: Shape,
        layout: Layout,
        offset: u32,
        leaves: &mut Leaves,
    ) -> Result<()> {
        let info = &self[shape.ty];
        match &info.kind {
            Kind::Struct { members } => (0..members.len() as u64).try_for_each(|index| {
                let (member, at) = self.member(shape, index, layout)?;
                self.leaves(member, layout, offset.wrapping_add(at), leaves)
            }),
            Kind::Vector { .. } | Kind::Matrix { .. } | Kind::Array { .. } => {
                let Elements { shape, stride, count } = self.elements(shape, layout)?;
                (0..count.unwrap_or(0)).try_for_each(|index| {
                    self.leaves(
                        shape,
                        layout,
                        offset.wrapping_add(index.wrapping_mul(stride)),
                        leaves,
                    )
                })
            }
            kind => {
                let stride = if layout == Layout::Flat { 1 } else { info.packed_alignment };
                for index in 0..info.scalars {
                    leaves.push(Leaf {
                        ty: info.lane.unwrap_or(I64),
                        offset: offset.wrapping_add(index * stride),
                        is_bool: matches!(kind, Kind::Bool),
                        is_query: matches!(kind, Kind::RayQuery),
                        is_coherent: shape.attributes.is_coherent,
                    });
                }
                Ok(())
            }
        }
    }
}

fn no_such_member() -> crate::Error {
    invalid("a structure has no such member")
}

fn undecorated(what: &str) -> crate::Error {
    invalid(format!("a type in a buffer lacks {what} decoration"))
}
