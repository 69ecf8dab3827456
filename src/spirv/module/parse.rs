//! The header and the declarations.

use std::borrow::Cow;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::SourceLoc;
use spirv::{AddressingModel, Capability, ExecutionModel, Op, StorageClass};

use super::functions::Scratch;
use super::{EntryPoint, Module, Role, foreign_set, foreign_stage};
use crate::spirv::faults::{Limit, damaged, invalid, unsupported};
use crate::spirv::words::{Instruction, Word, constant_data};
use crate::{Error, ErrorKind, Result, Stage};

const HEADER_WORDS: u32 = 5;
/// Before SPIR-V 1.4, an entry point lists only its inputs and outputs.
const FULL_INTERFACES_SINCE: u8 = 4;

/// The extensions that are supported. Where only a part of one is translated, the rest is refused
/// when an entry point uses it.
const EXTENSIONS: &[&str] = &[
    "SPV_KHR_ray_tracing",
    "SPV_KHR_ray_query",
    "SPV_KHR_ray_cull_mask",
    "SPV_KHR_ray_tracing_position_fetch",
    "SPV_KHR_8bit_storage",
    "SPV_KHR_16bit_storage",
    "SPV_KHR_bfloat16",
    "SPV_KHR_compute_shader_derivatives",
    "SPV_KHR_constant_data",
    "SPV_KHR_device_group",
    "SPV_KHR_expect_assume",
    "SPV_KHR_float_controls",
    "SPV_KHR_float_controls2",
    "SPV_KHR_fma",
    "SPV_KHR_integer_dot_product",
    "SPV_KHR_no_integer_wrap_decoration",
    "SPV_KHR_non_semantic_info",
    "SPV_KHR_physical_storage_buffer",
    "SPV_KHR_relaxed_extended_instruction",
    "SPV_KHR_shader_clock",
    "SPV_KHR_maximal_reconvergence",
    "SPV_KHR_quad_control",
    "SPV_KHR_shader_ballot",
    "SPV_KHR_subgroup_rotate",
    "SPV_KHR_subgroup_uniform_control_flow",
    "SPV_KHR_subgroup_vote",
    "SPV_KHR_storage_buffer_storage_class",
    "SPV_KHR_terminate_invocation",
    "SPV_KHR_untyped_pointers",
    "SPV_KHR_variable_pointers",
    "SPV_KHR_vulkan_memory_model",
    "SPV_KHR_workgroup_memory_explicit_layout",
    "SPV_AMD_texture_gather_bias_lod",
    "SPV_EXT_descriptor_heap",
    "SPV_EXT_descriptor_indexing",
    "SPV_EXT_physical_storage_buffer",
    "SPV_EXT_replicated_composites",
    "SPV_EXT_shader_atomic_float16_add",
    "SPV_EXT_shader_atomic_float_add",
    "SPV_EXT_shader_atomic_float_min_max",
    "SPV_EXT_shader_image_int64",
    "SPV_GOOGLE_decorate_string",
    "SPV_GOOGLE_hlsl_functionality1",
    "SPV_GOOGLE_user_type",
    "SPV_INTEL_shader_integer_functions2",
    "SPV_NV_compute_shader_derivatives",
];

impl<'a> Module<'a> {
    /// Indexes a module of either byte order. The bytes need no alignment.
    ///
    /// This checks the module's frame. A fault inside a type or a function is found when an entry
    /// point that uses it is translated. An error's location is an offset in words.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let words = little_endian_words(bytes)?;
        let header = |index: usize| u32::from_le_bytes(words[index]);
        let at = |index: u32| move |error: Error| error.at_location(SourceLoc::new(index));
        let [_, minor, major, _] = words[1];
        if major != 1 || minor > 6 {
            return Err(at(1)(unsupported(format_args!("SPIR-V {major}.{minor}"))));
        }
        let bound = header(3);
        Limit::IDS.check(bound as usize).map_err(at(3))?;

