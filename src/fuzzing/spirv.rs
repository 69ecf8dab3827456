//! Any bytes are either refused with a word offset, or become valid CLIF.

use cranelift_codegen::{settings, verify_function};

use crate::spirv::Module;
use crate::{Error, ErrorKind, Result, Shader};

/// The `spirv` fuzz target. Start it from the modules in `tests/scenes`.
pub fn spirv(data: &[u8]) {
    if let Err(error) = translate(data) {
        check_refusal(&error, data);
    }
}

fn translate(data: &[u8]) -> Result<Vec<Shader>> {
    let module = Module::parse(data)?;
    let flags = settings::Flags::new(settings::builder());
    let checked = |entry| {
        let shader = module.translate(entry, &[])?;
        if let Err(errors) = verify_function(&shader.function, &flags) {
            panic!("{errors}\n{}", shader.function);
        }
        Ok(shader)
    };
    module.entry_points().iter().map(checked).collect()
}

fn check_refusal(error: &Error, data: &[u8]) {
    assert_ne!(error.kind(), ErrorKind::Internal, "{error}");
    let offset = error.location().unwrap_or_else(|| panic!("no offset: {error}"));
    assert!(offset.bits() as usize <= data.len() / 4, "{error}");
}

#[cfg(test)]
mod tests {
    use std::fs;

    fn modules() -> Vec<Vec<u8>> {
        let entries = |path| fs::read_dir(path).into_iter().flatten().map(|e| e.unwrap().path());
        let mut paths: Vec<_> = entries("tests/scenes".into()).flat_map(entries).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "spv"));
        paths.sort();
        assert!(paths.len() >= 50);
        paths.iter().map(|path| fs::read(path).unwrap()).collect()
    }

    #[test]
    fn real_modules_become_valid_clif_in_either_byte_order() {
        for module in modules() {
            let swapped: Vec<u8> = module.chunks(4).flat_map(|w| w.iter().rev().copied()).collect();
            assert_eq!(super::translate(&module).unwrap(), super::translate(&swapped).unwrap());
        }
    }

    #[test]
    fn flipped_bits_are_survived() {
        let mut modules = modules();
        modules.retain(|module| module.len() < 7000);
        let mut rng = fastrand::Rng::with_seed(0);
        for _ in 0..10_000 {
            let mut module = rng.choice(&modules).unwrap().clone();
            let bit = rng.usize(..module.len() * 8);
            module[bit / 8] ^= 1 << (bit % 8);
            super::spirv(&module);
        }
    }

    /// Most flips make an ID that does not exist. A nearby word is more often one that does.
    #[test]
    fn misplaced_words_are_survived() {
        let modules = modules();
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut module = rng.choice(&modules).unwrap().clone();
            let words = module.as_chunks_mut::<4>().0;
            let to = rng.usize(..words.len());
            words[to] = words[rng.usize(to.saturating_sub(40)..=to)];
            super::spirv(&module);
        }
    }
}
