//! ALU operands: where their elements are, and reading and writing them a whole region at a time.
//!
//! Every element travels as an `i64`: an integer extended by its type's sign, or a float's bits.

use xelift_isa::{DataType, Dst, Modifier, Place, Reg, Region, Src, Target};

use super::dependency::ByteSet;
use super::registers::{self, ADDRESS, Registers};
use crate::fault::{Fault, Result};

#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub ty: DataType,
    pub modifier: Modifier,
    layout: Layout,
}

#[derive(Clone, Copy)]
enum Layout {
    Immediate(i64),
    /// The bits of a `v`, `uv` or `vf`.
    Vector(u32),
    /// Consecutive dwords from this index. It is by far the commonest layout, so it has a fast
    /// path.
    Dwords(u16),
    /// Elements at a constant distance. The start and the pitch are in bytes.
    Strided {
        start: u16,
        pitch: u16,
    },
    Rows {
        start: u16,
        region: Region,
    },
    Indirect {
        word: u8,
        offset: i16,
        region: Region,
        per_row: bool,
    },
}

/// Extends the bits of an element to the `i64` that stands for it.
#[inline(always)]
pub(super) fn extend(bits: i64, ty: DataType) -> i64 {
    match ty {
        DataType::D => bits as i32 as i64,
        DataType::Ud | DataType::F | DataType::Vf => bits as u32 as i64,
        DataType::W | DataType::V => bits as i16 as i64,
        DataType::Uw | DataType::Hf | DataType::Uv => bits as u16 as i64,
        DataType::B => bits as i8 as i64,
        DataType::Ub => bits as u8 as i64,
        DataType::Q | DataType::Uq | DataType::Df => bits,
    }
}

fn vector_element(bits: u32, ty: DataType, lane: usize) -> i64 {
    let nibble = i64::from(bits >> (lane % 8 * 4) & 15);
    match ty {
        DataType::V => nibble << 60 >> 60,
        DataType::Uv => nibble,
        // A sign, three bits of exponent biased by 3, and four of fraction.
        _ => {
            let byte = bits >> (lane % 4 * 8) & 0xFF;
            let magnitude = if byte & 0x7F == 0 { 0 } else { ((byte & 0x7F) + (124 << 4)) << 19 };
            ((byte & 0x80) << 24 | magnitude).into()
        }
    }
}

impl Operand {
    pub fn source(target: Target, lanes: u8, src: Src) -> Self {
        let immediate = |ty, layout| Self { ty, modifier: Modifier::None, layout };
        match src {
            Src::None => immediate(DataType::D, Layout::Immediate(0)),
            Src::Imm { bits, ty } if ty.is_vector() => immediate(ty, Layout::Vector(bits as u32)),
            Src::Imm { bits, ty } => immediate(ty, Layout::Immediate(extend(bits as i64, ty))),
            Src::Reg { place, region, ty, modifier } => {
                Self { ty, modifier, layout: Layout::new(target, lanes, place, region, ty) }
            }
        }
    }

    pub fn destination(target: Target, lanes: u8, Dst { place, stride, ty }: Dst) -> Self {
        let layout = Layout::new(target, lanes, place, Region::strided(stride), ty);
        Self { ty, modifier: Modifier::None, layout }
    }

    /// The accumulator that an instruction uses without naming it. It has the destination's offset
    /// within a register.
    pub fn implicit_accumulator(target: Target, lanes: u8, dst: Dst) -> Self {
        let byte = if let Place::Direct { byte, .. } = dst.place { byte } else { 0 };
        Self::destination(
            target,
            lanes,
            Dst { place: Place::Direct { reg: Reg::Accumulator(0), byte }, ..dst },
        )
    }

    /// The operand with the same layout, starting `bytes` later.
    pub fn moved(mut self, bytes: usize) -> Self {
        match &mut self.layout {
            Layout::Dwords(index) => *index += bytes as u16 / 4,
            Layout::Strided { start, .. } | Layout::Rows { start, .. } => *start += bytes as u16,
            Layout::Immediate(_) | Layout::Vector(_) | Layout::Indirect { .. } => {}
        }
        self
    }

