//! Compiles and links compute and ray-tracing pipelines.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use ash::vk;
use xelift::runtime::Program;
use xelift::spirv::{Module, Source, Specialization};
use xelift::{
    CompileOptions, CompiledPipeline, Compiler, Group, Key, Library, Linker, PipelineFlags, Stage,
};

use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::lock;

/// A shader group handle, which starts a shader record.
pub type Handle = [u8; 32];

#[derive(Clone)]
pub struct Shader {
    pub code: Arc<[u8]>,
    pub entry: String,
    pub stage: Stage,
    /// The bytes of each specialization constant, by its ID.
    pub constants: BTreeMap<u32, Vec<u8>>,
}

#[derive(Clone, Copy, Debug)]
pub enum GroupShaders {
    General(u32),
    /// The closest-hit, any-hit and intersection shader, or `vk::SHADER_UNUSED_KHR`.
    Hit([u32; 3]),
}

impl GroupShaders {
    fn indices(&self) -> &[u32] {
        match self {
            Self::General(index) => std::slice::from_ref(index),
            Self::Hit(indices) => indices,
        }
    }
}

/// All that goes into a pipeline.
pub struct Description {
    pub compiler: Compiler,
    /// The pipeline's own, and then those of its libraries, which its groups can use too.
    pub shaders: Vec<Shader>,
    pub groups: Vec<GroupShaders>,
    pub layout: xelift::PipelineLayout,
    pub flags: vk::PipelineCreateFlags,
    pub max_recursion_depth: u32,
    pub libraries: Vec<Arc<Pipeline>>,
}

pub struct Pipeline {
    /// `None` for a library.
    pub program: Option<Program>,
    /// What linking it brings in, in the order of its groups.
    libraries: Vec<Library>,
    /// The handle of each group.
    ///
    /// A library's code has another address in each pipeline that it is linked into, yet Vulkan keeps
    /// its handles. So those are tokens, which a launch replaces. All others are the hardware's own.
    pub handles: Vec<Handle>,
    /// The hardware's identifier for each token.
    pub identifiers: HashMap<Handle, Handle>,
    pub source: PipelineSource,
}

/// What a pipeline has been made of, its libraries included.
pub struct PipelineSource {
    pub shaders: Vec<Shader>,
    /// The shaders of each group.
    pub groups: Vec<Vec<Shader>>,
    pub options: CompileOptions,
    pub flags: PipelineFlags,
    pub max_recursion_depth: u32,
    /// Whether a shader can reach memory that no descriptor has.
    pub follows_addresses: bool,
    /// Whether a shader can reach a top level that no descriptor has.
    pub traces_by_address: bool,
}

const OP_CAPABILITY: u32 = 17;
const OP_CONVERT_U_TO_ACCELERATION_STRUCTURE: u32 = 4447;
const PHYSICAL_STORAGE_BUFFER_ADDRESSES: u32 = 5347;

impl Shader {
    /// Whether it can tell how many lanes a subgroup has.
    pub fn uses_subgroups(&self) -> bool {
        // `GroupNonUniform` and its extensions, `SubgroupBallotKHR`, `SubgroupVoteKHR`, and rotation.
        self.capabilities().any(|it| matches!(it, 61..=68 | 4423 | 4431 | 6026))
    }

    fn has_pointers(&self) -> bool {
        self.capabilities().any(|it| it == PHYSICAL_STORAGE_BUFFER_ADDRESSES)
    }

    fn traces_by_address(&self) -> bool {
        self.instructions().any(|(opcode, _)| opcode == OP_CONVERT_U_TO_ACCELERATION_STRUCTURE)
    }

    fn capabilities(&self) -> impl Iterator<Item = u32> {
        self.instructions().take_while(|it| it.0 == OP_CAPABILITY).map(|it| it.1)
    }

