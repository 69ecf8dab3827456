//! A TOML value with its place in the file, so that every mistake can name its line.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::scene::SceneError;
use crate::scene::data::{Number, Scalar};

pub(super) type Result<T> = std::result::Result<T, SceneError>;

#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    pub path: &'a Path,
    pub text: &'a str,
    /// The key that leads here, or to the list that holds this.
    pub key: &'a str,
    pub value: &'a Spanned<DeValue<'a>>,
}

/// Lists the first few names, for a message.
pub(crate) fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter().map(|name| format!("`{name}`"));
    let mut listed: Vec<_> = names.by_ref().take(16).collect();
    listed.extend(names.next().map(|_| "…".to_owned()));
    listed.join(", ")
}

impl<'a> Node<'a> {
    pub(super) fn error(self, message: impl Into<String>) -> SceneError {
        SceneError::new(self.path, message.into()).at(self.text, self.value.span())
    }

    pub(super) fn expected(self, what: impl Display) -> SceneError {
        self.error(format!("`{}` must be {what}", self.key))
    }

    pub(super) fn require(self, holds: bool, what: impl Display) -> Result<()> {
        if holds { Ok(()) } else { Err(self.expected(what)) }
    }

    fn table(self) -> Result<&'a DeTable<'a>> {
        self.value.get_ref().as_table().ok_or_else(|| self.expected("a table"))
    }

    fn entries(self) -> Result<impl Iterator<Item = Self>> {
        Ok(self.table()?.iter().map(move |(key, value)| Self { key: key.get_ref(), value, ..self }))
    }

    /// Checks that this is a table with no other keys.
    pub(super) fn allow(self, keys: &[&str]) -> Result<()> {
        let mut present = self.table()?.keys();
        let Some(unknown) = present.find(|key| !keys.contains(&key.get_ref().as_ref())) else {
            return Ok(());
        };
        let name = unknown.get_ref().as_ref();
        let help = match super::SETTINGS.contains(&name) {
            true => format!("put `{name}` at the top of the file, above every `[table]`"),
            false => format!("the keys here are {}", list(keys.iter().copied())),
        };
        let error = SceneError::new(self.path, format!("unknown key `{name}`"));
        Err(error.at(self.text, unknown.span()).with_help(help))
    }

    pub(super) fn get(self, key: &'a str) -> Option<Self> {
        Some(Self { key, value: self.value.get_ref().get(key)?, ..self })
    }

    pub(super) fn required(self, key: &'a str) -> Result<Self> {
        self.get(key).ok_or_else(|| self.error(format!("`{}` needs `{key}`", self.key)))
    }

    /// Reads the value of a key, if it is there.
    pub(super) fn optional<T>(
        self,
        key: &'a str,
        read: impl FnOnce(Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    /// The value of the only key of a table, and what that key stands for.
    pub(super) fn one_of<T: Copy>(self, choices: &[(&'a str, T)]) -> Result<(Self, T)> {
        let keys: Vec<_> = choices.iter().map(|&(key, _)| key).collect();
        self.allow(&keys)?;
        let found = choices.iter().find_map(|&(key, meaning)| Some((self.get(key)?, meaning)));
        let is_alone = self.table()?.len() == 1;
        found
            .filter(|_| is_alone)
            .ok_or_else(|| self.expected(format!("a table with one of {}", list(keys))))
    }

    /// The entries of the table at `key`, whose own keys are names.
    pub(super) fn named(self, key: &'a str) -> Result<Vec<Self>> {
        let is_legal = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        let check = |entry: Self| match !entry.key.is_empty() && entry.key.chars().all(is_legal) {
            true => Ok(entry),
            false => Err(entry
                .error(format!("`{}` is not a name", entry.key))
                .with_help("use letters, digits, `_` and `-`")),
        };
        self.optional(key, Self::entries)?.into_iter().flatten().map(check).collect()
    }

    /// The entries of a table whose keys are numbers.
    pub(super) fn numbered(self, highest: u32) -> Result<BTreeMap<u32, Self>> {
        let number = |entry: Self| match entry.key.parse::<u32>() {
            Ok(number) if number <= highest && number.to_string() == entry.key => {
                Ok((number, entry))
            }
            _ => Err(entry.error(format!("`{}` is not a number from 0 to {highest}", entry.key))),
        };
        self.entries()?.map(number).collect()
    }

    /// The items of a list. Anything else is a list of one.
    pub(super) fn items(self) -> impl ExactSizeIterator<Item = Self> {
        let items = match self.value.get_ref() {
            DeValue::Array(items) => items,
            _ => std::slice::from_ref(self.value),
        };
        items.iter().map(move |value| Self { value, ..self })
    }

    pub(super) fn as_str(self) -> Option<&'a str> {
        self.value.get_ref().as_str()
    }

    pub(super) fn string(self) -> Result<&'a str> {
        self.as_str().ok_or_else(|| self.expected("a string"))
    }

    /// A path, which is relative to the scene file.
    pub(super) fn file(self) -> Result<PathBuf> {
        Ok(self.path.with_file_name("").join(self.string()?))
    }

    pub(super) fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T> {
        let found = choices.iter().find(|(name, _)| Some(*name) == self.as_str());
        let names = choices.iter().map(|&(name, _)| name);
        found
            .map(|&(_, meaning)| meaning)
            .ok_or_else(|| self.expected(format!("one of {}", list(names))))
    }

    /// The one of `all` that has this string as its name.
    pub(super) fn named_among<T: Copy>(self, all: &[T], name: fn(T) -> &'static str) -> Result<T> {
        self.choice(&Vec::from_iter(all.iter().map(|&it| (name(it), it))))
    }

    pub(super) fn boolean(self) -> Result<bool> {
        self.value.get_ref().as_bool().ok_or_else(|| self.expected("`true` or `false`"))
    }

    pub(super) fn as_number(self) -> Option<Number> {
        match self.value.get_ref() {
            DeValue::Integer(digits) => {
                i128::from_str_radix(digits.as_str(), digits.radix()).ok().map(Number::Integer)
            }
            DeValue::Float(digits) => digits.as_str().parse().ok().map(Number::Float),
            _ => None,
        }
    }

    pub(super) fn integer<T>(self, range: RangeInclusive<T>) -> Result<T>
    where
        T: TryFrom<i128> + PartialOrd + Display,
    {
        match self.as_number() {
            Some(Number::Integer(value)) => T::try_from(value).ok(),
            _ => None,
        }
        .filter(|value| range.contains(value))
        .ok_or_else(|| {
            self.expected(format!("an integer from {} to {}", range.start(), range.end()))
        })
    }

    /// The bytes of numbers that are nested in any way. The TOML parser limits the depth.
    pub(super) fn pack(self, scalar: Scalar, out: &mut Vec<u8>) -> Result<()> {
        if self.value.get_ref().is_array() {
            return self.items().try_for_each(|item| item.pack(scalar, out));
        }
        let Some(bits) = self.as_number().and_then(|number| scalar.encode(number)) else {
            let name = Scalar::NAMED.iter().filter(|named| named.1 == scalar).map(|named| named.0);
            return Err(self.expected(format!("numbers that fit {}", list(name))));
        };
        out.extend(&bits.to_le_bytes()[..scalar.bytes()]);
        Ok(())
    }
}
