//! Runs machine code from Intel's compiler on the simulator.
//!
//! xelift's compiler and simulator could share a misreading of the hardware. IGC's code runs on
//! real GPUs, so it must give right results here, and trip no check.

mod ocloc;
mod references;
mod workgroups;

use object::{Object, ObjectSection};
use ocloc::{ITEMS, compile};
use references::{Item, KERNELS, Reference, SHARED_WORDS};
use xelift::Target;
use xelift::sim::{Dispatch, Fault, Options, Simulator, Surface};

/// What the output buffer holds before a run.
const UNWRITTEN: u32 = 0x5EED;

/// A kernel's code, and its entry in `.ze_info`.
struct Kernel<'a> {
    name: &'a str,
    code: &'a [u8],
    info: &'a str,
}

fn field<'a>(info: &'a str, key: &str) -> Option<&'a str> {
    let mut words = info.split_whitespace().skip_while(|word| word.strip_suffix(':') != Some(key));
    words.nth(1)
}

fn number(info: &str, key: &str) -> Option<u32> {
    field(info, key).map(|value| value.parse().unwrap())
}

impl<'a> Kernel<'a> {
    fn all_in(binary: &'a [u8]) -> Vec<Self> {
        let elf = object::File::parse(binary).unwrap();
        let section = |name: &str| elf.section_by_name(name).unwrap().data().unwrap();
        let info = str::from_utf8(section(".ze_info")).unwrap();
        let entries = info.split("kernels_misc_info").next().unwrap().split("- name:").skip(1);
        let kernel = |info: &'a str| {
            let name = info.split_whitespace().next().unwrap();
            // What comes before loads the local IDs from memory, for a walker that makes none.
            let start = number(info, "offset_to_skip_per_thread_data_load").unwrap_or(0);
            Kernel { name, code: &section(&format!(".text.{name}"))[start as usize..], info }
        };
        entries.map(kernel).collect()
    }

    /// Says how the first of eight seeds goes wrong, if one does. `case` gives a seed's input and
    /// the output that it should lead to.
    fn failure(
        &self,
        target: Target,
        dispatch: &Dispatch,
        case: impl Fn(u64) -> (Vec<u32>, Vec<u32>),
    ) -> Option<String> {
        (0..8).find_map(|seed| {
            let (name, (input, expected)) = (self.name, case(seed));
            let found = match self.run(target, dispatch.clone(), seed, &input, expected.len()) {
                Ok(found) => found,
                Err(fault) => return Some(format!("{name}, seed {seed}: {fault}")),
            };
            let word =
                found.iter().zip(&expected).position(|(found, expected)| found != expected)?;
            let (found, expected) = (found[word], expected[word]);
            Some(format!("{name}, seed {seed}: word {word} is {found:#x}, not {expected:#x}"))
        })
    }

    fn run(
        &self,
        target: Target,
        mut dispatch: Dispatch,
        seed: u64,
        input: &[u32],
        output_words: usize,
    ) -> Result<Vec<u32>, Fault> {
        // IGC does not allow for waits being dropped in a block that runs with no lane active.
        let mut gpu =
            Simulator::new(target, Options { seed, fused_threads: false, ..Options::default() });
        let output = vec![UNWRITTEN; output_words];
        let mut buffers = Vec::new();
        for words in [input, &output] {
            let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
            let (address, size) = (gpu.allocate(bytes.len() as u64, 64)?, bytes.len() as u32);
            gpu.write(address, &bytes)?;
            buffers.push((address, gpu.add_surface(Surface::Buffer { address, size })?));
        }

        let mut payload = [0; 32];
        let arguments = self.info.split("per_thread_payload_arguments").next().unwrap();
        for argument in arguments.split("- arg_type").skip(1) {
            let value = match (number(argument, "arg_index"), field(argument, "addrmode")) {
                (Some(index), Some("bindless")) => buffers[index as usize].1.into(),
                (Some(index), _) => buffers[index as usize].0,
                // Private memory, for each of the chip's hardware threads.
                (None, _) => {
                    gpu.allocate(4096 * u64::from(number(self.info, "private_size").unwrap()), 64)?
                }
            };
            let [offset, size] =
                ["offset", "size"].map(|key| number(argument, key).unwrap() as usize);
            payload[offset..offset + size].copy_from_slice(&value.to_le_bytes()[..size]);
        }

        dispatch.inline_data = payload.into();
        dispatch.registers = number(self.info, "grf_count").unwrap();
        let scratch = self.info.split_once("single_space");
        dispatch.scratch_bytes = scratch.and_then(|(_, rest)| number(rest, "size")).unwrap_or(0);
        gpu.load_kernel(self.name, 0, self.code)?;
        gpu.dispatch(&dispatch)?;
        let bytes = gpu.read(buffers[1].0, 4 * output.len())?;
        Ok(bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect())
    }
}

/// Random words of all magnitudes, among them those at which arithmetic goes wrong.
fn input(seed: u64) -> Vec<u32> {
    const EDGES: [u32; 10] = [
        0,
        1,
        2,
        0xFFFF,
        0x7F80_0000,
        0x7FC0_0000,
        0x7FFF_FFFF,
        0x8000_0000,
        0xFFFF_0000,
        u32::MAX,
    ];
    let mut rng = fastrand::Rng::with_seed(seed);
    let word = |_| match rng.u8(..8) {
        0 => rng.choice(EDGES).unwrap(),
        1 | 2 => rng.u32(..) >> rng.u32(..32),
        _ => rng.u32(..),
    };
    (0..4 * ITEMS).map(word).collect()
}

fn expected(target: Target, reference: Reference, input: &[u32]) -> Vec<u32> {
    let mut shared = vec![UNWRITTEN; SHARED_WORDS];
    let mut output = Vec::new();
    for (id, &[a, b, c, d]) in input.as_chunks().0.iter().enumerate() {
        let lanes = target.lanes() as usize;
        let group = &input.as_chunks().0[id / lanes * lanes..][..lanes];
        output.extend(reference(Item { id, a, b, c, d, input, group, shared: &mut shared }));
    }
    [output, shared].concat()
}

fn calibrate(target: Target) {
    let binary = compile(target);
    let kernels = Kernel::all_in(&binary);
    let dispatch = Dispatch::compute(0, [ITEMS as u32 / target.lanes(), 1, 1], &[]);
    let failures = Vec::from_iter(kernels.iter().filter_map(|kernel| {
        let &(_, reference) = KERNELS.iter().find(|it| it.0 == kernel.name).expect(kernel.name);
        kernel.failure(target, &dispatch, |seed| {
            (input(seed), expected(target, reference, &input(seed)))
        })
    }));
    assert!(failures.is_empty(), "on {target}:\n{}", failures.join("\n"));
    // Xe-HPG has no doubles.
    assert_eq!(kernels.len(), KERNELS.len() - usize::from(target == Target::XeHpg));
}

#[test]
#[ignore = "needs ocloc"]
fn igc_code_for_dg2_gives_the_reference_results() {
    calibrate(Target::XeHpg);
}

#[test]
#[ignore = "needs ocloc"]
fn igc_code_for_bmg_gives_the_reference_results() {
    calibrate(Target::Xe2);
}

#[test]
#[ignore = "needs ocloc"]
fn igc_code_for_ptl_gives_the_reference_results() {
    calibrate(Target::Xe3);
}
