//! How each variable is indexed and written, which decides where it can live.

use spirv::{GlslStd450Op, Op};

use super::{Module, Role};
use crate::Result;
use crate::spirv::words::{Id, Instruction};

/// What happens to a variable or a pointer parameter, in its function and in the callees.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::spirv) struct Usage {
    /// Whether an index into it is not a constant.
    pub(in crate::spirv) indexed: bool,
    pub(in crate::spirv) writes: Writes,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::spirv) enum Writes {
    #[default]
    Never,
    /// One store of a whole constant, which is how glslang indexes a table.
    Constant(Id),
    /// One store of a whole parameter, which is a table in the calls that pass a constant.
    Parameter(Id),
    /// By one instruction, in the function itself.
    Once,
    Often,
}

/// A pointer that a call passes.
pub(super) struct Argument {
    usage: u32,
    callee: Id,
    index: usize,
}

impl Module<'_> {
    pub(in crate::spirv) fn usage(&self, variable: Id) -> Usage {
        self.usage_index(variable).map_or_else(Usage::default, |index| self.usages[index as usize])
    }

    fn usage_index(&self, pointer: Id) -> Option<u32> {
        self.ids[pointer].usage.checked_sub(1)
    }

    fn usage_mut(&mut self, pointer: Id) -> Option<&mut Usage> {
        self.usage_index(pointer).map(|index| &mut self.usages[index as usize])
    }

    fn is_global(&self, id: Id) -> bool {
        matches!(self.role(id), Role::Global(_))
    }

    pub(super) fn track_variable(&mut self, variable: Id) -> Result<()> {
        self.usages.push(Usage::default());
        self.facts_mut(variable)?.usage = self.usages.len() as u32;
        Ok(())
    }

    pub(super) fn track_usage(
        &mut self,
        inst: Instruction,
        arguments: &mut Vec<Argument>,
    ) -> Result<()> {
        match inst.op {
            Op::Variable | Op::FunctionParameter => {
                self.track_variable(inst.result()?)?;
                self.ids[inst.result()?].is_parameter = inst.op == Op::FunctionParameter;
            }
            Op::AccessChain | Op::InBoundsAccessChain | Op::CopyObject => {
                let base = inst.argument(0)?;
                let usage = self.ids[base].usage;
                let facts = self.facts_mut(inst.result()?)?;
                (facts.usage, facts.is_derived) = (usage, true);
                if !inst.arguments_from(1).all(|index| self.is_global(index))
                    && let Some(usage) = self.usage_mut(base)
                {
                    usage.indexed = true;
                }
            }
            Op::Store => {
                let value = inst.id(1)?;
                let write = match self.ids[value] {
                    _ if self.is_global(value) => Writes::Constant(value),
                    facts if facts.is_parameter => Writes::Parameter(value),
                    _ => Writes::Once,
                };
                self.track_write(inst.id(0)?, write);
            }
            Op::CopyMemory => self.track_write(inst.id(0)?, Writes::Once),
            Op::ExtInst if self.role(inst.id(2)?) == Role::Glsl => {
                let op = GlslStd450Op::from_u32(inst.word(3)?);
                if let Some(GlslStd450Op::Modf | GlslStd450Op::Frexp) = op {
                    self.track_write(inst.id(5)?, Writes::Once);
                }
            }
            Op::FunctionCall => {
                let callee = inst.argument(0)?;
                arguments.extend(inst.arguments_from(1).enumerate().filter_map(|(index, id)| {
                    Some(Argument { usage: self.usage_index(id)?, callee, index })
                }));
            }
            _ => {}
        }
        Ok(())
    }

    fn track_write(&mut self, pointer: Id, write: Writes) {
        let write = if self.ids[pointer].is_derived { Writes::Once } else { write };
        if let Some(usage) = self.usage_mut(pointer) {
            usage.writes = match usage.writes {
                Writes::Never => write,
                _ => Writes::Often,
            };
        }
    }

    /// Adds what happens to each parameter to the variables that are passed for it.
    pub(super) fn spread_usage_to_callers(&mut self, arguments: &[Argument]) {
        let binding = |argument: &Argument| {
            let parameter = self.function(argument.callee).ok()?.parameters.get(argument.index)?;
            Some((self.usage_index(*parameter)?, argument.usage))
        };
        let mut bindings: Vec<(u32, u32)> = arguments.iter().filter_map(binding).collect();
        bindings.sort_unstable();
        let mut changed: Vec<u32> = bindings.iter().map(|&(parameter, _)| parameter).collect();
        changed.dedup();
        while let Some(parameter) = changed.pop() {
            let inner = self.usages[parameter as usize];
            let first = bindings.partition_point(|&(other, _)| other < parameter);
            for &(_, passed) in bindings[first..].iter().take_while(|(p, _)| *p == parameter) {
                let outer = &mut self.usages[passed as usize];
                let before = *outer;
                outer.indexed |= inner.indexed;
                if inner.writes != Writes::Never {
                    outer.writes = Writes::Often;
                }
                changed.extend((*outer != before).then_some(passed));
            }
        }
    }
}
