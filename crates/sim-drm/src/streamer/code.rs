//! Hands the instruction heap to the simulator.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::{Machine, Result};

/// Instruction prefetch reads this far past the end of a kernel.
const PREFETCH_BYTES: u64 = 3584;
const KERNEL_ALIGNMENT: u64 = 64;

/// The kernels that the simulator has, by offset. Decoding them again for each batch would be slow.
#[derive(Debug, Default)]
pub(super) struct Cache(Option<Vec<(u32, Vec<u8>)>>);

impl Cache {
    /// Loads all that the driver wrote in `heap`. A kernel starts with each write, at each of
    /// `names`, and at `entry`.
    pub(super) fn load(
        &mut self,
        machine: &mut Machine,
        heap: Range<u64>,
        entry: u32,
        names: &BTreeMap<u32, String>,
    ) -> Result<()> {
        let mut starts = Vec::from_iter(names.keys().chain([&entry]).map(|&it| u64::from(it)));
        starts.sort_unstable_by(|a, b| b.cmp(a));
        let mut kernels = Vec::new();
        for part in machine.written(heap.clone()) {
            machine.check_mapped("the prefetch of code", part.end, PREFETCH_BYTES)?;
            let first = (part.start - heap.start).next_multiple_of(KERNEL_ALIGNMENT);
            let mut end = part.end - heap.start;
            for start in starts.iter().copied().chain([first]) {
                if (first..end).contains(&start) {
                    let code = machine.gpu.read(heap.start + start, (end - start) as usize)?;
                    kernels.push((start as u32, code));
                    end = start;
                }
            }
        }
        if self.0.as_ref() != Some(&kernels) {
            machine.gpu.clear_kernels();
            for (offset, code) in &kernels {
                let name = names.get(offset).cloned().unwrap_or_else(|| format!("{offset:#x}"));
                machine.gpu.load_kernel(&name, *offset, code)?;
            }
            self.0 = Some(kernels);
        }
        Ok(())
    }
}