    /// The opcode of each instruction, and the word after it.
    fn instructions(&self) -> impl Iterator<Item = (u32, u32)> {
        const HEADER_WORDS: usize = 5;
        let word =
            |index: usize| self.code.as_chunks().0.get(index).map(|it| u32::from_le_bytes(*it));
        let next = move |&at: &usize| Some(at + (word(at)? as usize >> 16).max(1));
        let starts = std::iter::successors(Some(HEADER_WORDS), next);
        starts.map_while(move |at| Some((word(at)? & 0xFFFF, word(at + 1)?)))
    }

    fn specializations(&self) -> Vec<Specialization> {
        let bits = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &it| bits << 8 | u64::from(it));
        self.constants.iter().map(|(&id, bytes)| Specialization { id, bits: bits(bytes) }).collect()
    }
}

impl Description {
    /// Gives the pipeline, and whether all its code came from the cache or from libraries.
    pub fn build(
        &self,
        cache: Option<&Mutex<Cache>>,
        load: impl FnOnce(CompiledPipeline) -> Result<Program>,
    ) -> Result<(Pipeline, bool)> {
        let is_library = self.flags.contains(vk::PipelineCreateFlags::LIBRARY_KHR);
        let (mut libraries, mut is_cached, mut program) = (Vec::new(), true, None);
        if !is_library && self.libraries.is_empty() {
            let compiled;
            (compiled, is_cached) = self.cached(
                cache,
                Compiler::compile,
                CompiledPipeline::to_bytes,
                CompiledPipeline::from_bytes,
            )?;
            program = Some(load(compiled)?);
        } else {
            if !self.groups.is_empty() {
                let own;
                (own, is_cached) = self.cached(
                    cache,
                    Compiler::compile_library,
                    Library::to_bytes,
                    Library::from_bytes,
                )?;
                libraries.push(own);
            }
            libraries.extend(self.libraries.iter().flat_map(|it| it.libraries.iter().cloned()));
            if !is_library {
                program = Some(load(self.link(&libraries)?)?);
            }
        }

        let tokens = self.libraries.iter().flat_map(|it| it.handles.iter().copied());
        let (handles, identifiers) = match &program {
            None => {
                (self.groups.iter().map(|_| new_token()).chain(tokens).collect(), HashMap::new())
            }
            Some(program) => {
                let all = program.compiled().groups().map(|group| program.identifier(group));
                let mut own = all.collect::<Result<Vec<_>, _>>()?;
                let identifiers = tokens.clone().zip(own.split_off(self.groups.len())).collect();
                (own.into_iter().chain(tokens).collect(), identifiers)
            }
        };
        Ok((
            Pipeline { program, libraries, handles, identifiers, source: self.source() },
            is_cached,
        ))
    }

    fn shaders_of(&self, group: &GroupShaders) -> impl Iterator<Item = (u32, &Shader)> {
        group.indices().iter().filter_map(|&it| Some((it, self.shaders.get(it as usize)?)))
    }

    /// The shaders of the pipeline's own groups, by their indices.
    fn compiled_shaders(&self) -> BTreeMap<u32, &Shader> {
        self.groups.iter().flat_map(|it| self.shaders_of(it)).collect()
    }

    fn source(&self) -> PipelineSource {
        let own = self.groups.iter().map(|it| self.shaders_of(it).map(|it| it.1.clone()).collect());
        let linked = self.libraries.iter().flat_map(|it| it.source.groups.iter().cloned());
        let traces_by_address = self.shaders.iter().any(Shader::traces_by_address);
        PipelineSource {
            shaders: self.shaders.clone(),
            groups: own.chain(linked).collect(),
            options: self.compiler.options(),
            flags: self.traversal_flags(),
            max_recursion_depth: self.max_recursion_depth,
            follows_addresses: traces_by_address || self.shaders.iter().any(Shader::has_pointers),
            traces_by_address,
        }
    }

    fn traversal_flags(&self) -> PipelineFlags {
        let (mut flags, has) = (PipelineFlags::default(), |flag| self.flags.contains(flag));
        flags.skip_aabbs = has(vk::PipelineCreateFlags::RAY_TRACING_SKIP_AABBS_KHR);
        flags.skip_triangles = has(vk::PipelineCreateFlags::RAY_TRACING_SKIP_TRIANGLES_KHR);
        flags
    }

