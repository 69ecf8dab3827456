//! Holds `uapi` to the kernel's own headers, which `tools/setup-peers` unpacks.

use std::fs;
use std::process::Command;

use xelift_drm::uapi::{Fact, drm, i915, xe};

/// What a C compiler says against these facts.
fn objections(facts: &[Fact]) -> String {
    let setup = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tools/setup-peers");
    let peers = String::from_utf8(Command::new(setup).output().unwrap().stdout).unwrap();
    let headers = format!("-I{}/../root/usr/include", peers.trim());
    let mut source =
        ["stddef", "drm/i915_drm", "drm/xe_drm"].map(|it| format!("#include <{it}.h>\n")).concat();
    // C leaves padding unnamed. The offsets of its neighbours and the structure's size check it.
    for (expression, value) in facts.iter().filter(|fact| !fact.0.contains("_padding")) {
        let expression = expression.replace("r#", "");
        source += &format!("_Static_assert({expression} == {value}ull, \"{expression}\");\n");
    }
    let file = tempfile::NamedTempFile::with_suffix(".c").unwrap();
    fs::write(&file, source).unwrap();
    let gcc =
        Command::new("gcc").args(["-fsyntax-only", &headers]).arg(file.path()).output().unwrap();
    assert_eq!(gcc.status.success(), gcc.stderr.is_empty());
    String::from_utf8(gcc.stderr).unwrap()
}

#[test]
#[ignore = "needs the kernel's headers"]
fn structures_constants_and_request_numbers_are_the_kernels() {
    let mut facts = [drm::FACTS, xe::FACTS, i915::FACTS].concat();
    let found = objections(&facts);
    assert!(found.is_empty(), "{found}");

    facts.iter_mut().for_each(|fact| fact.1 += 1);
    let checked = facts.iter().filter(|fact| !fact.0.contains("_padding")).count();
    assert_eq!(objections(&facts).matches("static assertion failed").count(), checked);
}
