//! Compares the results of a run with their expected files, and draws them.

use std::fmt;
use std::iter::repeat_n;
use std::path::PathBuf;
use std::sync::Arc;

use super::SceneError;
use super::data::{Number, Scalar, read_file};
use super::error::Origin;
use crate::device::Format;

/// A buffer or image whose final contents a scene asks for.
#[derive(Clone, Debug)]
pub struct Output {
    /// Made of letters, digits, `_` and `-`, so it is safe as a file name.
    pub name: String,
    /// The file to compare with.
    pub expected: Option<PathBuf>,
    pub(crate) storage: Storage,
    pub(crate) size: usize,
    pub(super) element: Element,
    /// The width and height, if there is an element for each pixel or invocation.
    pub(super) grid: Option<[usize; 2]>,
    pub(super) tolerance: Tolerance,
    pub(super) origin: Arc<Origin>,
}

/// What is compared as one.
#[derive(Clone, Debug)]
pub(super) enum Element {
    /// Runs of one type, each with its length.
    Record(Vec<(Scalar, usize)>),
    Texel(Format),
    /// 32 bits of an unknown type.
    Word,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Storage {
    Buffer(usize),
    Image(usize),
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tolerance {
    pub absolute: f64,
    pub relative: f64,
    /// The share of the elements that may differ.
    pub outliers: f64,
}

impl Tolerance {
    fn accepts(self, found: Number, expected: Number) -> bool {
        match (found, expected) {
            (Number::Float(found), Number::Float(expected)) if expected.is_finite() => {
                (found - expected).abs() <= self.absolute + self.relative * expected.abs()
            }
            (Number::Float(found), Number::Float(expected)) if expected.is_nan() => found.is_nan(),
            _ => found == expected,
        }
    }
}

/// How an output compares with its expected file. It displays as a report.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Comparison {
    /// The number of elements.
    pub elements: usize,
    /// How many elements are outside the tolerance.
    pub differing: usize,
    /// How many elements may be outside the tolerance.
    pub allowed: usize,
    examples: Vec<String>,
}

impl Comparison {
    /// Enough differing elements to show a pattern, in a report that stays short.
    const MAX_EXAMPLES: usize = 5;

    /// Whether the output is good enough.
    pub fn passes(&self) -> bool {
        self.differing <= self.allowed
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} elements differ, {} may", self.differing, self.elements, self.allowed)?;
        if self.passes() {
            return Ok(());
        }
        self.examples.iter().try_for_each(|example| write!(f, "\n  {example}"))
    }
}

impl Output {
    pub(super) fn element_bytes(&self) -> usize {
        match &self.element {
            Element::Record(runs) => {
                runs.iter().map(|(scalar, count)| scalar.bytes() * count).sum()
            }
            Element::Texel(format) => format.bytes() as usize,
            Element::Word => size_of::<u32>(),
        }
    }

    fn components(&self, mut element: &[u8]) -> Vec<Number> {
        match self.element {
            Element::Record(ref runs) => {
                let scalars = runs.iter().flat_map(|&(scalar, count)| repeat_n(scalar, count));
                let take = |scalar: Scalar| {
                    let (bytes, rest) = element.split_at(scalar.bytes());
                    element = rest;
                    scalar.decode(bytes)
                };
                scalars.map(take).collect()
            }
            Element::Word => vec![match Scalar::F32.decode(element) {
                // As floats, small integers are denormal or NaN. They have to be equal.
                Number::Float(it) if it == 0.0 || (it as f32).is_normal() => Number::Float(it),
                _ => Scalar::U32.decode(element),
            }],
            Element::Texel(format) => {
                let mut bytes = [0; 16];
                bytes[..element.len()].copy_from_slice(element);
                let channel = match (format.is_integer(), format.is_signed_integer()) {
                    (_, true) => Scalar::Signed(4),
                    (true, _) => Scalar::U32,
                    _ => Scalar::F32,
                };
                let channels = format.unpack(bytes).into_iter().take(format.channels());
                channels.map(|bits| channel.decode(&bits.to_le_bytes())).collect()
            }
        }
    }

    /// The contents of the expected file, if there is one. They have the output's size.
    pub fn read_expected(&self) -> Result<Option<Vec<u8>>, SceneError> {
        let Some(path) = &self.expected else { return Ok(None) };
        let (name, size) = (&self.name, self.size);
        let problem = match read_file(path, size) {
            Ok(expected) if expected.len() == size => return Ok(Some(expected)),
            Ok(expected) => format!("it has only {} bytes", expected.len()),
            Err(error) => error.to_string(),
        };
        let message = format!(
            "`{}` cannot stand for the {size} bytes of `{name}`: {problem}",
            path.display()
        );
        let help = format!("without `expected`, `xelift run --out DIR` just writes `{name}.bin`");
        Err(self.origin.blame(&["output", name, "expected"], message).with_help(help))
    }

    /// Compares the contents with the expected file, if there is one.
    pub fn compare(&self, found: &[u8]) -> Result<Option<Comparison>, SceneError> {
        if found.len() != self.size {
            let message = format!("`{}` has {} bytes, not {}", self.name, self.size, found.len());
            return Err(self.origin.blame(&["output", &self.name], message));
        }
        Ok(self.read_expected()?.map(|expected| self.compare_with(found, &expected)))
    }

