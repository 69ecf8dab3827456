//! The questions that the self-test puts to the hardware after its steps.

use xelift::Target;

use super::patches::{self, Patch};
use super::steps::{Embedded, embed};

/// A scene that asks the hardware questions.
pub struct Probe {
    pub scene: Embedded,
    pub patch: Option<Patch>,
    /// The generations that the questions concern.
    pub targets: &'static [Target],
    pub evidence: Evidence,
    pub questions: &'static [Question],
}

/// How a scene's outputs answer.
pub enum Evidence {
    /// Each dword of the output answers one question, and 0 means no.
    Dwords,
    /// The answer is yes if the outputs are the simulator's.
    Agreement,
}

impl Probe {
    const fn new(scene: Embedded, questions: &'static [Question]) -> Self {
        Self { scene, patch: None, targets: &Target::ALL, evidence: Evidence::Dwords, questions }
    }

    const fn patched(self, patch: Patch, evidence: Evidence) -> Self {
        Self { patch: Some(patch), evidence, ..self }
    }

    const fn only_on(self, targets: &'static [Target]) -> Self {
        Self { targets, ..self }
    }

    pub fn applies_to(&self, target: Target) -> bool {
        self.targets.contains(&target)
    }
}

pub struct Question {
    /// Where the hardware sheets have it.
    pub doubt: &'static str,
    pub text: &'static str,
    /// The answer that xelift's code needs. Most of it works with either.
    pub needed: Option<bool>,
}

const fn ask(doubt: &'static str, text: &'static str, needed: Option<bool>) -> Question {
    Question { doubt, text, needed }
}

const RESPONSE_SCENE: Embedded = embed!("selftest/probes", "response.toml": "response.clif");
/// The last is only for Xe-HPG, where 16 lanes take two registers.
const RESPONSE_QUESTIONS: &[Question] = &[
    ask("D2", "Does a synchronous trace write its response register?", None),
    ask("D2", "Is bit 0 of a lane's dword there set just if it has a candidate?", None),
    ask("D2", "Does a trace of 16 lanes also write the next register?", Some(false)),
];

/// Those that go furthest beyond what drivers do are last, since they are the likeliest to hang.
#[rustfmt::skip]
pub const PROBES: &[Probe] = &[
    Probe::new(embed!("selftest/probes", "zeros.toml": "zeros.clif"), &[
        ask("isa 3.3", "Is -0 below +0 in a minimum and a maximum?", Some(true)),
    ]),
    Probe::new(embed!("selftest/probes", "math.toml": "math.clif"), &[
        ask("isa 3.3", "Is a reciprocal ever off by more than 1 ulp?", None),
        ask("isa 3.3", "Is a square root ever off by more than 1 ulp?", None),
        ask("isa 3.3", "Is a reciprocal square root ever off by more than 2 ulp?", None),
        ask("isa 3.2", "Is the reciprocal of a mantissa of all ones too low?", None),
        ask("rules 6", "Does a half with a dword to itself ever widen wrongly?", Some(false)),
    ]),
    Probe::new(embed!("selftest/probes", "traversal.toml": "traversal.clif"), &[
        ask("D10", "Does the nearer of two candidates come first?", None),
        ask("D15", "Does a triangle candidate arrive valid?", None),
        ask("D14", "Does COMMIT end a ray that wants only its first hit?", None),
        ask("D15", "Does a procedural candidate arrive valid?", None),
        ask("D10", "Does a hit at exactly t min count?", None),
        ask("D10", "Does a hit at exactly t max count?", None),
        ask("D10", "Is a triangle whose normal points along the ray in front?", Some(false)),
        ask("D11", "Can the level-1 ray end in another instance than the hit's?", None),
    ]),
    Probe::new(RESPONSE_SCENE, RESPONSE_QUESTIONS)
        .patched(patches::expose_response, Evidence::Dwords).only_on(&[Target::XeHpg]),
    Probe::new(RESPONSE_SCENE, RESPONSE_QUESTIONS.split_at(2).0)
        .patched(patches::expose_response, Evidence::Dwords).only_on(&[Target::Xe2, Target::Xe3]),
    Probe::new(embed!("examples/triangle": "shaders.clif"), &[
        ask("D3", "Does Mesa's fence give the same picture?", None),
    ]).patched(patches::use_mesas_fence, Evidence::Agreement),
    Probe::new(embed!("selftest/probes", "shared.toml": "shared.clif"), &[
        ask("compute 4", "Does shared memory ignore bit 28 of an address?", None),
    ]),
    Probe::new(embed!("selftest/probes", "lanes.toml": "lanes.clif"), &[
        ask("D16", "Has any spawned thread a gap among its lanes?", None),
    ]),
    Probe::new(embed!("selftest/probes", "type.toml": "spawn.clif"), &[
        ask("D6", "Can a spawn by software have the type of an any-hit or intersection shader?", None),
    ]).patched(patches::expose_r0, Evidence::Dwords),
    Probe::new(embed!("selftest/probes", "leaves.toml": "leaves.clif"), &[
        ask("D8", "Is a triangle still met if its geometry index has bits 28:24 set?", None),
        ask("D9", "Does a leaf's second primitive follow if only bit 19 is clear?", None),
        ask("D9", "Does it follow if only bit 31 is clear?", None),
    ]),
    Probe::new(embed!("selftest/probes", "handler.toml": "handler.clif"), &[
        ask("D6", "Does a null any-hit shader spawn the handler?", None),
        ask("rays 4.2", "Does a skipped closest-hit shader spawn the handler?", Some(true)),
        ask("D7", "Are the handler's local arguments relative to its place in the globals?", None),
    ]),
    Probe::new(embed!("selftest/probes", "spawn.toml": "spawn.clif"), &[
        ask("D17", "Does a spawn of 16 lanes take its stack IDs from the second register?", None),
    ]).patched(patches::widen_last_spawn, Evidence::Agreement).only_on(&[Target::XeHpg]),
];