    /// The offset in [`Registers`] of a direct operand.
    pub fn start(&self) -> Option<usize> {
        match self.layout {
            Layout::Dwords(index) => Some(4 * usize::from(index)),
            Layout::Strided { start, .. } | Layout::Rows { start, .. } => Some(start.into()),
            Layout::Immediate(_) | Layout::Vector(_) | Layout::Indirect { .. } => None,
        }
    }

    pub fn is_indirect(&self) -> bool {
        matches!(self.layout, Layout::Indirect { .. })
    }

    /// Where a register operand's element is. `a0` counts only if it is indirect.
    fn element(&self, lane: usize, a0: impl Fn(usize) -> u16) -> usize {
        let size = usize::from(self.ty.bytes());
        match self.layout {
            Layout::Immediate(_) | Layout::Vector(_) => registers::NULL,
            Layout::Dwords(index) => 4 * (usize::from(index) + lane),
            Layout::Strided { start, pitch } => usize::from(start) + usize::from(pitch) * lane,
            Layout::Rows { start, region } => {
                usize::from(start) + size * region.element(lane as u32) as usize
            }
            Layout::Indirect { word, offset, region, per_row } => {
                let width = usize::from(region.width);
                let (row, lane) = if per_row { (lane / width, lane % width) } else { (0, lane) };
                let start = a0((usize::from(word) + row) % 16).wrapping_add_signed(offset);
                usize::from(start) + size * region.element(lane as u32) as usize
            }
        }
    }

    fn locate(&self, registers: &Registers, lane: usize) -> usize {
        self.element(lane, |word| registers.word(ADDRESS + 2 * word))
    }

    /// Adds the bytes of a direct operand.
    pub fn cover(&self, lanes: u8, byte_set: &mut ByteSet) -> Result<()> {
        let Some(start) = self.start() else { return Ok(()) };
        let size = usize::from(self.ty.bytes());
        let end = self.element(usize::from(lanes) - 1, |_| 0) + size;
        let bound =
            if start < registers::ACCUMULATORS { registers::ACCUMULATORS } else { registers::END };
        if end > bound || !start.is_multiple_of(size) {
            return Err(Fault::illegal("an operand is misaligned or lies outside its register"));
        }
        match self.layout {
            Layout::Dwords(_) | Layout::Strided { pitch: 0, .. } => byte_set.add(start..end),
            _ => (0..lanes.into())
                .map(|lane| self.element(lane, |_| 0))
                .for_each(|byte| byte_set.add(byte..byte + size)),
        }
        Ok(())
    }

    /// Checks the addresses of an indirect operand, and adds the bytes of its enabled lanes.
    pub fn cover_indirect(
        &self,
        registers: &Registers,
        lanes: u8,
        enabled: u32,
        byte_set: &mut ByteSet,
    ) -> Result<()> {
        let Layout::Indirect { per_row, .. } = self.layout else { return Ok(()) };
        let (size, grf_bytes) = (usize::from(self.ty.bytes()), 4 * registers.grf_dwords);
        let first_grf = self.locate(registers, 0) / grf_bytes;
        // Disabled lanes are fetched too, so they need valid addresses as well.
        for lane in 0..usize::from(lanes) {
            let byte = self.locate(registers, lane);
            let problem = if byte / grf_bytes >= registers.grfs.into() {
                "lies past the last GRF"
            } else if !byte.is_multiple_of(size) {
                "is misaligned"
            } else if !per_row && byte / grf_bytes > first_grf + 1 {
                "makes the operand span more than two GRFs"
            } else {
                if enabled >> lane & 1 == 1 {
                    byte_set.add(byte..byte + size);
                }
                continue;
            };
            return Err(Fault::illegal(format!("indirect address {byte} {problem}")).in_lane(lane));
        }
        Ok(())
    }