        let mut module = Module {
            words: Cow::Borrowed(&[]),
            bound,
            ids: SecondaryMap::new(),
            decorations: Vec::with_capacity(32),
            functions: Vec::new(),
            blocks: Vec::new(),
            usages: Vec::with_capacity(32),
            entry_points: Vec::new(),
            foreign_entry_points: Vec::new(),
            execution_modes: Vec::new(),
            first_unsupported: None,
            workgroup_size: None,
            gathers_have_levels: false,
            unlisted_variables: Vec::new(),
            has_strings: false,
            lines: Default::default(),
        };
        module.ids.resize(words.len().min(bound as usize));
        module.index(&words)?;
        module.words = words;
        if module.has_strings {
            module.lines = module.read_lines(HEADER_WORDS).into();
        }
        if minor >= FULL_INTERFACES_SINCE {
            module.unlisted_variables = Vec::new();
        }
        if module.entry_points.is_empty() {
            return Err(at(HEADER_WORDS)(match module.foreign_entry_points.first() {
                Some((name, model)) => foreign_stage(name, *model),
                None => invalid("the module has no entry point"),
            }));
        }
        // Only where there is one entry point is it certain who needs a feature. Otherwise each is
        // refused for the instructions, types and built-ins that it uses.
        let is_alone = module.entry_points.len() + module.foreign_entry_points.len() == 1;
        module.first_unsupported.take().filter(|_| is_alone).map_or(Ok(module), Err)
    }

    fn index(&mut self, words: &[Word]) -> Result<()> {
        let mut scratch = Scratch::default();
        let mut offset = HEADER_WORDS;
        while (offset as usize) < words.len() {
            let inst = Instruction::read_or_skip(words, offset)?;
            let next = match inst.op {
                Op::Function => self.index_function(words, inst, &mut scratch),
                Op::Nop => {
                    let unknown = Instruction::read(words, offset).err();
                    self.first_unsupported = self.first_unsupported.take().or(unknown);
                    Ok(inst.end())
                }
                _ => match self.index_declaration(inst) {
                    Err(error)
                        if error.kind() == ErrorKind::Unsupported && inst.op != Op::MemoryModel =>
                    {
                        self.first_unsupported.get_or_insert(inst.blame(error));
                        Ok(inst.end())
                    }
                    outcome => outcome.map(|()| inst.end()),
                },
            };
            offset = next.map_err(|error| inst.blame(error))?;
        }
        self.execution_modes.sort_unstable();
        self.size_entry_points(&scratch.callees);
        self.spread_usage_to_callers(&scratch.arguments);
        Ok(())
    }

    fn index_declaration(&mut self, inst: Instruction) -> Result<()> {
        match inst.op {
            Op::Name | Op::MemberName | Op::Source | Op::SourceContinued | Op::SourceExtension => {}
            Op::Line | Op::NoLine | Op::ModuleProcessed => {}
            Op::String => {
                self.assign(inst.id(0)?, Role::Text(inst.offset))?;
                self.has_strings = true;
            }
            Op::DecorateString | Op::MemberDecorateString => {}
            Op::ExtInst | Op::ExtInstWithForwardRefsKHR => {}
            Op::DecorationGroup | Op::TypeForwardPointer => {}
            Op::Decorate
            | Op::DecorateId
            | Op::MemberDecorate
            | Op::MemberDecorateIdEXT
            | Op::GroupDecorate
            | Op::GroupMemberDecorate => {
                self.index_decoration(inst)?;
            }
            Op::Capability if inst.word(0)? == constant_data::CAPABILITY => {}
            Op::Capability => {
                let capability = inst.enumerant(0, Capability::from_u32)?;
                self.gathers_have_levels |= capability == Capability::ImageGatherBiasLodAMD;
            }
            Op::Extension => {
                let (name, _) = inst.string(0)?;
                if !EXTENSIONS.contains(&name) {
                    return Err(unsupported(format_args!("the extension {}", name.escape_debug())));
                }
            }
            Op::ExtInstImport => {
                let role = instruction_set(inst.string(1)?.0);
                self.assign(inst.id(0)?, role.unwrap_or(Role::ForeignSet(inst.offset)))?;
                role.ok_or_else(|| foreign_set(inst))?;
            }
            Op::MemoryModel => match inst.enumerant(0, AddressingModel::from_u32)? {
                AddressingModel::Logical | AddressingModel::PhysicalStorageBuffer64 => {}
                model => return Err(unsupported(format_args!("the {model:?} addressing model"))),
            },
            Op::EntryPoint => self.index_entry_point(inst)?,
            Op::ExecutionMode | Op::ExecutionModeId => {
                self.execution_modes.push((inst.word(0)?, inst.offset));
            }
            Op::Variable | Op::UntypedVariableKHR => {
                self.assign(inst.result()?, Role::Variable(inst.offset))?;
                self.track_variable(inst.result()?)?;
                let class = StorageClass::from_u32(inst.word(2)?);
                let is_initialized = inst.optional(3).is_some();
                if class == Some(StorageClass::Private) || is_initialized {
                    self.unlisted_variables.push(inst.result()?);
                }
            }
            op if op.is_type() => {
                self.assign(inst.id(0)?, Role::Global(inst.offset))?;
                self.ids[inst.id(0)?].wide = op == Op::TypeInt && inst.word(1)? == 64;
            }
            op if op.is_constant() || op == Op::Undef => {
                self.assign(inst.result()?, Role::Global(inst.offset))?;
                self.ids[inst.result()?].wide = self.ids[inst.result_type()?].wide;
            }
            _ => return Err(unsupported(format_args!("{inst} outside a function"))),
        }
        Ok(())
    }

    fn index_entry_point(&mut self, inst: Instruction) -> Result<()> {
        let name = inst.string(2)?.0.to_owned();
        let stage = match inst.enumerant(0, ExecutionModel::from_u32)? {
            ExecutionModel::RayGenerationKHR => Stage::RayGen,
            ExecutionModel::ClosestHitKHR => Stage::ClosestHit,
            ExecutionModel::AnyHitKHR => Stage::AnyHit,
            ExecutionModel::MissKHR => Stage::Miss,
            ExecutionModel::IntersectionKHR => Stage::Intersection,
            ExecutionModel::CallableKHR => Stage::Callable,
            ExecutionModel::GLCompute => Stage::Compute,
            model => {
                self.foreign_entry_points.push((name, model));
                return Ok(());
            }
        };
        self.entry_points.push(EntryPoint {
            name,
            stage,
            offset: inst.offset,
            function: inst.id(1)?,
            inlined_words: 0,
        });
        Ok(())
    }
}

