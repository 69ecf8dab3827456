//! Reads what shaders have printed. `docs/abi.md` has the layout of the records.

use std::fmt;

use sprintf::sprintf;

use crate::abi::layout::print_buffer::RECORDS;
use crate::ir::{half, sign_extend};

/// A wider field is taken for a mistake, and so is a longer fraction.
const MOST_DIGITS: usize = 3;

/// One line that an invocation has printed. It prints as `[X, Y, Z] TEXT`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Print {
    /// The launch ID, or in a compute shader the global invocation ID.
    pub id: [u32; 3],
    /// The text, without a line ending.
    pub text: String,
}

impl fmt::Display for Print {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.id, self.text)
    }
}

/// All that a launch has printed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Prints {
    /// Row by row of invocations, and in each invocation's own order.
    pub lines: Vec<Print>,
    /// The size of the records that the buffer had no room for.
    pub lost_bytes: u64,
}

impl Prints {
    /// Reads a print buffer after a launch that had these [globals](crate::Dispatch::globals). The
    /// bytes can stop after the last record.
    pub fn read(buffer: &[u8], globals: &[u8]) -> Self {
        let Some((&written, _)) = buffer.split_first_chunk() else { return Self::default() };
        let (written, records) = (u64::from_le_bytes(written), buffer.get(RECORDS as usize..));
        let records = records.unwrap_or_default();
        let (mut rest, mut lines) =
            (&records[..written.min(records.len() as u64) as usize], vec![]);
        while let Some((&description, after)) = rest.split_first_chunk() {
            // A fault leaves zeros where a thread had yet to store.
            let description = u32::from_le_bytes(description) as usize;
            rest = after;
            if let Some(description) = globals.get(description..).filter(|_| description > 0) {
                lines.extend(read_record(&mut rest, description));
            }
        }
        lines.sort_by_key(|&Print { id: [x, y, z], .. }| [z, y, x]);
        Self { lines, lost_bytes: written.saturating_sub(records.len() as u64) }
    }
}

/// The bits of a scalar, and its size in bytes.
type Scalar = (u64, u8);

/// Reads what follows a record's first dword, unless the record is not whole.
fn read_record(bytes: &mut &[u8], description: &[u8]) -> Option<Print> {
    let mut dword = || {
        let (&first, rest) = bytes.split_first_chunk()?;
        *bytes = rest;
        Some(u32::from_le_bytes(first))
    };
    let mut parts = description.split(|&byte| byte == 0);
    let (sizes, format) = (parts.next()?, String::from_utf8_lossy(parts.next()?));
    let id = [dword()?, dword()?, dword()?];
    let scalar = |&size: &u8| {
        let (low, high) = (dword()?, if size == 8 { dword()? } else { 0 });
        Some((u64::from(high) << 32 | u64::from(low), size))
    };
    let values: Vec<Scalar> = sizes.iter().map(scalar).collect::<Option<_>>()?;
    (dword()? != 0).then(|| Print { id, text: format_values(&format, &values) })
}

/// A specifier that makes no sense, or has no value left, stays as it is.
fn format_values(format: &str, mut values: &[Scalar]) -> String {
    let (mut text, mut rest) = (String::new(), format.trim_end_matches(['\n', '\r']));
    while let Some((before, after)) = rest.split_once('%') {
        text += before;
        let (shown, after) = match after.strip_prefix('%') {
            Some(after) => (None, after),
            None => convert(after, &mut values).map_or((None, after), |it| (Some(it.0), it.1)),
        };
        text += shown.as_deref().unwrap_or("%");
        rest = after;
    }
    text + rest
}

