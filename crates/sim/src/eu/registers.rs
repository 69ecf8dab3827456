//! A thread's registers, general and architectural, in one array.

use smallvec::SmallVec;
use xelift_isa::{Flag, Grf, Payload, Reg, RegisterFile, Target};

use crate::fault::{Fault, Result};
use crate::noise;

// The byte offsets of the registers in the array. The GRFs come first, so an indirect address needs
// no translation.
pub(super) const ACCUMULATORS: usize = RegisterFile::MOST_GRFS as usize * 64;
/// An integer in an accumulator has more than 32 bits. Its upper bits are stored this many bytes
/// after its lower ones.
pub(super) const ACCUMULATOR_EXCESS: usize = 512;
pub(super) const FLAGS: usize = ACCUMULATORS + 2 * ACCUMULATOR_EXCESS;
pub(super) const SCALAR: usize = FLAGS + 64;
pub(super) const CONTROL: usize = SCALAR + 64;
/// The scoreboard does not check registers from here on.
pub(super) const ADDRESS: usize = CONTROL + 64;
pub(super) const CHANNEL_ENABLE: usize = ADDRESS + 64;
pub(super) const STATE: usize = CHANNEL_ENABLE + 64;
pub(super) const MESSAGE_STATE: usize = STATE + 64;
pub(super) const INSTRUCTION_POINTER: usize = MESSAGE_STATE + 64;
pub(super) const TIMESTAMP: usize = INSTRUCTION_POINTER + 64;
pub(super) const NULL: usize = TIMESTAMP + 64;
pub(super) const END: usize = NULL + 1024;
/// No register: the payload of a gather send, put side by side for its unit.
const GATHERED: usize = END;

pub(super) fn offset_of(target: Target, reg: Reg) -> usize {
    let grf_bytes = target.grf_bytes() as usize;
    match reg {
        Reg::Grf(Grf(number)) => usize::from(number) * grf_bytes,
        Reg::Accumulator(number) => ACCUMULATORS + usize::from(number) * grf_bytes,
        Reg::Flag(number) => FLAGS + 4 * usize::from(number),
        Reg::Null => NULL,
        Reg::Address => ADDRESS,
        Reg::ChannelEnable => CHANNEL_ENABLE,
        Reg::MessageState => MESSAGE_STATE,
        Reg::Scalar => SCALAR,
        Reg::State => STATE,
        Reg::Control => CONTROL,
        Reg::InstructionPointer => INSTRUCTION_POINTER,
        Reg::Timestamp => TIMESTAMP,
    }
}

/// The name of the register that holds a byte which the scoreboard checks.
pub(super) fn name(target: Target, byte: usize) -> String {
    let grf_bytes = target.grf_bytes() as usize;
    match byte {
        ..ACCUMULATORS => format!("r{}", byte / grf_bytes),
        ACCUMULATORS..FLAGS => format!("acc{}", (byte - ACCUMULATORS) / grf_bytes),
        FLAGS..SCALAR => format!("f{}", (byte - FLAGS) / 4),
        SCALAR..CONTROL => "s0".to_owned(),
        _ => "cr0".to_owned(),
    }
}

pub(crate) struct Registers {
    pub dwords: [u32; GATHERED / 4 + 16 * Payload::MOST_GRFS as usize],
    pub grf_dwords: usize,
    /// How many GRFs the thread has.
    pub(super) grfs: u16,
}

impl Registers {
    pub(super) fn new(target: Target) -> Self {
        Self { dwords: [0; _], grf_dwords: target.lanes() as usize, grfs: 0 }
    }

    /// Makes these the registers of a new thread, full of garbage.
    pub(super) fn renew(&mut self, file: RegisterFile, key: u64) {
        self.grfs = file.grfs;
        let (general, others) =
            (usize::from(file.grfs) * self.grf_dwords, ACCUMULATORS / 4..END / 4);
        self.dwords[..general].copy_from_slice(noise::words(key, general));
        self.dwords[others.clone()].copy_from_slice(noise::words(!key, others.len()));
    }

    /// Faults unless the thread has the first `grfs` GRFs. Hardware may hang instead.
    #[inline(always)]
    pub(super) fn check_has(&self, grfs: u16) -> Result<()> {
        if grfs <= self.grfs { Ok(()) } else { Err(self.lacks(grfs - 1)) }
    }

    #[cold]
    fn lacks(&self, grf: u16) -> Fault {
        Fault::illegal(format!("r{grf} lies past the last GRF of a thread with {}", self.grfs))
    }

    /// The GRFs that `s0` lists from a byte on.
    pub fn listed(&self, byte: u8, count: u8) -> SmallVec<[Grf; 16]> {
        let first = SCALAR + usize::from(byte);
        (first..first + usize::from(count)).map(|byte| Grf(self.word(byte) as u8)).collect()
    }

    /// Puts up to [`Payload::MOST_GRFS`] side by side, and returns their first dword.
    pub fn gather(&mut self, grfs: &[Grf]) -> usize {
        for (index, &grf) in grfs.iter().enumerate() {
            let (from, length) = (self.start(grf), self.grf_dwords);
            self.dwords.copy_within(from..from + length, GATHERED / 4 + index * length);
        }
        GATHERED / 4
    }

    /// The index in `dwords` of a GRF's first dword.
    pub fn start(&self, grf: Grf) -> usize {
        usize::from(grf.0) * self.grf_dwords
    }

    pub fn qword(&self, dword: usize) -> u64 {
        u64::from(self.dwords[dword]) | u64::from(self.dwords[dword + 1]) << 32
    }

    pub fn set_qword(&mut self, dword: usize, value: u64) {
        self.dwords[dword..dword + 2].copy_from_slice(&[value as u32, (value >> 32) as u32]);
    }

    pub fn word(&self, byte: usize) -> u16 {
        (self.dwords[byte / 4] >> (byte % 4 * 8)) as u16
    }

    /// Writes the `size` low bytes of `value`, within one dword.
    #[inline(always)]
    pub(super) fn set_narrow(&mut self, byte: usize, size: usize, value: u32) {
        let shift = byte % 4 * 8;
        let mask = u32::MAX >> (32 - 8 * size) << shift;
        self.dwords[byte / 4] = self.dwords[byte / 4] & !mask | value << shift & mask;
    }

    /// A dword of `a0`.
    pub fn address_dword(&self, index: u8) -> u32 {
        self.dwords[ADDRESS / 4 + usize::from(index)]
    }

    /// A flag, with the bit of lane 0 lowest.
    #[inline(always)]
    pub(super) fn flag(&self, flag: Flag) -> u32 {
        self.dwords[FLAGS / 4 + flag.0 as usize / 2] >> (flag.0 % 2 * 16)
    }

    /// Changes the bits of `lanes` alone.
    #[inline(always)]
    pub(super) fn set_flag(&mut self, flag: Flag, lanes: u32, bits: u32) {
        let (dword, shift) = (&mut self.dwords[FLAGS / 4 + flag.0 as usize / 2], flag.0 % 2 * 16);
        *dword = *dword & !(lanes << shift) | (bits & lanes) << shift;
    }
}