    #[inline(always)]
    fn fetch(&self, registers: &Registers, byte: usize) -> i64 {
        let low = (registers.dwords[byte / 4] >> (byte % 4 * 8)) as i64;
        match self.ty {
            DataType::Q | DataType::Uq | DataType::Df => {
                low | (registers.dwords[byte / 4 + 1] as i64) << 32
            }
            ty => extend(low, ty),
        }
    }

    /// The elements, before any modifier.
    #[inline(always)]
    pub fn read<const N: usize>(&self, registers: &Registers) -> [i64; N] {
        match self.layout {
            Layout::Dwords(index) => {
                let dwords = &registers.dwords[index as usize..index as usize + N];
                match self.ty {
                    DataType::D => per_lane!(|i| dwords[i] as i32 as i64),
                    _ => per_lane!(|i| dwords[i] as i64),
                }
            }
            Layout::Immediate(value) => [value; N],
            Layout::Strided { start, pitch: 0 } => [self.fetch(registers, start as usize); N],
            _ => self.gather(registers),
        }
    }

    #[inline(never)]
    fn gather<const N: usize>(&self, registers: &Registers) -> [i64; N] {
        match self.layout {
            Layout::Strided { start, pitch } => {
                per_lane!(|i| self.fetch(registers, start as usize + pitch as usize * i))
            }
            Layout::Vector(bits) => per_lane!(|i| vector_element(bits, self.ty, i)),
            _ => per_lane!(|i| self.fetch(registers, self.locate(registers, i))),
        }
    }

    /// Writes the low bits of each enabled lane's value.
    #[inline(always)]
    pub fn write<const N: usize>(
        &self,
        registers: &mut Registers,
        values: &[i64; N],
        enabled: u32,
    ) {
        let Layout::Dwords(index) = self.layout else {
            return self.scatter(registers, values, enabled);
        };
        let dwords = &mut registers.dwords[index as usize..index as usize + N];
        let new: [u32; N] = if enabled == u32::MAX >> (32 - N) {
            per_lane!(|i| values[i] as u32)
        } else {
            per_lane!(|i| {
                let mask = if enabled & 1 << i == 0 { 0 } else { !0 };
                values[i] as u32 & mask | dwords[i] & !mask
            })
        };
        dwords.copy_from_slice(&new);
    }

    #[inline(never)]
    fn scatter<const N: usize>(&self, registers: &mut Registers, values: &[i64; N], enabled: u32) {
        let bytes: [usize; N] = match self.layout {
            Layout::Strided { start, pitch } => per_lane!(|i| start as usize + pitch as usize * i),
            _ => per_lane!(|i| self.locate(registers, i)),
        };
        let size = self.ty.bytes() as usize;
        let mut lane = 0;
        while lane < N {
            let (byte, value) = (bytes[lane], values[lane]);
            if enabled >> lane & 1 == 1 {
                if size == 8 {
                    registers.dwords[byte / 4] = value as u32;
                    registers.dwords[byte / 4 + 1] = (value >> 32) as u32;
                } else {
                    registers.set_narrow(byte, size, value as u32);
                }
            }
            lane += 1;
        }
    }
}

impl Layout {
    fn new(target: Target, lanes: u8, place: Place, region: Region, ty: DataType) -> Self {
        let start = match place {
            Place::Direct { reg, byte } => registers::offset_of(target, reg) + usize::from(byte),
            Place::Extended { reg, .. } => registers::offset_of(target, Reg::Grf(reg)),
            Place::Indirect { word, offset } => {
                return Self::Indirect { word, offset, region, per_row: false };
            }
            Place::IndirectRows { word, offset } => {
                return Self::Indirect { word, offset, region, per_row: true };
            }
        } as u16;
        match region.stride(lanes) {
            Some(stride)
                if ty.bytes() == 4 && start.is_multiple_of(4) && (stride == 1 || lanes == 1) =>
            {
                Self::Dwords(start / 4)
            }
            Some(stride) => {
                Self::Strided { start, pitch: u16::from(stride) * u16::from(ty.bytes()) }
            }
            None => Self::Rows { start, region },
        }
    }
}
