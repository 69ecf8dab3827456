//! Which launches to capture.

use std::ops::RangeInclusive;
use std::str::FromStr;

/// Numbers of launches, written like `2,5-7,40-`.
#[derive(Clone, Debug)]
pub struct Selection(Vec<RangeInclusive<u64>>);

impl Selection {
    pub fn all() -> Self {
        Self(vec![1..=u64::MAX])
    }

    pub fn contains(&self, launch: u64) -> bool {
        self.0.iter().any(|it| it.contains(&launch))
    }
}

impl FromStr for Selection {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let first = first.parse().ok().filter(|&it| it > 0)?;
            let last = if last.is_empty() { u64::MAX } else { last.parse().ok()? };
            (first <= last).then_some(first..=last)
        };
        let ranges = text.split(',').map(str::trim).map(|part| {
            range(part).ok_or_else(|| {
                format!(
                    "`{part}` is no launch or range of them; they count from 1, as in 2,5-7,40-"
                )
            })
        });
        ranges.collect::<Result<_, _>>().map(Self)
    }
}
