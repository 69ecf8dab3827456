//! Compiles each folder of ISLE rules against the CLIF terms that Cranelift generates.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use cranelift_isle::codegen::CodegenOptions;

/// Rules that turn CLIF into CLIF both match and build instructions.
const REWRITE: (&str, &str) = ("clif_opt.isle", "isle/prelude_rewrite.isle");
/// Instruction selection only matches them.
const SELECT: (&str, &str) = ("clif_lower.isle", "isle/prelude_select.isle");

const UNITS: [(&str, (&str, &str)); 4] =
    [("simplify", REWRITE), ("legalize", REWRITE), ("expand", REWRITE), ("select", SELECT)];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=isle");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    cranelift_codegen_meta::generate_isle(&out)?;

    let options =
        CodegenOptions { exclude_global_allow_pragmas: true, ..CodegenOptions::default() };
    for (unit, (clif, prelude)) in UNITS {
        let mut files = vec![
            out.join("numerics.isle"),
            out.join(clif),
            "isle/prelude.isle".into(),
            prelude.into(),
        ];
        files.extend(rule_files(&Path::new("isle").join(unit))?);
        let code = cranelift_isle::compile::from_files(files, &options).map_err(|errors| {
            eprintln!("{errors}");
            format!("the rules in isle/{unit} do not compile")
        })?;
        fs::write(out.join(format!("{unit}.rs")), code)?;
    }
    Ok(())
}

/// Sorted, so that the generated code does not depend on the file system.
fn rule_files(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|ending| ending == "isle"));
    files.sort();
    Ok(files)
}
