//! Runs Intel's compiler. It needs only [`Target`], so the census of forms includes it too.

use std::fs;
use std::process::Command;

use super::Target;

/// How many work items each kernel runs.
pub(crate) const ITEMS: usize = 64;

pub(crate) fn device(target: Target) -> &'static str {
    if target == Target::XeHpg { "dg2" } else { "bmg" }
}

/// Compiles `kernels.cl` to an ELF file.
pub(crate) fn compile(target: Target) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let (source, binary) = (folder.path().join("kernels.cl"), folder.path().join("kernels.bin"));
    fs::write(&source, include_str!("kernels.cl")).unwrap();
    // By default IGC spills on DG2 through an older unit, which ray-tracing shaders do not use.
    let options = format!(
        "-cl-std=CL3.0 -cl-fp32-correctly-rounded-divide-sqrt -DLANES={} -DITEMS={ITEMS} \
         -igc_opts 'VISAOptions=-lscNonStackSpill'",
        target.lanes()
    );
    let run = Command::new("ocloc")
        .args(["compile", "-device", device(target), "-options", &options])
        .args(["-file".as_ref(), source.as_os_str(), "-o".as_ref(), binary.as_os_str()])
        .current_dir(folder.path())
        .output()
        .expect("ocloc should be on PATH");
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stdout));
    fs::read(binary).unwrap()
}
