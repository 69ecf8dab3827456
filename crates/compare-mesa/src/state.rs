//! The hardware's commands and state, as far as a launch depends on them. Mesa's `genxml` files
//! have the layouts.

use anyhow::{Context, Result, bail};
use xelift::sim::Workgroup;

use crate::capture::{Capture, canonical};

pub fn field(dword: u32, high: u32, low: u32) -> u32 {
    dword >> low & u32::MAX >> (31 - high + low)
}

/// `STATE_BASE_ADDRESS`
pub struct Bases {
    pub samplers: u64,
    pub instructions: u64,
    /// The base of bindless handles, and of the entries of binding tables.
    pub surfaces: u64,
}

/// `COMPUTE_WALKER`
pub struct Walker {
    pub kernel: u32,
    pub groups: [u32; 3],
    pub inline_data: Vec<u8>,
    pub workgroup: Workgroup,
    /// The address of the binding table, if there is one.
    pub binding_table: Option<u64>,
    /// The offset of the table of samplers from [`Bases::samplers`].
    pub sampler_table: u32,
}

pub fn bases(capture: &Capture) -> Result<Bases> {
    const HEADER: u32 = 0x6101_0014;
    let command = capture.setup.windows(22).rfind(|dwords| dwords[0] == HEADER);
    let command = command.context("ANV set no base addresses")?;
    let base =
        |at: usize| canonical(u64::from(command[at + 1]) << 32 | u64::from(command[at] & !0xFFF));
    Ok(Bases { samplers: base(6), instructions: base(10), surfaces: base(16) })
}

/// Follows the batch to its walker.
pub fn walker(capture: &Capture) -> Result<Walker> {
    const BATCH_END: u32 = 0x0A;
    const BATCH_START: u32 = 0x31;
    const COMPUTE_WALKER: u32 = 0x7208;
    const BINDING_TABLE_POOL: u32 = 0x7919;

    let (mut at, mut pool) = (capture.batch, None);
    loop {
        let header = capture.dword(at)?;
        let dwords = u64::from(field(header, 7, 0)) + 2;
        match (field(header, 31, 23), field(header, 31, 16)) {
            (BATCH_END, _) => bail!("ANV launched nothing"),
            // ANV's conditional jumps skip state that is set already, and here none is.
            (BATCH_START, _) if field(header, 15, 15) == 0 => {
                at = canonical(capture.qword(at + 4)?)
            }
            // These have no length field.
            (..0x10, _) | (_, 0x6800..0x7000) => at += 4,
            (_, BINDING_TABLE_POOL) => {
                pool = Some(canonical(capture.qword(at + 4)? & !0xFFF));
                at += 4 * dwords;
            }
            (_, COMPUTE_WALKER) => {
                let command = Vec::from_iter(capture.bytes(at).take(4 * dwords as usize));
                return Ok(decode_walker(&command, pool));
            }
            _ => at += 4 * dwords,
        }
    }
}

/// `pool` is the address that binding tables are relative to.
fn decode_walker(command: &[u8], pool: Option<u64>) -> Walker {
    const SLM_KIB: [u32; 12] = [0, 1, 2, 4, 8, 16, 32, 64, 24, 48, 96, 128];
    // Xe2's has one more dword in the middle, so the later fields count from the end.
    let descriptor = &command[command.len() - 4 * 21..];
    let (controls, resources) = (dword(command, 4), dword(descriptor, 5));
    let size = [0, 10, 20].map(|low| field(dword(command, 6), low + 9, low) + 1);
    let mut workgroup = Workgroup::new(size, 8 << field(controls, 31, 30));
    workgroup.slm_bytes = SLM_KIB[field(resources, 20, 16) as usize] << 10;
    workgroup.has_barrier = field(resources, 30, 28) != 0;
    workgroup.local_id_axes = field(controls, 29, 29) * field(controls, 28, 26).count_ones();
    Walker {
        kernel: dword(descriptor, 0),
        groups: [7, 8, 9].map(|index| dword(command, index)),
        inline_data: command[command.len() - 32..].to_vec(),
        workgroup,
        binding_table: pool.map(|pool| pool + u64::from(field(dword(descriptor, 4), 20, 5) << 5)),
        sampler_table: dword(descriptor, 3) & !31,
    }
}

pub fn dword(state: &[u8], index: usize) -> u32 {
    u32::from_le_bytes(state.as_chunks().0[index])
}

/// The bytes for each thread, if this `RENDER_SURFACE_STATE` is for scratch space.
pub fn scratch_bytes(state: &[u8; 64]) -> Option<u32> {
    const SCRATCH: u32 = 6;
    const RAW: u32 = 0x1FF;
    (field(dword(state, 0), 31, 18) == SCRATCH << 11 | RAW)
        .then(|| field(dword(state, 3), 17, 0) + 1)
}
