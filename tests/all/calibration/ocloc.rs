//! Runs Intel's compiler. It needs only [`Target`], so the census of forms includes it too.

use std::fs;
use std::process::Command;

use super::Target;

/// How many work items each kernel runs.
pub(crate) const ITEMS: usize = 64;

/// The size of the groups of `workgroups.cl`. At every width, four or twenty lanes of the last
/// thread are filled.
pub(crate) const WORKGROUP: [u32; 3] = [12, 7, 1];

/// The widths that a compute thread can have.
pub(crate) fn widths(target: Target) -> impl Iterator<Item = u32> {
    [8, 16, 32].into_iter().filter(move |&width| width >= target.lanes())
}

/// Compiles `kernels.cl` to an ELF file.
pub(crate) fn compile(target: Target) -> Vec<u8> {
    let defines = format!("-DLANES={} -DITEMS={ITEMS}", target.lanes());
    run_ocloc(target, include_str!("kernels.cl"), &defines)
}

/// Compiles `workgroups.cl` to an ELF file.
pub(crate) fn compile_workgroups(target: Target, width: u32) -> Vec<u8> {
    let defines = format!("-DWIDTH={width} -DX={} -DY={}", WORKGROUP[0], WORKGROUP[1]);
    run_ocloc(target, include_str!("workgroups.cl"), &defines)
}

fn run_ocloc(target: Target, text: &str, defines: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let (source, binary) = (folder.path().join("kernels.cl"), folder.path().join("kernels.bin"));
    fs::write(&source, text).unwrap();
    // By default IGC spills on DG2 through an older unit, which ray-tracing shaders do not use.
    let options = format!(
        "-cl-std=CL3.0 -cl-fp32-correctly-rounded-divide-sqrt {defines} \
         -igc_opts 'VISAOptions=-lscNonStackSpill'"
    );
    let run = Command::new("ocloc")
        .args(["compile", "-device", target.description().chip, "-options", &options])
        .args(["-file".as_ref(), source.as_os_str(), "-o".as_ref(), binary.as_os_str()])
        .current_dir(folder.path())
        .output()
        .expect("ocloc should be on PATH");
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stdout));
    fs::read(binary).unwrap()
}
