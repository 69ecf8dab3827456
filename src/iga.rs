//! Runs Intel's assembler, for tests.

use std::fs;
use std::process::Command;

use crate::{CompiledPipeline, Target};

/// The bytes that `iga64 -a` makes of `text`. Panics if it is not on `PATH`, or refuses the text.
pub(crate) fn assemble(target: Target, text: &str, flags: &[&str]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("kernel.asm"), folder.path().join("kernel.bin"));
    fs::write(&input, text).unwrap();
    let platform = format!("-p={}", target.description().iga_platform);
    let run = (Command::new("iga64").args(["-a", "-Wnone", &platform]).args(flags))
        .args([input.as_os_str(), "-o".as_ref(), output.as_os_str()])
        .output()
        .expect("iga64 should be on PATH; tools/setup-peers provides it");
    let complaints = String::from_utf8_lossy(&run.stderr);
    assert!(run.status.success(), "iga64 refused the {target} listing:\n{complaints}");
    fs::read(output).unwrap()
}

/// Panics, showing the first instruction that differs, unless `iga64` turns `listing` into `code`.
pub(crate) fn assert_assembles_to(target: Target, listing: &str, code: &[u8]) {
    let expected = assemble(target, listing, &[]);
    let mut offset = 0;
    for line in listing.lines().filter(|line| !line.ends_with(':')) {
        let bytes = offset..offset + if line.contains("Compacted") { 8 } else { 16 };
        let (ours, theirs) = (code.get(bytes.clone()), expected.get(bytes.clone()));
        assert!(ours == theirs, "{target}: {line}\nxelift {ours:02x?}\niga64  {theirs:02x?}");
        offset = bytes.end;
    }
    assert_eq!(code, expected);
}

/// Panics unless `iga64` turns the assembly of each kernel into its code.
pub(crate) fn assert_agrees(compiled: &CompiledPipeline) {
    for kernel in compiled.kernels() {
        let assembly = compiled.assembly(kernel).unwrap();
        assert_assembles_to(compiled.target(), &assembly, compiled.kernel_code(kernel));
    }
}
