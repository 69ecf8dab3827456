//! Refuses text that would cost Cranelift's reader too much time or memory, before it gets there.

use rustc_hash::FxHashMap;

use crate::{Error, ErrorKind, Result};

/// Names, numbers and comments.
const MAX_WORDS: u64 = 2_000_000;
const MAX_FUNCTIONS: u32 = 1 << 16;
/// The reader follows an alias to its end at every use.
const MAX_ALIAS_CHAIN: usize = 256;
/// The reader allocates up to the highest number of each kind of entity in each function. Those of
/// declarations may add up to this; those of values and blocks to this, plus one for each word.
const SPARE_NUMBERS: u64 = 1 << 20;

const NUMBERED: [&str; 6] = ["ss", "gv", "fn", "sig", "block", "v"];
/// How many of [`NUMBERED`] are declarations.
const DECLARATIONS: usize = 4;

#[derive(Default)]
pub(super) struct Budget {
    words: u64,
    functions: u32,
    /// In this function, for each of [`NUMBERED`].
    highest: [u64; NUMBERED.len()],
    /// The sums of the highest numbers so far: of declarations, and of the rest.
    sums: [u64; 2],
    /// The last word, if it was a value.
    value: Option<u64>,
    /// The value before the arrow, if that was the last token.
    alias: Option<u64>,
    originals: FxHashMap<u64, u64>,
}

impl Budget {
    pub(super) fn begin_function(&mut self) -> Result<()> {
        self.functions += 1;
        self.highest = Default::default();
        if self.functions > MAX_FUNCTIONS {
            return Err(too_large(format!("the text has more than {MAX_FUNCTIONS} functions")));
        }
        Ok(())
    }

    pub(super) fn end_function(&mut self) -> Result<()> {
        let originals = std::mem::take(&mut self.originals);
        let is_too_long = |alias: &u64| {
            let mut chain = std::iter::successors(Some(alias), |value| originals.get(*value));
            chain.nth(MAX_ALIAS_CHAIN + 1).is_some()
        };
        match originals.keys().find(|&alias| is_too_long(alias)) {
            Some(alias) => Err(limit(format!(
                "`v{alias}` leads through more than {MAX_ALIAS_CHAIN} aliases, or in a circle"
            ))
            .with_help("make each alias name the value itself")),
            None => Ok(()),
        }
    }

    pub(super) fn arrow(&mut self) {
        self.alias = self.value;
    }

    pub(super) fn count_word(&mut self) -> Result<()> {
        self.words += 1;
        if self.words > MAX_WORDS {
            return Err(too_large(format!("the text has more than {MAX_WORDS} words")));
        }
        Ok(())
    }

    pub(super) fn word(&mut self, word: &str) -> Result<()> {
        self.count_word()?;
        let alias = self.alias.take();
        self.value = None;
        let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
        if matches!(stem, "dt" | "dss" | "dyn_scale_target_const") {
            return Err(Error::new(ErrorKind::Unsupported, "a dynamic vector is not supported"));
        }
        if stem.len() == word.len() {
            return Ok(());
        }
        // The reader needs no space after a hexadecimal number, as in `@1fv7`.
        let Some(kind) = NUMBERED.iter().position(|prefix| stem.ends_with(prefix)) else {
            return Ok(());
        };
        let number = word[stem.len()..].parse().unwrap_or(u64::MAX);
        if NUMBERED[kind] == "v" {
            self.value = Some(number);
            self.originals.extend(alias.map(|alias| (alias, number)));
        }

        let (sum, most) = match kind {
            ..DECLARATIONS => (&mut self.sums[0], SPARE_NUMBERS),
            _ => (&mut self.sums[1], SPARE_NUMBERS + self.words),
        };
        *sum = sum.saturating_add(number.saturating_sub(self.highest[kind]));
        self.highest[kind] = self.highest[kind].max(number);
        if *sum > most {
            return Err(limit(format!("the number in `{word}` is too high"))
                .with_help("number values, blocks and declarations from 0"));
        }
        Ok(())
    }
}

fn limit(message: String) -> Error {
    Error::new(ErrorKind::Limit, message)
}

fn too_large(message: String) -> Error {
    limit(message).with_help("split it into several, or build the functions with `XeBuilder`")
}
