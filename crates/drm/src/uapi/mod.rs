//! The kernel's interface: the parts of `drm.h`, `xe_drm.h` and `i915_drm.h` that are used.
//!
//! Fields and constants have their C names. Each module lists its items in `FACTS`, from which a
//! test has a C compiler check every size, offset, value and request number against the headers.

#![allow(non_snake_case, reason = "fields have their C names")]
#![allow(
    missing_debug_implementations,
    unnameable_types,
    reason = "`zerocopy` derives a type for each field"
)]

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A structure that the kernel reads or writes.
pub trait Plain: FromBytes + IntoBytes + Immutable {}

impl<T: FromBytes + IntoBytes + Immutable> Plain for T {}

/// The argument of an `ioctl`.
pub trait Request: Plain {
    /// The request's macro in the headers, less `DRM_IOCTL_`.
    const NAME: &str;
    const NUMBER: u32;
}

/// A C expression, and the value that this crate takes it to have.
pub type Fact = (&'static str, u64);

const WRITE: u32 = 1;
const READ_WRITE: u32 = 3;

const fn request(direction: u32, number: u32, bytes: usize) -> u32 {
    direction << 30 | (bytes as u32) << 16 | (b'd' as u32) << 8 | number
}

/// The size of the argument that a request number states.
pub const fn argument_bytes(request: u32) -> usize {
    (request >> 16 & 0x3FFF) as usize
}

/// The value for a field that points to `value`.
pub fn pointer<T: ?Sized>(value: &T) -> u64 {
    std::ptr::from_ref(value).cast::<u8>().addr() as u64
}

macro_rules! header {
    (
        $(const $prefix:literal { $($constant:ident: $kind:ty = $value:expr;)* })*
        $(struct $name:ident = $c:literal $(, $request:literal = $direction:ident($number:literal))? {
            $($field:ident: $ty:ty),*
        })*
    ) => {
        $($(pub const $constant: $kind = $value;)*)*

        $(
            #[repr(C)]
            #[derive(Clone, Copy, Debug, Default)]
            #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
            pub struct $name {
                $(pub $field: $ty,)*
            }

            $(impl super::Request for $name {
                const NAME: &str = $request;
                const NUMBER: u32 = super::request(super::$direction, $number, size_of::<Self>());
            })?
        )*

        pub const FACTS: &[super::Fact] = &[
            $($((concat!($prefix, stringify!($constant)), $constant as u64),)*)*
            $(
                (concat!("sizeof(struct ", $c, ")"), size_of::<$name>() as u64),
                $((concat!("DRM_IOCTL_", $request), <$name as super::Request>::NUMBER as u64),)?
                $(
                    (
                        concat!("offsetof(struct ", $c, ", ", stringify!($field), ")"),
                        std::mem::offset_of!($name, $field) as u64,
                    ),
                    (
                        concat!("sizeof(((struct ", $c, " *)0)->", stringify!($field), ")"),
                        size_of::<$ty>() as u64,
                    ),
                )*
            )*
        ];
    };
}

pub mod drm;
pub mod i915;
pub mod xe;