/// Shows the values of a specifier such as `8.2v3f`, and gives the format after it.
fn convert<'a>(format: &'a str, values: &mut &[Scalar]) -> Option<(String, &'a str)> {
    let rest = format.trim_start_matches(|it: char| it.is_ascii_digit() || "+-#. ".contains(it));
    let options = &format[..format.len() - rest.len()];
    let (count, rest) = match rest.strip_prefix('v') {
        Some(rest) => (rest.get(..1)?.parse().ok()?, &rest[1..]),
        None => (1, rest),
    };
    // Each value has its own size, so `l` says nothing new. Vulkan's own spelling has it last in `%ul`.
    let mut letters = rest.trim_start_matches('l').chars();
    let letter = letters.next().filter(|&it| "diuoxXpfFeEgGaA".contains(it))?;
    let is_wide = values.first().is_some_and(|&(_, size)| size == 8);
    let rest = letters.as_str();
    let rest = rest.strip_prefix('l').filter(|_| letter == 'u' && is_wide).unwrap_or(rest);
    if options.split(|it: char| !it.is_ascii_digit()).any(|it| it.len() > MOST_DIGITS) {
        return None;
    }
    let shown = values.split_off(..count)?.iter().map(|&value| show(options, letter, value));
    Some((shown.collect::<Option<Vec<_>>>()?.join(", "), rest))
}

fn show(options: &str, letter: char, (bits, size): Scalar) -> Option<String> {
    let with = |letter: char| format!("%{options}{letter}");
    let float = match size {
        2 => half::decode(bits as u16),
        8 => f64::from_bits(bits),
        _ => f32::from_bits(bits as u32).into(),
    };
    let ty = cranelift_codegen::ir::Type::int_with_byte_size(size.into())?;
    match letter {
        'd' | 'i' => sprintf!(&with('d'), sign_extend(ty, bits)),
        'u' | 'o' | 'x' | 'X' => sprintf!(&with(letter), bits),
        'p' => sprintf!("%#x", bits),
        'a' | 'A' => sprintf!(&with('e'), float),
        _ => sprintf!(&with(letter), float),
    }
    .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_shown_as_c_and_vulkan_say() {
        let float = |value: f32| (u64::from(value.to_bits()), 4);
        let minus_two = (0xFFFF_FFFE, 4);
        for (format, values, expected) in [
            ("%d %u %x\n", &[minus_two; 3][..], "-2 4294967294 fffffffe"),
            ("%i, %d", &[(0xFF, 1), (0x8000, 2)], "-1, -32768"),
            ("%ul %lu %lx", &[(1 << 40, 8); 3], "1099511627776 1099511627776 10000000000"),
            ("%ulps", &[(3, 4)], "3lps"),
            ("(%1.2v3f)", &[float(1.0), float(-0.5), float(2.25)], "(1.00, -0.50, 2.25)"),
            (
                "%f %e %g",
                &[(0x3C00, 2), float(1500.0), (0.25_f64.to_bits(), 8)],
                "1.000000 1.500000e+03 0.25",
            ),
            ("%f %f", &[float(f32::NAN), float(f32::NEG_INFINITY)], "nan -inf"),
            ("%05d|%-3u|100%%", &[(42, 4); 2], "00042|42 |100%"),
            ("%s %d %v4f %99999d %vé", &[(7, 4), (8, 4)], "%s 7 %v4f %99999d %vé"),
        ] {
            assert_eq!(format_values(format, values), expected);
        }
    }

    #[test]
    fn records_that_a_fault_has_left_unfinished_are_passed_over() {
        let globals = [&[0; 16][..], b"\x04\0n=%d\0"].concat();
        let [whole, unstarted, unfinished] =
            [[16, 1, 0, 0, 5, 16], [0; 6], [16, 2, 0, 0, 16, 0_u32]];
        let dwords = [&[96 + 24, 0, 96, 0][..], &unstarted, &whole, &unfinished, &whole].concat();
        let buffer = Vec::from_iter(dwords.iter().flat_map(|it| it.to_le_bytes()));
        let prints = Prints::read(&buffer, &globals);
        assert_eq!(Vec::from_iter(prints.lines.iter().map(Print::to_string)), ["[1, 0, 0] n=5"; 2]);
        assert_eq!(prints.lost_bytes, 24);
    }
}
