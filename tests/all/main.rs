//! Every integration test, in one binary so that it is linked once.

mod builder;
#[cfg(feature = "sim")]
mod calibration;
#[cfg(all(feature = "sim", feature = "wgsl"))]
mod cases;
#[cfg(feature = "cli")]
mod command_line;
#[cfg(feature = "cli")]
mod debugging;
#[cfg(feature = "cli")]
mod devices;
#[cfg(feature = "sim")]
mod examples;
#[cfg(feature = "spirv")]
mod hardware;
#[cfg(all(feature = "sim", feature = "spirv"))]
mod images;
#[cfg(feature = "sim")]
mod libraries;
mod limits;
#[cfg(feature = "sim")]
mod pipelines;
#[cfg(feature = "cli")]
mod printed_ir;
#[cfg(feature = "sim")]
mod register_files;
#[cfg(feature = "cli")]
mod run;
#[cfg(feature = "sim")]
mod runtime;
#[cfg(feature = "sim")]
mod scenes;
#[cfg(all(feature = "sim", feature = "spirv"))]
mod spirv;
mod stages;
#[cfg(all(feature = "sim", feature = "spirv", feature = "store"))]
mod stored;
#[cfg(feature = "sim")]
mod traversal;
#[cfg(feature = "cli")]
mod unsafe_code;
