//! Checks the invariants of the machine IR.

use cranelift_codegen::entity::SecondaryMap;

use super::{
    Body, Class, DST, EdgeValues, Layout, MBlock, MInst, MOp, Operand, Terminator, VFlag, VReg,
};
use crate::analysis::BlockOrder;
use crate::codegen::KernelConfig;
use crate::{Error, ErrorKind, Result};

type Verdict = std::result::Result<(), &'static str>;

fn require(holds: bool, invariant: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(invariant) }
}

pub(crate) fn verify(body: &Body, order: &BlockOrder, config: KernelConfig) -> Result<()> {
    let (definitions, flags) = (SecondaryMap::new(), SecondaryMap::new());
    let mut verifier = Verifier { body, order, config, definitions, flags };
    let mut predecessors = SecondaryMap::<MBlock, u32>::new();
    let targets = body.blocks.values().flat_map(|data| data.terminator.targets());
    targets.for_each(|&target| predecessors[target] += 1);

    for (block, data) in &body.blocks {
        let blame = |place: &dyn std::fmt::Debug, invariant| {
            let message =
                format!("the machine IR is malformed: {invariant}, in {block} at {place:?}");
            Error::new(ErrorKind::Internal, message)
        };
        verifier.parameters(block, &data.parameters).map_err(|it| blame(&data.parameters, it))?;
        let mut accumulator_is_set = false;
        for inst in body.insts[body.range(block)].iter().filter(|inst| inst.op != MOp::Deleted) {
            let is_fed = !inst.reads_accumulator() || std::mem::take(&mut accumulator_is_set);
            accumulator_is_set |= inst.uses_accumulator() && !inst.reads_accumulator();
            require(is_fed, "the accumulator is read before it is written")
                .and_then(|()| verifier.inst(block, inst))
                .map_err(|it| blame(inst, it))?;
        }
        let terminator = &data.terminator;
        verifier
            .terminator(block, terminator, &predecessors)
            .map_err(|it| blame(terminator, it))?;
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Definition {
    block: MBlock,
    /// A bit for each part that has been written so far.
    parts: u128,
}

struct Verifier<'a> {
    body: &'a Body,
    order: &'a BlockOrder,
    config: KernelConfig,
    definitions: SecondaryMap<VReg, Option<Definition>>,
    /// The block that defines each flag, and whether the flag can still be read.
    flags: SecondaryMap<VFlag, Option<(MBlock, bool)>>,
}

impl Verifier<'_> {
    fn parameters(&mut self, block: MBlock, parameters: &EdgeValues) -> Verdict {
        for &vreg in &parameters.vectors {
            require(self.class(vreg) == Class::Vector, "a vector parameter is of another class")?;
            self.write(block, vreg, 1)?;
        }
        parameters.scalars.iter().try_for_each(|dword| {
            let vreg = dword.vreg().filter(|&vreg| self.class(vreg) == Class::Scalar);
            self.write(
                block,
                vreg.ok_or("a scalar parameter is of another class")?,
                1 << (dword.byte / 4),
            )
        })
    }

    fn inst(&mut self, block: MBlock, inst: &MInst) -> Verdict {
        let row_bytes = self.config.row_bytes();
        for (index, operand) in inst.operands().into_iter().enumerate() {
            let Some(vreg) = operand.vreg() else { continue };
            let (class, layout) = (self.class(vreg), self.class(vreg).layout());
            let parts = inst.parts(index, layout, row_bytes);
            let last = layout.place_of(parts.end - 1, row_bytes).0;
            require(last < class.bytes(row_bytes), "an operand lies outside its register")?;
            let is_table = index == 0 && matches!(inst.op, MOp::Indirect { .. });
            match layout {
                Layout::Vectors | Layout::Qwords => require(
                    inst.exec == self.config.masked() || is_table,
                    "an unmasked instruction names a per-lane register",
                ),
                Layout::Scalars => require(
                    index != DST || inst.exec.no_mask,
                    "a masked instruction writes a scalar",
                ),
                Layout::Opaque => Ok(()),
            }?;
            let parts = if layout == Layout::Opaque { 0 } else { parts.map(|it| 1 << it).sum() };
            if index == DST {
                self.write(block, vreg, parts)
            } else {
                self.read(block, vreg, parts)
            }?;
        }
        require(inst.predicate.is_some() == inst.reads_flag.is_some(), "a predicate has no flag")?;
        inst.flag_read().map_or(Ok(()), |flag| self.read_flag(block, flag))?;
        let Some(flag) = inst.flag_written() else { return Ok(()) };
        if let Some(overwritten) = inst.reads_flag.expand() {
            self.flags[overwritten] = Some((block, false));
        }
        require(self.flags[flag].replace((block, true)).is_none(), "a flag is written twice")
    }

    fn terminator(
        &self,
        block: MBlock,
        terminator: &Terminator,
        predecessors: &SecondaryMap<MBlock, u32>,
    ) -> Verdict {
        let lengths = |values: &EdgeValues| (values.vectors.len(), values.scalars.len());
        let arguments = terminator.arguments();
        for &target in terminator.targets() {
            let parameters = &self.body.blocks[target].parameters;
            require(lengths(parameters) == lengths(arguments), "arguments and parameters differ")?;
        }
        if let Terminator::Branch { cond, targets } = terminator {
            require(targets.iter().all(|&it| predecessors[it] == 1), "an edge is critical")?;
            self.read_flag(block, cond.flag)?;
        }
        for &vreg in &arguments.vectors {
            require(self.class(vreg) == Class::Vector, "a vector argument is of another class")?;
            self.read(block, vreg, 1)?;
        }
        arguments.scalars.iter().try_for_each(|dword| self.read_scalar_argument(block, *dword))
    }

    fn read_scalar_argument(&self, block: MBlock, dword: Operand) -> Verdict {
        require(dword.is_uniform(), "a scalar argument differs by lane")?;
        let Some(vreg) = dword.vreg() else { return Ok(()) };
        let has_parts = self.class(vreg).layout() != Layout::Opaque;
        self.read(block, vreg, if has_parts { 1 << (dword.byte / 4) } else { 0 })
    }

    fn class(&self, vreg: VReg) -> Class {
        self.body.vregs[vreg].class
    }

    fn write(&mut self, block: MBlock, vreg: VReg, parts: u128) -> Verdict {
        let definition = self.definitions[vreg].get_or_insert(Definition { block, parts: 0 });
        require(definition.block == block, "a register is written in two blocks")?;
        require(definition.parts & parts == 0, "a part of a register is written twice")?;
        definition.parts |= parts;
        Ok(())
    }

    /// A dominator comes earlier in the layout, so the walk has seen every legal definition.
    fn read(&self, block: MBlock, vreg: VReg, parts: u128) -> Verdict {
        let definition = self.definitions[vreg].filter(|it| it.parts & parts == parts);
        let home = definition.ok_or("a register is read before it is written")?.block;
        let [from, to] = [home, block].map(|it| &self.body.blocks[it]);
        require(
            home == block || !from.is_edge && self.order.dominates(from.position, to.position),
            "a definition does not dominate its use",
        )
    }

    fn read_flag(&self, block: MBlock, flag: VFlag) -> Verdict {
        require(self.flags[flag] == Some((block, true)), "a flag is read where it has no value")
    }
}
