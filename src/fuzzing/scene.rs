//! No text makes the scene reader panic, and every scene that it accepts can be uploaded.

use crate::Target;
use crate::scene::{Leaves, Scene};
use crate::sim::{Options, Simulator};

/// The `scene` fuzz target.
pub fn scene(data: &[u8]) {
    // The default limit is more memory than a fuzzer may take.
    let text = format!("max_memory_mib = 256\n{}", String::from_utf8_lossy(data));
    // The result must depend on the input alone, and not on the machine's files.
    if text.contains("file") || text.contains('\\') {
        return;
    }
    match Scene::parse(&text, "scene.toml") {
        Err(error) => assert!(error.span().is_none_or(|span| text.get(span).is_some()), "{error}"),
        Ok(scene) => {
            let mut gpu = Simulator::new(Target::Xe2, Options::default());
            let resources = scene.upload(&mut gpu, Leaves::Paired).unwrap();
            for output in &scene.outputs {
                output.png(&resources.read(&gpu, output).unwrap());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn scenes_with_changed_words_are_read_or_refused() {
        let edges =
            ["0", "-1", "nan", "inf", "-inf", "3e38", "1e-44", "4294967296", "[]", "{}", "''", "é"];
        let mut rng = fastrand::Rng::with_seed(0);
        for name in ["addresses", "builtins", "callables", "spheres", "textures"] {
            let text = std::fs::read_to_string(format!("tests/scenes/{name}/scene.toml")).unwrap();
            for _ in 0..100 {
                let mut words: Vec<_> = text.split(' ').map(str::to_owned).collect();
                let edge = rng.choice(edges).unwrap();
                let other = rng.choice(&words).unwrap().clone();
                let word = rng.choice(&mut words).unwrap();
                let value = word.trim_matches(['[', ']', ',']).to_owned();
                *word = word.replacen(&value, rng.choice([edge, &other]).unwrap(), 1);
                super::scene(words.join(" ").as_bytes());
            }
        }
    }
}