    fn link(&self, libraries: &[Library]) -> Result<CompiledPipeline> {
        let mut linker = Linker::new(self.compiler.target());
        linker.max_recursion_depth = self.max_recursion_depth;
        for library in libraries {
            linker.add(library.clone())?;
        }
        Ok(linker.link()?)
    }

    fn cached<T>(
        &self,
        cache: Option<&Mutex<Cache>>,
        compile: fn(&Compiler, &xelift::Pipeline) -> xelift::Result<T>,
        store: fn(&T, Key) -> Vec<u8>,
        open: fn(&[u8]) -> xelift::Result<(T, Key)>,
    ) -> Result<(T, bool)> {
        let cache = cache.map(|cache| (cache, self.key()));
        let stored = cache.and_then(|(cache, key)| lock(cache).0.get(&key.to_bytes()).cloned());
        // An entry that is damaged, or from another version, is a miss.
        if let Some((found, _)) = stored.and_then(|bytes| open(&bytes).ok()) {
            return Ok((found, true));
        }
        if self.flags.contains(vk::PipelineCreateFlags::FAIL_ON_PIPELINE_COMPILE_REQUIRED) {
            return Err(vk::Result::PIPELINE_COMPILE_REQUIRED.into());
        }
        let compiled = compile(&self.compiler, &self.translate()?)?;
        if let Some((cache, key)) = cache {
            lock(cache).0.insert(key.to_bytes(), store(&compiled, key).into());
        }
        Ok((compiled, false))
    }

    fn key(&self) -> Key {
        use vk::PipelineCreateFlags as Flags;
        let Self { groups, layout, max_recursion_depth, .. } = self;
        let relevant = Flags::LIBRARY_KHR
            | Flags::RAY_TRACING_SKIP_AABBS_KHR
            | Flags::RAY_TRACING_SKIP_TRIANGLES_KHR;
        let shaders = self.compiled_shaders();
        let entries =
            Vec::from_iter(shaders.values().map(|it| (&it.entry, it.stage, &it.constants)));
        let linking = (self.flags & relevant, self.libraries.is_empty(), max_recursion_depth);
        let rest = format!("{:?}", (entries, groups, layout, linking));
        self.compiler.key_of_sources(shaders.values().map(|it| &*it.code).chain([rest.as_bytes()]))
    }

    fn translate(&self) -> Result<xelift::Pipeline> {
        let used = self.compiled_shaders();
        let modules = used.values().map(|it| Module::parse(&it.code));
        let modules = modules.collect::<Result<Vec<_>, _>>()?;
        let constants = Vec::from_iter(used.values().map(|it| it.specializations()));
        let sources =
            used.values().zip(&modules).zip(&constants).map(|((shader, module), constants)| {
                let entry = module.entry_point(&shader.entry, shader.stage)?;
                Ok(Source::new(module, entry).with_constants(constants))
            });
        let mut pipeline = xelift::Pipeline::new();
        let shaders = pipeline.add_spirv(&self.compiler, &sources.collect::<Result<Vec<_>>>()?)?;
        let shaders = BTreeMap::from_iter(used.into_keys().zip(shaders));
        let shader = |index: u32| shaders.get(&index).copied();
        for &group in &self.groups {
            pipeline.add_group(match group {
                GroupShaders::General(index) => Group::General(
                    shader(index).ok_or_else(|| Error::new("a general group has no shader"))?,
                ),
                GroupShaders::Hit(indices) => {
                    let [closest_hit, any_hit, intersection] = indices.map(shader);
                    Group::Hit { closest_hit, any_hit, intersection }
                }
            });
        }
        pipeline.flags = self.traversal_flags();
        pipeline.max_recursion_depth = self.max_recursion_depth;
        pipeline.layout = Some(self.layout.clone());
        Ok(pipeline)
    }
}

/// A handle that is neither another token nor an identifier, whose first byte is never 0xFF.
fn new_token() -> Handle {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let mut token = [0xFF; 32];
    token[24..].copy_from_slice(&NEXT.fetch_add(1, Ordering::Relaxed).to_le_bytes());
    token
}
