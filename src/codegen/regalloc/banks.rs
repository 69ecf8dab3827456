//! regalloc2 has at most 64 registers in a class, so a kernel that needs more uses two or three classes
//! as banks of the same thing. This picks each value's bank.

use cranelift_codegen::entity::SecondaryMap;

use crate::codegen::live_ranges::{Active, LiveRange};
use crate::codegen::mir::{Body, Terminator, VReg};

/// A parameter and its arguments have to share a bank, so it is chosen once for each such web.
pub(super) struct Banks {
    /// The webs, as a union-find forest.
    parents: SecondaryMap<VReg, Option<VReg>>,
    chosen: SecondaryMap<VReg, Option<usize>>,
    live: Vec<Active<()>>,
}

impl Banks {
    pub(super) fn new(body: &Body, count: usize) -> Self {
        let mut banks = Self {
            parents: SecondaryMap::new(),
            chosen: SecondaryMap::new(),
            live: Vec::from_iter((0..count).map(|_| Active::default())),
        };
        for data in body.blocks.values() {
            let Terminator::Jump { target, arguments } = &data.terminator else { continue };
            for (&argument, &parameter) in
                arguments.vectors.iter().zip(&body.blocks[*target].parameters.vectors)
            {
                let (argument, parameter) = (banks.root(argument), banks.root(parameter));
                if argument != parameter {
                    banks.parents[argument] = Some(parameter);
                }
            }
        }
        banks
    }

    /// The bank with the fewest live values, unless the web has one. Ranges come by ascending start.
    pub(super) fn choose(&mut self, range: &LiveRange) -> usize {
        self.live.iter_mut().for_each(|live| live.advance_to(range, drop));
        let emptiest = (0..self.live.len()).min_by_key(|&bank| self.live[bank].len());
        let root = self.root(range.vreg);
        let bank = *self.chosen[root].get_or_insert(emptiest.unwrap_or(0));
        self.live[bank].add(range, ());
        bank
    }

    fn root(&mut self, mut vreg: VReg) -> VReg {
        while let Some(parent) = self.parents[vreg] {
            self.parents[vreg] = self.parents[parent].or(Some(parent));
            vreg = parent;
        }
        vreg
    }
}
