//! What to do about the complaints of Cranelift's reader and verifier, which were written for
//! Cranelift's own developers.

use crate::{Error, ErrorKind};

const DEFINE_FIRST: &str = "define each value before it is used, or pass it as a block parameter";
const HEXADECIMAL: &str = "floats are hexadecimal: 1.5 is `0x1.8p0`, and zero is `0.0`";
const DECLARE: &str = "declare it above the first block, as in `fn0 = %xe_launch_id(i32) -> i32`, \
                       and then write `call fn0(v0)`";
const TYPES: &str = "the types are i8, i16, i32, i64, f32, f64, and vectors such as f32x4";

/// The first entry whose text is in a message applies.
const ADVICE: [(&str, &str); 28] = [
    ("opcode: 'function'", "the function above lacks its `}`"),
    ("_imm'", "no instruction takes an immediate operand; make one with `iconst`"),
    ("opcode: 'stack_", "take the slot's address with `stack_addr`, and use `load` or `store`"),
    ("unknown opcode", "the instructions are the methods of Cranelift's `InstBuilder`"),
    ("not yet defined", DEFINE_FIRST),
    ("undefined operand", DEFINE_FIRST),
    ("non-dominating", DEFINE_FIRST),
    ("type variable required", "write the type after the opcode, as in `load.i32`"),
    ("one of the following type", "write the type after the opcode, as in `iconst.i32 1`"),
    ("not a valid typevar", "the instruction does not take this type; convert the operand"),
    ("has type", "no operand is converted implicitly; see `uextend`, `ireduce` and `bitcast`"),
    ("duplicate entity", "each name is defined once, so give this one a number of its own"),
    ("must be hexadecimal", HEXADECIMAL),
    ("float operand", HEXADECIMAL),
    ("decimal immediate", "the number has to fit its type"),
    ("dynamic type", TYPES),
    ("parameter type", TYPES),
    ("expected SSA value", "operands are values such as `v1`; make a number one with `iconst`"),
    ("external name", "the name of a function starts with `%`"),
    ("undefined function", DECLARE),
    ("function reference", DECLARE),
    ("undefined stack slot", "declare it above the first block, as in `ss0 = explicit_slot 16`"),
    ("mismatched argument count", "pass one value for each parameter of the function or block"),
    ("block header", "declarations come first, and instructions follow a label such as `block0:`"),
    ("after block parameters", "a label ends with a colon: `block0:` or `block1(v1: i32):`"),
    ("invalid block reference", "no block has this label"),
    ("terminator instruction", "each block has one `return`, `jump`, `brif` or `trap`, at its end"),
    ("expected 'function'", "a function starts with a line such as `function %main() {`"),
];

/// One of Cranelift's messages as an error, with advice if there is any.
pub(in crate::ir) fn advised(kind: ErrorKind, message: &str) -> Error {
    let mut message = message.to_owned();
    if let Some(initial) = message.get_mut(..1) {
        initial.make_ascii_lowercase();
    }
    let advice = ADVICE.iter().find(|(cause, _)| message.contains(cause));
    let error = Error::new(kind, message);
    match advice {
        Some(&(_, help)) => error.with_help(help),
        None => error,
    }
}

/// The reader would skip such a character, and blame the end of the file.
pub(super) fn unexpected(character: char) -> Error {
    let help = match character {
        '/' | '#' => "a comment starts with `;`",
        '"' => "a string ends on its own line, and holds no `;`",
        '\0' | char::REPLACEMENT_CHARACTER => "CLIF is text, saved as UTF-8",
        _ => "outside comments, CLIF has only ASCII letters, digits, spaces and punctuation",
    };
    let message = format!("unexpected character {character:?} (U+{:04X})", u32::from(character));
    Error::new(ErrorKind::Syntax, message).with_help(help)
}