fn little_endian_words(bytes: &[u8]) -> Result<Cow<'_, [Word]>> {
    let (words, rest) = bytes.as_chunks::<4>();
    let magic = words.first().map(|&word| u32::from_le_bytes(word));
    let swapped = magic == Some(spirv::MAGIC_NUMBER.swap_bytes());
    if !swapped && magic != Some(spirv::MAGIC_NUMBER) {
        return Err(Error::new(ErrorKind::Syntax, "this is not SPIR-V: its magic number is wrong")
            .with_help("compile the shader first, as `glslc --target-env=vulkan1.2` does")
            .at_location(SourceLoc::new(0)));
    }
    Limit::MODULE_WORDS.check(words.len()).map_err(|e| e.at_location(SourceLoc::new(0)))?;
    if !rest.is_empty() || words.len() < HEADER_WORDS as usize {
        let end = SourceLoc::new(words.len() as u32);
        return Err(damaged("the module is cut short").at_location(end));
    }
    Ok(match swapped {
        true => words.iter().map(|&word| u32::from_be_bytes(word).to_le_bytes()).collect(),
        false => Cow::Borrowed(words),
    })
}

fn instruction_set(name: &str) -> Option<Role> {
    match name {
        "GLSL.std.450" => Some(Role::Glsl),
        "NonSemantic.DebugPrintf" => Some(Role::DebugPrintf),
        _ if name.starts_with("NonSemantic.Shader.DebugInfo.") => Some(Role::DebugInfo),
        "DebugInfo" | "OpenCL.DebugInfo.100" => Some(Role::NonSemantic),
        _ => name.starts_with("NonSemantic.").then_some(Role::NonSemantic),
    }
}
