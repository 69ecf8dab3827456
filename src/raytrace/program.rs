//! What lowering gives: kernels, and the KSPs that lead into them.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::header::Channel;
use super::separate::Frames;
use super::sites::SiteId;
use crate::abi::GlobalsLayout;
use crate::abi::layout::{self, record};
use crate::debug::SiteTable;
use crate::lower::ConstantPool;
use crate::{BindingUse, Error, ErrorKind, Link, PipelineFlags, Shader, ShaderId};

/// Something that a kernel start pointer (KSP) can point to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Start {
    /// The call-stack handler, which the hardware spawns in place of a null shader.
    Handler,
    /// A shader that only returns, which software spawns in place of a null one.
    Empty(Channel),
    Shader(ShaderId),
    /// An intersection shader with an any-hit shader inlined.
    Procedural {
        intersection: ShaderId,
        any_hit: ShaderId,
    },
    /// The code after a trace or a call.
    Resume(SiteId),
}

/// A kernel, before the passes that each kernel goes through by itself.
pub(crate) struct KernelSource {
    pub shader: Shader,
    /// What each entrance of the kernel starts.
    pub starts: Vec<Start>,
    /// The shaders that the code comes from.
    pub shaders: Vec<ShaderId>,
}

impl KernelSource {
    pub(super) fn whole(id: ShaderId, shader: Shader) -> Self {
        Self { shader, starts: vec![Start::Shader(id)], shaders: vec![id] }
    }

    /// Says which shader is at fault, if the kernel has only one.
    pub(crate) fn blame(&self, error: Error) -> Error {
        if let [only] = self.shaders[..] { error.in_shader(only.index()) } else { error }
    }
}

/// What a lowered pipeline has besides its kernels.
pub(crate) struct Program {
    /// The KSPs of each group's identifier.
    pub groups: Vec<[Option<Start>; 4]>,
    pub layout: Arc<GlobalsLayout>,
    pub binding_uses: Vec<BindingUse>,
    pub constants: ConstantPool,
    /// What the kernels' source locations refer to.
    pub site_table: SiteTable,
    /// For a library, only what its hand-written shaders need.
    pub sw_stack_bytes: u32,
    pub linkage: Linkage,
}

/// What linking has to know of a library's shaders.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Linkage {
    pub flags: PipelineFlags,
    pub frames: Frames,
    /// Whether a ray-tracing shader follows the protocol by hand.
    pub has_hand_written: bool,
    /// The first shader that returns to a managed caller, and its name.
    pub returning: Option<(ShaderId, String)>,
}

impl Linkage {
    pub(crate) fn no_managed_caller(shader: &str) -> Error {
        let message =
            format!("{shader} returns while it owns its stack ID, and has no managed caller");
        Error::new(ErrorKind::Protocol, message).with_help(
            "end it with a trace, a spawn or a release, as its hand-written callers need",
        )
    }
}

/// For each name, the one to take in its place. The first of equal names stays, and later ones get
/// `_2`, `_3` and so on.
pub(crate) fn make_names_unique(names: &[impl AsRef<str>]) -> impl Iterator<Item = Option<String>> {
    let mut uses: FxHashMap<&str, u32> = names.iter().map(|name| (name.as_ref(), 0)).collect();
    names.iter().map(AsRef::as_ref).map(move |name| {
        let numbers = uses[name] + 1..;
        let candidates =
            numbers.map(|number| (number, (number > 1).then(|| format!("{name}_{number}"))));
        let is_free = |(_, new): &(u32, Option<String>)| {
            new.as_deref().is_none_or(|it| !uses.contains_key(it))
        };
        let (number, new) = { candidates }.find(is_free).expect("the numbers outlast the names");
        uses.insert(name, number);
        new
    })
}

impl Start {
    pub(crate) fn shader(self) -> Option<ShaderId> {
        match self {
            Self::Shader(shader) | Self::Procedural { intersection: shader, .. } => Some(shader),
            _ => None,
        }
    }

    /// Where the globals hold the KSP, unless shader records hold it.
    pub(crate) fn offset_in_globals(self, globals: &GlobalsLayout, link: Link) -> Option<u32> {
        match self {
            Self::Handler => Some(layout::globals::CALL_STACK_HANDLER),
            Self::Empty(Channel::Ray) => Some(layout::globals::EMPTY_MISS),
            Self::Empty(Channel::Callable) => Some(layout::globals::EMPTY_CALLABLE),
            Self::Resume(site) if link == Link::Whole => {
                Some(globals.continuations + site * record::KSP_BYTES)
            }
            Self::Shader(_) | Self::Procedural { .. } | Self::Resume(_) => None,
        }
    }
}

/// The hardware gives the handler the type of the shader that was null: 0 for any hit, 1 for
/// closest hit, 2 for miss and 3 for intersection.
const SHADER_TYPES: u32 = 4;

/// What an entrance's stub leaves for the kernel, unless it is the handler's, which leaves the
/// shader type.
pub(crate) fn selector(entrance: usize) -> u32 {
    SHADER_TYPES + entrance as u32
}