    /// Compares the contents with those of another run, within the output's tolerance.
    ///
    /// # Panics
    ///
    /// Unless both have the output's size.
    pub fn compare_with(&self, found: &[u8], expected: &[u8]) -> Comparison {
        assert_eq!([found.len(), expected.len()], [self.size; 2]);
        let stride = self.element_bytes();
        let elements = self.size / stride;
        let allowed = (self.tolerance.outliers * elements as f64) as usize;
        let mut comparison = Comparison { elements, differing: 0, allowed, examples: Vec::new() };
        for (index, (found, expected)) in
            found.chunks(stride).zip(expected.chunks(stride)).enumerate()
        {
            if found == expected {
                continue;
            }
            let mut pairs =
                self.components(found).into_iter().zip(self.components(expected)).enumerate();
            let Some((component, (found, expected))) =
                pairs.find(|&(_, (found, expected))| !self.tolerance.accepts(found, expected))
            else {
                continue;
            };
            comparison.differing += 1;
            if comparison.examples.len() < Comparison::MAX_EXAMPLES {
                let place = self.grid.map_or(String::new(), |[width, _]| {
                    format!(" (x {}, row {})", index % width, index / width)
                });
                comparison.examples.push(format!(
                    "element {index}{place}, component {component}: {found} instead of {expected}"
                ));
            }
        }
        comparison
    }

    /// A PNG of an image's red, green and blue, clamped to 0 to 1. One channel is drawn grey, and
    /// layers one below another. `None` for a buffer, or for contents of the wrong size.
    pub fn png(&self, contents: &[u8]) -> Option<Vec<u8>> {
        let (Storage::Image(_), Some([width, height])) = (self.storage, self.grid) else {
            return None;
        };
        let pixels: Vec<_> = (contents.chunks_exact(self.element_bytes()))
            .flat_map(|texel| match self.components(texel)[..] {
                [grey] => [grey; 3],
                [red, green] => [red, green, Number::Integer(0)],
                ref channels => [channels[0], channels[1], channels[2]],
            })
            .map(|channel| (channel.to_f64() * 255.0).round() as u8)
            .collect();
        super::encode_png([width as u32, height as u32], &pixels)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Integer(value) => value.fmt(f),
            Self::Float(value) if f64::from(value as f32) == value => {
                write!(f, "{:?}", value as f32)
            }
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scene::Scene;

    fn output(text: &str) -> Output {
        let text = format!("launch = [2, 1]\nraygen.shader = 'a.spv'\n{text}");
        Scene::parse(&text, "scene.toml").unwrap().outputs.remove(0)
    }

    #[test]
    fn floats_pass_within_the_tolerance_and_integers_only_if_equal() {
        let output = output(
            "buffer.b.size = 8\n\
             output.b = { element = ['f32', 'u32'], tolerance = { abs = 1, rel = 0.25 } }",
        );
        let passes = |found: (f32, u32), expected: (f32, u32)| {
            let [found, expected] =
                [found, expected].map(|e| [e.0.to_le_bytes(), e.1.to_le_bytes()]);
            output.compare_with(found.as_flattened(), expected.as_flattened()).passes()
        };
        assert!(passes((-11.0, 7), (-8.0, 7)) && !passes((-11.1, 7), (-8.0, 7)));
        assert!(!passes((0.0, 7), (0.0, 8)));
        assert!(passes((-f32::NAN, 0), (f32::NAN, 0)));
        assert!(!passes((f32::NAN, 0), (1.0, 0)) && !passes((1.0, 0), (f32::NAN, 0)));
        assert!(passes((f32::INFINITY, 0), (f32::INFINITY, 0)));
        assert!(!passes((f32::MAX, 0), (f32::INFINITY, 0)));
    }

    #[test]
    fn words_of_an_unknown_type_pass_as_floats_unless_they_are_small_integers() {
        let output =
            output("buffer.b.size = 4\noutput.b = { element = 'any32', tolerance.abs = 0.5 }");
        let passes =
            |a: u32, b: u32| output.compare_with(&a.to_le_bytes(), &b.to_le_bytes()).passes();
        assert!(passes(0.25_f32.to_bits(), 0) && !passes(0.75_f32.to_bits(), 0));
        assert!(!passes(1, 0) && !passes(8_000_000, 8_000_001) && !passes(!0, !1));
    }

    #[test]
    fn outliers_count_pixels() {
        let output = output(
            "image.i.format = 'rgba8'\noutput.i.tolerance = { abs = 0.005, outliers = 0.6 }",
        );
        assert!(output.compare_with(&[9, 9, 9, 9, 1, 0, 0, 0], &[0; 8]).passes());
        let report = output.compare_with(&[255, 9, 9, 9, 0, 0, 255, 0], &[0; 8]).to_string();
        assert_eq!(
            report,
            "2 of 2 elements differ, 1 may\n  \
             element 0 (x 0, row 0), component 0: 1.0 instead of 0.0\n  \
             element 1 (x 1, row 0), component 2: 1.0 instead of 0.0"
        );
    }

    #[test]
    fn pictures_are_clamped() {
        let output = output("image.i.format = 'rgba32f'\n[output.i]");
        let texels = [-1.0, 0.5, 2.0, 0.0, f32::NAN, 1.0, 0.2, 1.0].map(f32::to_le_bytes);
        let file = std::io::Cursor::new(output.png(texels.as_flattened()).unwrap());
        let mut pixels = [0; 6];
        png::Decoder::new(file).read_info().unwrap().next_frame(&mut pixels).unwrap();
        assert_eq!(pixels, [0, 128, 255, 0, 255, 51]);
    }
}
