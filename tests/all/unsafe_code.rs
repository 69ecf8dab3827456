//! Where `unsafe` may be.

use std::fs;

#[test]
fn only_the_system_calls_and_the_layer_are_unsafe() {
    let is_source = |path: &std::path::Path| path.extension().is_some_and(|ending| ending == "rs");
    // The layer is an interface in C from end to end.
    let is_judged = |entry: &walkdir::DirEntry| !entry.path().starts_with("crates/vulkan");
    let walk = |root| walkdir::WalkDir::new(root).into_iter().filter_entry(is_judged);
    let files = ["src", "crates"].into_iter().flat_map(walk).flatten();
    let mut exceptions = Vec::new();
    for path in files.map(walkdir::DirEntry::into_path).filter(|path| is_source(path)) {
        let text = fs::read_to_string(&path).unwrap();
        let mut code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        if code.any(|line| line.contains("unsafe ") || line.contains("unsafe(")) {
            assert_eq!(text.matches("unsafe ").count(), text.matches("// SAFETY: ").count());
            exceptions.push(path);
        }
    }
    assert_eq!(exceptions, [std::path::Path::new("crates/drm/src/sys.rs")]);
}
