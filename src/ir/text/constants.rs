//! Constants that Cranelift's reader refuses: text in quotes, and more than 16 bytes, which it prints.

use std::collections::BTreeMap;

use cranelift_codegen::ir::{Constant, ConstantData, Function};

/// The most that Cranelift's reader takes.
const SHORT_BYTES: usize = 16;

/// The long constants of one function.
#[derive(Debug, Default)]
pub(super) struct LongConstants(BTreeMap<Constant, ConstantData>);

impl LongConstants {
    /// If a line declares a long constant, keeps it, and returns a line for the reader in its place.
    pub(super) fn take(&mut self, line: &str) -> Option<String> {
        let (number, value) = line.strip_prefix("const")?.split_once('=')?;
        let constant = Constant::with_number(number.trim().parse().ok()?)?;
        if let Some(text) = value.trim().strip_prefix('"').and_then(|it| it.strip_suffix('"')) {
            self.0.insert(constant, text.bytes().chain([0]).collect());
            return Some(format!("{constant} = 0x00"));
        }
        let digits = value.trim().strip_prefix("0x")?.as_bytes();
        let (pairs, []) = digits.as_chunks::<2>() else { return None };
        let digit = |digit: u8| char::from(digit).to_digit(16);
        let byte = |&[high, low]: &[u8; 2]| Some((digit(high)? << 4 | digit(low)?) as u8);
        let bytes: Vec<u8> = pairs.iter().rev().map(byte).collect::<Option<_>>()?;
        (bytes.len() > SHORT_BYTES).then(|| {
            self.0.insert(constant, bytes.into());
            format!("{constant} = 0x00")
        })
    }

    /// Puts the constants into the function that the reader has made.
    pub(super) fn restore(mut self, function: &mut Function) {
        if self.0.is_empty() {
            return;
        }
        let read = function.dfg.constants.clone();
        function.dfg.constants.clear();
        for (&constant, data) in read.iter() {
            let data = self.0.remove(&constant).unwrap_or_else(|| data.clone());
            function.dfg.constants.set(constant, data);
        }
    }
}
