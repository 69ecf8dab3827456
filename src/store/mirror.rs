//! Declares the types of a stored format together with their conversions from and to xelift's own.
//!
//! A stored type lists its fields or variants itself, in the order of the format. So no change to
//! one of xelift's types changes the format, and a new field or variant there does not compile
//! until the format has a place for it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde_bytes::ByteBuf;

use super::damaged;
use crate::Result;

/// The stored form of a `T`.
pub(super) trait Mirror<T>: Sized {
    fn of(value: &T) -> Self;

    fn restore(self) -> Result<T>;
}

/// Declares stored structs, each with the fields of one of xelift's.
macro_rules! mirror_structs {
    ($($name:ident for $own:ty { $($field:ident: $stored:ty,)* })*) => {$(
        #[derive(serde::Serialize, serde::Deserialize)]
        struct $name {
            $($field: $stored,)*
        }

        impl Mirror<$own> for $name {
            fn of(value: &$own) -> Self {
                Self { $($field: Mirror::of(&value.$field),)* }
            }

            fn restore(self) -> Result<$own> {
                type Own = $own;
                Ok(Own { $($field: self.$field.restore()?,)* })
            }
        }
    )*};
}

/// Declares stored enums. A variant is stored as its position, so new ones go last.
macro_rules! mirror_enums {
    ($($name:ident for $own:ty {
        $($variant:ident $(($value:ident: $inner:ty))? $({ $($field:ident: $stored:ty),* })?,)*
    })*) => {$(
        #[derive(serde::Serialize, serde::Deserialize)]
        enum $name {
            $($variant $(($inner))? $({ $($field: $stored),* })?,)*
        }

        const _: () = {
            type Own = $own;

            impl Mirror<Own> for $name {
                fn of(value: &Own) -> Self {
                    match value {$(
                        Own::$variant $(($value))? $({ $($field),* })? => {
                            Self::$variant $((Mirror::of($value)))? $({ $($field: Mirror::of($field)),* })?
                        }
                    )*}
                }

                fn restore(self) -> Result<Own> {
                    Ok(match self {$(
                        Self::$variant $(($value))? $({ $($field),* })? => {
                            Own::$variant $(($value.restore()?))? $({ $($field: $field.restore()?),* })?
                        }
                    )*})
                }
            }
        };
    )*};
}

/// Has values stored as simpler ones: a function each way, of which the second can refuse.
macro_rules! mirror_as {
    ($($stored:ty => $own:ty: $of:expr, $restore:expr;)*) => {$(
        impl Mirror<$own> for $stored {
            fn of(value: &$own) -> Self {
                let convert: fn(&$own) -> Self = $of;
                convert(value)
            }

            fn restore(self) -> Result<$own> {
                let convert: fn(Self) -> Option<$own> = $restore;
                convert(self).ok_or_else(|| damaged("a field has no valid value"))
            }
        }
    )*};
}

pub(super) use {mirror_as, mirror_enums, mirror_structs};

mirror_as! {
    bool => bool: |&it| it, Some;
    u8 => u8: |&it| it, Some;
    u32 => u32: |&it| it, Some;
    [u32; 3] => [u32; 3]: |&it| it, Some;
    // Sizes and offsets in the code, which is less than 4 GiB.
    u32 => usize: |&it| it as u32, |it| it.try_into().ok();
    String => String: String::clone, Some;
    String => Arc<str>: |it| it.to_string(), |it| Some(it.into());
    ByteBuf => Vec<u8>: |it| it.clone().into(), |it| Some(it.into_vec());
    ByteBuf => Arc<Vec<u8>>: |it| it.to_vec().into(), |it| Some(it.into_vec().into());
}

impl<T, M: Mirror<T>> Mirror<Option<T>> for Option<M> {
    fn of(value: &Option<T>) -> Self {
        value.as_ref().map(M::of)
    }

    fn restore(self) -> Result<Option<T>> {
        self.map(M::restore).transpose()
    }
}

impl<T, M: Mirror<T>> Mirror<Vec<T>> for Vec<M> {
    fn of(value: &Vec<T>) -> Self {
        value.iter().map(M::of).collect()
    }

    fn restore(self) -> Result<Vec<T>> {
        self.into_iter().map(M::restore).collect()
    }
}

impl<T, M: Mirror<T>> Mirror<[T; 4]> for [M; 4] {
    fn of(value: &[T; 4]) -> Self {
        value.each_ref().map(M::of)
    }

    fn restore(self) -> Result<[T; 4]> {
        let [a, b, c, d] = self.map(M::restore);
        Ok([a?, b?, c?, d?])
    }
}

impl<T, M: Mirror<T>> Mirror<BTreeMap<u32, T>> for BTreeMap<u32, M> {
    fn of(value: &BTreeMap<u32, T>) -> Self {
        value.iter().map(|(&key, value)| (key, M::of(value))).collect()
    }

    fn restore(self) -> Result<BTreeMap<u32, T>> {
        self.into_iter().map(|(key, value)| Ok((key, value.restore()?))).collect()
    }
}

impl<A, B, M: Mirror<A>, N: Mirror<B>> Mirror<(A, B)> for (M, N) {
    fn of((a, b): &(A, B)) -> Self {
        (M::of(a), N::of(b))
    }

    fn restore(self) -> Result<(A, B)> {
        Ok((self.0.restore()?, self.1.restore()?))
    }
}

impl Mirror<Range<usize>> for (u32, u32) {
    fn of(value: &Range<usize>) -> Self {
        Mirror::of(&(value.start, value.end))
    }

    fn restore(self) -> Result<Range<usize>> {
        Ok(self.0.restore()?..self.1.restore()?)
    }
}
