//! Damaged stored pipelines and libraries are refused, or else can be used without a panic.

use crate::store::{CHECKED_FROM, seal};
use crate::{CompiledPipeline, ErrorKind, Launch, Library, Linker, Placement, Topology};

/// A pipeline of each convention, and a library.
const SAMPLES: [&[u8]; 4] = [
    include_bytes!("../../tests/stored/1/calls/whole.xelift"),
    include_bytes!("../../tests/stored/1/hits/separate.xelift"),
    include_bytes!("../../tests/stored/1/compute/whole.xelift"),
    include_bytes!("../../tests/stored/1/hits/library0.xelift"),
];
/// The tables come before the code, and end within so many bytes of each sample.
const TABLE_BYTES: usize = 1500;

/// Opens `data`, and a sample with the changes that `data` lists. Both get a right checksum.
pub fn stored(data: &[u8]) {
    open(data.to_vec());
    open(damage(data));
}

/// The first byte chooses a sample, and each further four say where and how to change it.
fn damage(data: &[u8]) -> Vec<u8> {
    let Some((&sample, edits)) = data.split_first() else { return Vec::new() };
    let mut bytes = SAMPLES[usize::from(sample) % SAMPLES.len()].to_vec();
    for &[low, high, how, value] in edits.as_chunks().0 {
        let at = usize::from(u16::from_le_bytes([low, high]));
        let from_start = CHECKED_FROM + at % TABLE_BYTES.min(bytes.len() - CHECKED_FROM);
        match how % 5 {
            0 => bytes[from_start] = value,
            1 => bytes[from_start] ^= 1 << (value % 8),
            // Numbers have seven bits in each byte, so these make one far larger.
            2 => _ = bytes.splice(from_start..=from_start, [0xff, 0xff, 0xff, 0xff, value % 16]),
            3 => bytes.insert(from_start, value | 0x80),
            // A library's own tables are last.
            _ => *bytes.iter_mut().nth_back(at % 16).expect("a sample is longer") = value,
        }
    }
    bytes
}

/// Says whether the bytes were accepted.
fn open(mut bytes: Vec<u8>) -> bool {
    if bytes.len() >= CHECKED_FROM {
        seal(&mut bytes);
    }
    let pipeline = match (CompiledPipeline::from_bytes(&bytes), Library::from_bytes(&bytes)) {
        (Ok((pipeline, key)), _) => {
            assert_eq!(
                CompiledPipeline::from_bytes(&pipeline.to_bytes(key)),
                Ok((pipeline.clone(), key))
            );
            Ok(pipeline)
        }
        (_, Ok((library, _))) => {
            let mut linker = Linker::new(library.target());
            let first = linker.add(library.clone()).expect("a library fits an empty linker");
            linker.add(library.clone()).expect("a library suits itself");
            linker.replace(first, library).expect("a library suits itself");
            linker.link()
        }
        (Err(error), _) => {
            assert_ne!(error.kind(), ErrorKind::Internal, "{error}");
            return false;
        }
    };
    pipeline.iter().for_each(exercise);
    true
}

/// Calls all that a runtime would.
fn exercise(pipeline: &CompiledPipeline) {
    pipeline.counts();
    for kernel in pipeline.kernels() {
        assert_eq!(pipeline.kernel_code(kernel).len(), kernel.range.len());
    }
    let descriptors =
        pipeline.bindings().iter().map(|it| ((it.set, it.binding), Vec::new())).collect();
    let runtime_values = vec![0; pipeline.runtime_value_bytes() as usize];
    let launch = Launch { size: [1; 3], descriptors, runtime_values, ..Launch::default() };
    let (topology, placement) =
        (Topology::new(2), Placement { code_offset: 64, globals: 0, stacks: 0 });
    if let Ok(memory) = pipeline.memory(topology, &launch) {
        assert!(memory.globals.size < 1 << 24, "{memory:?}");
    }
    for group in pipeline.groups() {
        pipeline.identifier(group, placement.code_offset);
        _ = pipeline.dispatch(group, topology, &launch, placement);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_under_a_right_checksum_is_refused_or_harmless() {
        let inputs = (1..=3).flat_map(|edits| super::super::seeded_inputs(2000, 1 + 4 * edits));
        let accepted = inputs.filter(|input| open(damage(input))).count();
        assert!((500..5500).contains(&accepted), "{accepted}");
        assert!(SAMPLES.iter().all(|sample| open(sample.to_vec())));
    }
}
