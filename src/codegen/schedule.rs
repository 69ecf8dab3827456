//! Orders each block's instructions so that the thread stalls less.
//!
//! Instructions are taken in program order, and each goes to the first free cycle at which its
//! operands are ready. So loads rise as far as they can, and later work fills the latencies of
//! earlier work. This runs after allocation: it cannot cause a spill, and since registers are reused
//! in rotation, few false dependencies hold it back.

use super::def_use::{DefUse, RESOURCES, for_each_bit};
use super::emit::BlockCode;
use crate::analysis::AliasSet;
use crate::isa::{AluOp, Inst, Operation, Place, Reg};

type Cycle = u32;

/// Estimates, from isa.md 11.
const ALU_LATENCY: Cycle = 11;
const FLAG_LATENCY: Cycle = 16;
const MATH_LATENCY: Cycle = 21;
const SOURCES_FREE: Cycle = 12;
const MESSAGE_LATENCY: Cycle = 50;
const SLOW_MESSAGE_LATENCY: Cycle = 210;

#[derive(Default)]
pub(crate) struct Scheduler {
    /// A bit for each cycle of the block in which an instruction starts.
    taken: Vec<u64>,
    /// For each cycle that is taken, the instruction that starts in it.
    starting: Vec<u32>,
}

/// When things can next be done, in cycles from the start of the kernel.
struct Clock {
    readable: [Cycle; RESOURCES],
    writable: [Cycle; RESOURCES],
    loadable: [Cycle; AliasSet::COUNT],
    storable: [Cycle; AliasSet::COUNT],
    /// Nothing may start before this.
    floor: Cycle,
    /// Everything so far has started before this.
    end: Cycle,
}

impl Scheduler {
    /// Permutes `blocks.order` within each block.
    pub(crate) fn run(&mut self, blocks: &mut BlockCode) {
        let never = [0; RESOURCES];
        let mut clock = Clock {
            readable: never,
            writable: never,
            loadable: [0; AliasSet::COUNT],
            storable: [0; AliasSet::COUNT],
            floor: 0,
            end: 0,
        };
        for range in blocks.ranges.values() {
            let start = clock.end;
            clock.floor = start;
            self.taken.clear();
            for index in range.clone() {
                let (inst, def_use) =
                    (&blocks.insts[index as usize], &blocks.def_uses[index as usize]);
                let cycle = self.take(clock.earliest(def_use) - start);
                clock.start(start + cycle, inst, def_use);
                self.starting[cycle as usize] = index;
            }
            let mut next = range.start as usize;
            for_each_bit(&self.taken, |cycle| {
                blocks.order[next] = self.starting[cycle];
                next += 1;
            });
        }
    }

    fn take(&mut self, earliest: Cycle) -> Cycle {
        let (mut word, mut too_early) = (earliest as usize / 64, (1 << (earliest % 64)) - 1);
        loop {
            if word >= self.taken.len() {
                self.taken.resize(word + 1, 0);
                self.starting.resize(self.starting.len().max(64 * (word + 1)), 0);
            }
            let bit = (self.taken[word] | too_early).trailing_ones();
            if bit < 64 {
                self.taken[word] |= 1 << bit;
                return 64 * word as Cycle + bit;
            }
            (word, too_early) = (word + 1, 0);
        }
    }
}

impl Clock {
    fn earliest(&self, def_use: &DefUse) -> Cycle {
        let mut earliest = if def_use.is_pinned { self.end } else { self.floor };
        def_use.reads.for_each(|resource| earliest = earliest.max(self.readable[resource]));
        def_use.writes.for_each(|resource| earliest = earliest.max(self.writable[resource]));
        def_use.memory.map_or(earliest, |memory| {
            let allowed = if memory.only_reads { &self.loadable } else { &self.storable };
            memory.aliases.indices().fold(earliest, |earliest, space| earliest.max(allowed[space]))
        })
    }

    fn start(&mut self, cycle: Cycle, inst: &Inst, def_use: &DefUse) {
        let (next, memory) = (cycle + 1, def_use.memory);
        let (sources_free, ready) = match (memory, &inst.op) {
            (Some(it), _) if it.is_slow => (cycle + SOURCES_FREE, cycle + SLOW_MESSAGE_LATENCY),
            (Some(_), _) => (cycle + SOURCES_FREE, cycle + MESSAGE_LATENCY),
            (None, Operation::Alu(alu)) => match (alu.op, alu.dst.place) {
                (AluOp::Math(_), _) => (next, cycle + MATH_LATENCY),
                (_, Place::Direct { reg: Reg::Null | Reg::Address, .. }) => {
                    (next, cycle + FLAG_LATENCY)
                }
                // The instruction that reads it follows in the same pipe, without a wait.
                (_, Place::Direct { reg: Reg::Accumulator(_), .. }) => (next, next),
                _ => (next, cycle + ALU_LATENCY),
            },
            _ => (next, next),
        };
        def_use.reads.for_each(|resource| {
            self.writable[resource] = self.writable[resource].max(sources_free)
        });
        def_use.writes.for_each(|resource| {
            self.readable[resource] = self.readable[resource].max(ready);
            self.writable[resource] = if memory.is_some() { ready } else { next };
        });
        if let Some(memory) = memory {
            for space in memory.aliases.indices() {
                self.storable[space] = self.storable[space].max(next);
                if !memory.only_reads {
                    self.loadable[space] = next;
                }
            }
        }
        self.end = self.end.max(next);
        if def_use.is_pinned {
            self.floor = next;
        }
    }
}
