//! Loads and stores (isa.md section 7).

use xelift_device::AccessKind;
use xelift_isa::{
    AddressSize, AddressType, CacheControl, DataSize, ExtendedDescriptor, Lsc, LscOp, Shape,
    Target, Unit,
};

use super::{Delivery, Part, Scratch};
use crate::fault::{Fault, FaultKind, Result, not_modelled};
use crate::group::Use;
use crate::stack_ids::IdSet;
use crate::stores::{Port, STORE_BYTES};

/// IGC marks addresses of shared local memory with this bit, so hardware must ignore it.
const SLM_TAG: u64 = 1 << 28;

/// What a message's addresses are relative to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AddressSpace {
    Flat,
    Buffer { address: u64, size: u32 },
    Scratch,
    Slm,
}

impl AddressSpace {
    fn is_global(self) -> bool {
        matches!(self, Self::Flat | Self::Buffer { .. })
    }
}

/// How one message addresses memory, and which stacks it has read so far.
pub(super) struct Addressing {
    pub space: AddressSpace,
    pub addresses: [u64; 32],
    is_tracing: bool,
    cache: CacheControl,
    /// The stack IDs whose memory it has read.
    read: IdSet,
}

enum Transfer<'a> {
    Load(&'a mut [u8]),
    Store(&'a [u8]),
}

impl Delivery<'_, '_> {
    pub(super) fn lsc(&mut self, lsc: Lsc) -> Result<()> {
        let mut addressing = self.addressing(lsc)?;
        if matches!(lsc.op, LscOp::Load(_)) && addressing.space.is_global() {
            self.check_acquired(Port::Untyped)?;
        }
        if addressing.space == AddressSpace::Slm {
            let is_load = matches!(lsc.op, LscOp::Load(_));
            // With no lane active the address may be stale, but hardware bounds it.
            if is_load && self.thread.active_lanes() == 0 {
                self.spoil_response(0);
                return Ok(());
            }
            let load = is_load.then_some(self.response);
            self.gpu.group.slm.begin(self.thread.index, &self.thread.scoreboard, load);
        }
        let has_result = self.extent(Part::Response).1 > 0;
        match lsc.op {
            LscOp::Load(Shape::Transposed(count)) => {
                self.block(&mut addressing, lsc.data, count, false)?
            }
            LscOp::Store(Shape::Transposed(count)) => {
                self.block(&mut addressing, lsc.data, count, true)?
            }
            LscOp::Load(shape) => self.vectors(&mut addressing, lsc.data, shape, false)?,
            LscOp::Store(shape) => self.vectors(&mut addressing, lsc.data, shape, true)?,
            LscOp::Atomic(op) => self.atomics(&addressing, lsc.data, op, has_result)?,
        }
        let thread = &mut *self.thread;
        if addressing.read != IdSet::EMPTY {
            thread.outstanding.note_load(&thread.scoreboard, self.response, addressing.read);
        }
        let is_coherent = lsc.cache.bypasses_l1() || matches!(lsc.op, LscOp::Atomic(_));
        if has_result && is_coherent && addressing.space != AddressSpace::Slm {
            thread.outstanding.note_atomic_read(&thread.scoreboard, self.response);
        }
        let goes_past_l1 = match lsc.op {
            LscOp::Load(_) => false,
            LscOp::Store(_) => lsc.cache.bypasses_l1(),
            LscOp::Atomic(_) => !has_result,
        };
        let needs_fence = self.gpu.target == Target::XeHpg && self.gpu.options.demands_end_fence;
        if goes_past_l1 && needs_fence && addressing.space.is_global() {
            thread.outstanding.note_write_past_l1();
        }
        Ok(())
    }

    fn addressing(&mut self, lsc: Lsc) -> Result<Addressing> {
        let description = self.gpu.target.description();
        let (space, offset) = match (lsc.address, self.step.send.extended) {
            (AddressType::Flat, ExtendedDescriptor::Immediate(bits)) => {
                if bits != 0 && !description.has_address_offsets {
                    return Err(Fault::illegal("this target has no immediate address offsets"));
                }
                let is_local = self.step.send.unit == Unit::Slm;
                let space = if is_local { AddressSpace::Slm } else { AddressSpace::Flat };
                (space, ExtendedDescriptor::decode_flat_offset(bits))
            }
            (AddressType::Flat, _) => return Err(not_modelled("a flat message with `a0`")),
            (AddressType::BindingTable, _) => {
                return Err(not_modelled("an index into the binding table in `a0`"));
            }
            (kind, _) => match self.surface()? {
                (Scratch::HANDLE, offset) if kind == AddressType::SurfaceState => {
                    (AddressSpace::Scratch, offset)
                }
                (handle, offset) => {
                    let (address, size) = self.gpu.heap.buffer(handle)?;
                    (AddressSpace::Buffer { address, size }, offset)
                }
            },
        };
        if space != AddressSpace::Flat && lsc.address_size == AddressSize::A64 {
            return Err(Fault::illegal("an offset into a surface has 32 bits"));
        }
        let start =
            self.operand(Part::Src0, self.lanes() * usize::from(lsc.address_size.bytes() / 4))?;
        let thread = &mut *self.thread;
        // The response may overwrite the addresses.
        let mut addresses = [0; 32];
        for (lane, address) in addresses[..self.step.exec.size.into()].iter_mut().enumerate() {
            *address = match lsc.address_size {
                AddressSize::A32 => {
                    thread.registers.dwords[start + lane].wrapping_add_signed(offset).into()
                }
                AddressSize::A64 => {
                    thread.registers.qword(start + 2 * lane).wrapping_add_signed(offset.into())
                }
            };
        }
        let is_tracing = thread.outstanding.is_tracing(&thread.scoreboard);
        Ok(Addressing { space, addresses, is_tracing, cache: lsc.cache, read: IdSet::EMPTY })
    }

    /// A transposed message: consecutive elements, packed.
    fn block(
        &mut self,
        addressing: &mut Addressing,
        data: DataSize,
        count: u8,
        is_store: bool,
    ) -> Result<()> {
        let dwords = usize::from(count) * usize::from(data.register_bytes() / 4);
        self.check_shape(data, true, dwords)?;
        let address = addressing.addresses[0];
        // Mesa lets such a load go out with a stale address, since its surface bounds it.
        if is_store || addressing.space == AddressSpace::Flat || self.thread.active_lanes() != 0 {
            check_alignment(address, data)?;
        }
        let mut bytes = [0; 512];
        let bytes = &mut bytes[..4 * dwords];
        if is_store {
            let start = self.operand(Part::Src1, dwords)?;
            let source = &self.thread.registers.dwords[start..start + dwords];
            for (bytes, dword) in bytes.as_chunks_mut().0.iter_mut().zip(source) {
                *bytes = dword.to_le_bytes();
            }
            return (bytes.chunks(STORE_BYTES).zip((0..).step_by(STORE_BYTES))).try_for_each(
                |(bytes, offset)| {
                    self.access(addressing, address.wrapping_add(offset), 0, Transfer::Store(bytes))
                },
            );
        }
        let start = self.operand(Part::Response, dwords)?;
        self.access(addressing, address, 0, Transfer::Load(bytes))?;
        for (index, bytes) in bytes.as_chunks().0.iter().enumerate() {
            self.thread.registers.dwords[start + index] = u32::from_le_bytes(*bytes);
        }
        // IGC keeps other values in the rest of a GRF that a short block lands in.
        self.spoil_response(dwords.next_multiple_of(self.thread.registers.grf_dwords));
        Ok(())
    }

    /// A message with an address for each lane.
    fn vectors(
        &mut self,
        addressing: &mut Addressing,
        data: DataSize,
        shape: Shape,
        is_store: bool,
    ) -> Result<()> {
        let (size, per_lane) =
            (usize::from(data.memory_bytes()), usize::from(data.register_bytes() / 4));
        let pitch = self.pitch(per_lane);
        // Runs of neighbouring elements: the first in memory, the first in registers, the length.
        let mut runs = [(0, 0, 0); 4];
        let runs = match shape {
            Shape::Channels(channels) => {
                let present = crate::eu::lanes_of(channels.0.into());
                let count = present
                    .enumerate()
                    .map(|(slot, channel)| runs[slot] = (channel, slot, 1))
                    .count();
                &runs[..count]
            }
            Shape::Vector(count) | Shape::Transposed(count) => &[(0, 0, usize::from(count))],
        };
        let count: usize = runs.iter().map(|run| run.2).sum();
        self.check_shape(data, count > 1, count * pitch)?;
        if count * size > STORE_BYTES {
            return Err(Fault::illegal("a lane moves at most 32 bytes in one message"));
        }
        if !is_store && self.step.send.dst.is_none() {
            // A prefetch.
            return Ok(());
        }
        let start =
            self.operand(if is_store { Part::Src1 } else { Part::Response }, count * pitch)?;

        self.each_lane(|this, lane| {
            if count > 1 {
                check_alignment(addressing.addresses[lane], data)?;
            }
            for &(element, slot, length) in runs {
                let address = addressing.addresses[lane].wrapping_add((element * size) as u64);
                let first = start + slot * pitch + lane * per_lane;
                let register = |dword: usize| match per_lane {
                    1 => first + dword * pitch,
                    _ => first + dword / 2 * pitch + dword % 2,
                };
                let (mut dwords, mut dword) = ([[0; 4]; STORE_BYTES / 4], 0);
                if is_store {
                    while dword < length * per_lane {
                        dwords[dword] = this.thread.registers.dwords[register(dword)].to_le_bytes();
                        dword += 1;
                    }
                    let bytes = &dwords.as_flattened()[..length * size];
                    this.access(addressing, address, lane, Transfer::Store(bytes))?;
                } else {
                    let bytes = &mut dwords.as_flattened_mut()[..length * size];
                    this.access(addressing, address, lane, Transfer::Load(bytes))?;
                    while dword < length * per_lane {
                        this.thread.registers.dwords[register(dword)] =
                            u32::from_le_bytes(dwords[dword]);
                        dword += 1;
                    }
                }
            }
            Ok(())
        })?;
        self.spoil_response(if is_store { 0 } else { count * pitch });
        Ok(())
    }

    fn check_shape(&self, data: DataSize, is_vector: bool, dwords: usize) -> Result<()> {
        if is_vector && data.memory_bytes() < 4 {
            Err(Fault::illegal("the elements of a vector are `d32` or `d64`"))
        } else if dwords > 8 * self.thread.registers.grf_dwords {
            Err(Fault::illegal("a memory message moves at most 8 GRFs"))
        } else {
            Ok(())
        }
    }

    #[inline]
    fn access(
        &mut self,
        addressing: &mut Addressing,
        address: u64,
        lane: usize,
        mut access: Transfer,
    ) -> Result<()> {
        self.transfer(addressing, address, lane, &mut access)?;
        let (kind, bytes) = match access {
            Transfer::Load(bytes) => (AccessKind::Load, &*bytes),
            Transfer::Store(bytes) => (AccessKind::Store, bytes),
        };
        self.report_access(lane, (addressing.space, address), kind, bytes)
    }

    #[inline]
    fn transfer(
        &mut self,
        addressing: &mut Addressing,
        address: u64,
        lane: usize,
        access: &mut Transfer,
    ) -> Result<()> {
        let length = match access {
            Transfer::Load(bytes) => bytes.len(),
            Transfer::Store(bytes) => bytes.len(),
        };
        let (address, length) = match addressing.space {
            AddressSpace::Flat => (address, length),
            AddressSpace::Buffer { address: base, size } => {
                if let Transfer::Load(bytes) = access {
                    bytes.fill(0);
                }
                let room = u64::from(size).saturating_sub(address);
                (base.wrapping_add(address), room.min(length as u64) as usize)
            }
            AddressSpace::Scratch | AddressSpace::Slm => {
                let usage = if let Transfer::Load(_) = access { Use::Read } else { Use::Write };
                let memory = match addressing.space {
                    AddressSpace::Slm => self.slm(usage, address, length)?,
                    _ => self.scratch(address, length)?,
                };
                match access {
                    Transfer::Load(bytes) => bytes.copy_from_slice(memory),
                    Transfer::Store(bytes) => memory.copy_from_slice(bytes),
                }
                return Ok(());
            }
        };
        if length == 0 {
            return Ok(());
        }
        let owner = self.check_rights(addressing, address, length, lane)?;
        if owner != IdSet::EMPTY {
            let is_store = matches!(access, Transfer::Store(_));
            self.gpu.stack_policies.note(
                &self.gpu.dispatch.stack_memory,
                address,
                addressing.cache,
                is_store,
            )?;
        }
        match access {
            Transfer::Store(bytes) if addressing.cache.bypasses_l1() && owner == IdSet::EMPTY => {
                self.thread.pending.land_before_atomic(address..address + length as u64);
                self.gpu.memory.write(address, &bytes[..length])
            }
            Transfer::Load(bytes) => {
                addressing.read.add(owner);
                self.gpu.memory.read(address, &mut bytes[..length])
            }
            Transfer::Store(bytes) => self.thread.pending.store(
                self.gpu.memory,
                Port::Untyped,
                address,
                &bytes[..length],
                owner,
            ),
        }
    }

    /// The stack ID whose memory this is, if the thread may touch it now.
    #[inline]
    pub(super) fn check_rights(
        &self,
        addressing: &Addressing,
        address: u64,
        length: usize,
        lane: usize,
    ) -> Result<IdSet> {
        let thread = &*self.thread;
        if addressing.is_tracing {
            thread.outstanding.check_not_tracing_in(address)?;
        }
        self.gpu.stack_map.owner(address, length, thread.slot.dss, &thread.held_ids, lane)
    }

    pub(super) fn slm(&mut self, usage: Use, offset: u64, length: usize) -> Result<&mut [u8]> {
        let (group, thread) = (&mut self.gpu.group, self.thread.index);
        group.slm.access((thread, group.barrier.passed(thread)), usage, offset & !SLM_TAG, length)
    }

    pub(super) fn scratch(&mut self, offset: u64, length: usize) -> Result<&mut [u8]> {
        let key = self.gpu.options.seed ^ self.gpu.counts.instructions;
        self.thread.scratch.bytes(offset, length, self.gpu.dispatch.scratch_bytes, key)
    }
}

pub(super) fn check_alignment(address: u64, data: DataSize) -> Result<()> {
    let size = data.memory_bytes();
    if address & u64::from(size - 1) == 0 {
        return Ok(());
    }
    Err(Fault::new(FaultKind::Memory, format!("address {address:#x} is not a multiple of {size}")))
}
