//! Any bytes are either refused with a word offset, or become valid CLIF that compiles.

use cranelift_codegen::{settings, verify_function};

use crate::spirv::Module;
use crate::{Compiler, Error, ErrorKind, Pipeline, Result, Shader, Target};

/// The `spirv` fuzz target. Start it from the modules in `tests/scenes`.
pub fn spirv(data: &[u8]) {
    let Some(shaders) = translate_or_refuse(data) else { return };
    let pipeline = Pipeline::from_modules([crate::Module { shaders, helpers: Vec::new() }]);
    let checksum = data.iter().fold(0, |sum, &byte| sum ^ byte).count_ones();
    let target = Target::ALL[checksum as usize % Target::ALL.len()];
    if let Err(error) =
        Compiler::new(target).with_options(crate::CompileOptions::VERIFIED).compile(&pipeline)
    {
        assert!(!matches!(error.kind(), ErrorKind::Internal | ErrorKind::Protocol), "{error}");
    }
}

fn translate_or_refuse(data: &[u8]) -> Option<Vec<Shader>> {
    translate(data).inspect_err(|error| check_refusal(error, data)).ok()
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

    /// Damages small modules. Compiling is slow without optimisation, so most are only translated.
    fn survive(rounds: usize, damage: impl Fn(&mut Vec<u8>, &mut fastrand::Rng)) {
        let mut modules = modules();
        modules.retain(|module| module.len() < 7000);
        let mut rng = fastrand::Rng::with_seed(0);
        for round in 0..rounds {
            let mut module = rng.choice(&modules).unwrap().clone();
            damage(&mut module, &mut rng);
            match round % 25 {
                0 => super::spirv(&module),
                _ => _ = super::translate_or_refuse(&module),
            }
        }
    }

    #[test]
    fn flipped_bits_are_survived() {
        survive(10_000, |module, rng| {
            let bit = rng.usize(..module.len() * 8);
            module[bit / 8] ^= 1 << (bit % 8);
        });
    }

    /// Most flips make an ID that does not exist. A nearby word is more often one that does.
    #[test]
    fn misplaced_words_are_survived() {
        survive(3000, |module, rng| {
            let words = module.as_chunks_mut::<4>().0;
            let to = rng.usize(..words.len());
            words[to] = words[rng.usize(to.saturating_sub(40)..=to)];
        });
    }
}
