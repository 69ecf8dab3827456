//! Tells an [`Observer`](xelift_device::Observer) what messages do.

use xelift_device::{AccessKind, Event, Image, Space, Texel};

use super::Delivery;
use super::lsc::AddressSpace;
use crate::eu::lanes_of;
use crate::fault::Result;

impl Delivery<'_, '_> {
    /// The thread's lanes for which a lane of the message acts. An unmasked one serves all that are
    /// active.
    #[inline]
    fn served_by(&self, lane: usize) -> u32 {
        match self.step.exec.no_mask {
            true => self.thread.active_lanes(),
            false => 1 << (usize::from(self.step.exec.first_lane) + lane),
        }
    }

    #[inline]
    pub(super) fn is_followed(&self, lane: usize) -> bool {
        self.thread.followed != 0 && self.thread.followed & self.served_by(lane) != 0
    }

    /// Reports an event that every invocation reports.
    pub(super) fn report(&mut self, lane: usize, event: Event) -> Result<()> {
        self.report_for(self.served_by(lane), event)
    }

    pub(super) fn report_if_followed(&mut self, lane: usize, event: Event) -> Result<()> {
        self.report_for(self.served_by(lane) & self.thread.followed, event)
    }

    fn report_for(&mut self, lanes: u32, event: Event) -> Result<()> {
        lanes_of(lanes).try_for_each(|lane| {
            self.gpu.report(self.instruction, self.thread.invocations[lane], event)
        })
    }

    #[inline]
    pub(super) fn report_access(
        &mut self,
        lane: usize,
        (space, address): (AddressSpace, u64),
        kind: AccessKind,
        bytes: &[u8],
    ) -> Result<()> {
        if self.observed == 0 {
            return Ok(());
        }
        let (space, address) = match space {
            AddressSpace::Flat => (Space::Global, address),
            AddressSpace::Buffer { address: base, .. } => {
                (Space::Global, base.wrapping_add(address))
            }
            AddressSpace::Scratch => (Space::Scratch, address),
            AddressSpace::Slm => (Space::Shared, address),
        };
        let event = Event::Access { space, address, kind, bytes };
        self.report_for(self.served_by(lane) & self.observed, event)
    }

    #[inline]
    pub(super) fn report_texel(
        &mut self,
        lane: usize,
        (image, position): (&Image, Option<[u32; 3]>),
        kind: AccessKind,
        texel: Texel,
    ) -> Result<()> {
        if !self.is_followed(lane) {
            return Ok(());
        }
        let (image, is_integer) = (image.address, image.format.is_integer());
        self.report_if_followed(lane, Event::Texel { image, position, kind, texel, is_integer })
    }
}
