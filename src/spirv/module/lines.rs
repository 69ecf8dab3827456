//! The source lines of a module, from `OpLine` or from `NonSemantic.Shader.DebugInfo.100`.
//!
//! Debug information changes no result, so an instruction of it that makes no sense is passed over.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use spirv::Op;

use super::{Module, Role};
use crate::debug::{LineTable, SourceFile};
use crate::spirv::words::{Id, Instruction};

/// The numbers of the extended instructions.
const DEBUG_SOURCE: u32 = 35;
const DEBUG_SOURCE_CONTINUED: u32 = 102;
const DEBUG_LINE: u32 = 103;
const DEBUG_NO_LINE: u32 = 104;

/// For SPIR-V 1.0, glslang puts comments about its options before the text, and ends them so.
const PREAMBLE: [&str; 2] = ["// OpModuleProcessed", "#line 1\n"];

#[derive(Default)]
struct Reader {
    /// The name and the text of each file.
    files: Vec<(String, Vec<u8>)>,
    /// The index in `files` for each name's `OpString`, and for each `DebugSource`.
    file_numbers: FxHashMap<Id, u32>,
    /// The file whose text a further instruction can continue.
    continued: Option<u32>,
    rows: Vec<(u32, Option<(u32, u32)>)>,
}

impl Module<'_> {
    /// Reads the instructions from `first` on.
    pub(super) fn read_lines(&self, first: u32) -> LineTable {
        let (mut reader, mut offset) = (Reader::default(), first);
        while let Ok(inst) = Instruction::read_or_skip(&self.words, offset) {
            reader.read(self, inst);
            offset = inst.end();
        }
        let file = |(name, text): (String, Vec<u8>)| {
            let text = String::from_utf8_lossy(&text);
            let body = text.strip_prefix(PREAMBLE[0]).and_then(|it| it.split_once(PREAMBLE[1]));
            let text = body.map_or(&*text, |(_, body)| body);
            SourceFile { name: name.into(), text: (!text.is_empty()).then(|| Arc::from(text)) }
        };
        LineTable { files: reader.files.into_iter().map(file).collect(), rows: reader.rows }
    }

    /// The bytes of an `OpString`.
    pub(in crate::spirv) fn text(&self, id: Id) -> Option<&[u8]> {
        let Role::Text(offset) = self.role(id) else { return None };
        Some(until_zero(self.instruction(offset).ok()?.bytes_from(1)))
    }
}

impl Reader {
    fn read(&mut self, module: &Module, inst: Instruction) -> Option<()> {
        let id = |index| inst.optional(index).map(Id);
        let line = match inst.op {
            Op::Source => return self.begin_text(module, id(2)?, inst.bytes_from(3)),
            Op::SourceContinued => return self.continue_text(inst.bytes_from(0)),
            Op::Line => Some((self.file(module, id(0)?)?, inst.optional(1)?)),
            Op::NoLine | Op::FunctionEnd => None,
            Op::ExtInst if module.role(id(2)?) == Role::DebugInfo => match inst.optional(3)? {
                DEBUG_SOURCE => {
                    let file = self.file(module, id(4)?)?;
                    self.file_numbers.insert(id(1)?, file);
                    return self.begin_text(module, id(4)?, module.text(id(5)?)?);
                }
                DEBUG_SOURCE_CONTINUED => return self.continue_text(module.text(id(4)?)?),
                DEBUG_LINE => {
                    let Role::Global(constant) = module.role(id(5)?) else { return None };
                    let number = module.instruction(constant).ok()?.optional(2)?;
                    Some((*self.file_numbers.get(&id(4)?)?, number))
                }
                DEBUG_NO_LINE => None,
                _ => return None,
            },
            _ => return None,
        };
        self.rows.push((inst.offset, line.filter(|&(_, number)| number > 0)));
        Some(())
    }

    fn file(&mut self, module: &Module, name: Id) -> Option<u32> {
        let text = module.text(name)?;
        Some(*self.file_numbers.entry(name).or_insert_with(|| {
            self.files.push((String::from_utf8_lossy(text).into_owned(), Vec::new()));
            self.files.len() as u32 - 1
        }))
    }

    /// A module that has both kinds of debug information may give a file's text twice.
    fn begin_text(&mut self, module: &Module, name: Id, text: &[u8]) -> Option<()> {
        self.continued = self.file(module, name).filter(|&it| self.files[it as usize].1.is_empty());
        self.continue_text(text)
    }

    fn continue_text(&mut self, text: &[u8]) -> Option<()> {
        self.files[self.continued? as usize].1.extend(until_zero(text));
        Some(())
    }
}

fn until_zero(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}
