//! Random control flow with stores, fences and messages, and whether it obeys the stack-ID rules.

use std::fmt::Write;

use arbitrary::{Result, Unstructured};

use crate::{MemoryRegion, Module, Shader, Stage};

const DECLARATIONS: &str = r#"
    ss0 = explicit_slot 8
    region0 = 0 "application"
    fn0 = %xe_global_ptr() -> i64
    fn1 = %xe_sw_stack_ptr() -> i64
    fn2 = %xe_sync_stack_ptr() -> i64
    fn3 = %xe_fence()
    fn4 = %xe_trace_sync(i64, i32)
    fn5 = %xe_trace_async(i64, i32)
    fn6 = %xe_btd_spawn(i64, i64)
    fn7 = %xe_stack_id_release()
    fn8 = %xe_stack_id_release_if(i8)
    fn9 = %xe_image_store(i32, i32, i32, i32, i32, i32, i32, i32, i32)
block0:
    v0 = call fn0()
    v1 = call fn1()
    v2 = call fn2()
    v3 = stack_addr.i64 ss0
    v4 = load.i64 v0
    v5 = iconst.i32 1
    v6 = iconst.i8 0
    v7 = iconst.i8 1
    jump block1(v7)
"#;

const REGIONS: [MemoryRegion; 5] = {
    use MemoryRegion::*;
    [SwStack, SyncStack, Application, Unknown, Private]
};

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Store(MemoryRegion),
    /// An instruction that any lane may run.
    Free(&'static str),
    /// One that gives the ID away.
    Give(&'static str),
    /// Releases in the lanes that still own their ID.
    Settle,
    TrapIf,
}

struct Block {
    steps: Vec<Step>,
    /// With none it returns or traps.
    targets: Vec<usize>,
    traps: bool,
    is_divergent: bool,
    is_cold: bool,
    /// Whether owners reach it, and whether other lanes do.
    reached_by: [bool; 2],
}

impl Block {
    fn gives(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Give(_) | Step::Settle))
    }
}

pub(super) struct Kernel {
    pub shader: Shader,
    pub is_valid: bool,
    /// The region of all its stores, if they have just one.
    pub only_region: Option<MemoryRegion>,
}

pub(super) fn generate(u: &mut Unstructured) -> Result<Kernel> {
    let stage = *u.choose(&[Stage::RayGen, Stage::RayGenContinuation, Stage::Miss])?;
    let only_region = u.ratio(1, 2)?.then_some(*u.choose(&REGIONS[..3])?);
    let count = u.int_in_range(1..=12)?;
    // Unless a kernel is careless, the blocks from `tail` on have no use for the ID.
    let (tail, is_careless) = (u.int_in_range(1..=count)?, u.ratio(1, 8)?);

    let mut blocks = Vec::new();
    for index in 0..count {
        let has_id = index < tail || is_careless;
        let mut steps = Vec::new();
        for _ in 0..u.int_in_range(0..=3)? {
            steps.push(match (u.int_in_range(0..=11)?, only_region) {
                (0, _) => Step::Free("call fn3()"),
                (1 | 2, _) => Step::Free("call fn4(v0, v5)"),
                (3, _) => Step::TrapIf,
                (4, None) => Step::Free("call fn9(v5, v5, v5, v5, v5, v5, v5, v5, v5)"),
                _ => Step::Store(only_region.unwrap_or(*u.choose(&REGIONS)?)),
            });
        }
        steps.retain(|&step| has_id || step != Step::Store(MemoryRegion::SwStack));
        let gives = has_id && index > 0 && u.ratio(1, 3)?;
        if gives {
            steps.push(Step::Give(u.choose(&[
                "call fn5(v0, v5)",
                "call fn6(v0, v4)",
                "call fn7()",
            ])?));
        } else if !has_id && u.ratio(1, 4)? {
            steps.push(Step::Settle);
        }

        let lowest = if !is_careless && (gives || index >= tail) { tail } else { 0 };
        let mut targets = Vec::new();
        for _ in 0..*u.choose(&[2, 1, 2, 2, 3, 1, 0])? {
            let lowest = if u.ratio(3, 4)? { lowest.max(index + 1) } else { lowest };
            if lowest < count {
                targets.push(u.int_in_range(lowest..=count - 1)?);
            }
        }
        let traps = u.ratio(1, if stage.is_raygen() { 6 } else { 2 })?;
        let (is_divergent, is_cold) = (u.arbitrary()?, u.ratio(1, 8)?);
        blocks.push(Block { steps, targets, traps, is_divergent, is_cold, reached_by: [false; 2] });
    }

    let is_valid = explore(&mut blocks, stage);
    let mut text = format!("function %f() {{\n; stage: {stage}{DECLARATIONS}");
    blocks.iter().enumerate().for_each(|(index, block)| write_block(&mut text, index + 1, block));
    let shader = Module::parse(&(text + "}")).unwrap().shaders.remove(0);
    Ok(Kernel { shader, is_valid, only_region })
}

/// Fills in `reached_by`, and says whether every path obeys the rules.
fn explore(blocks: &mut [Block], stage: Stage) -> bool {
    let (mut is_valid, mut work) = (true, vec![(0, true)]);
    while let Some((index, mut owns)) = work.pop() {
        let block = &mut blocks[index];
        if std::mem::replace(&mut block.reached_by[usize::from(!owns)], true) {
            continue;
        }
        for &step in &block.steps {
            is_valid &= owns || !matches!(step, Step::Give(_) | Step::Store(MemoryRegion::SwStack));
            owns &= !matches!(step, Step::Give(_) | Step::Settle);
        }
        let returns = block.targets.is_empty() && !block.traps;
        is_valid &= !(owns && returns) || stage.is_raygen();
        work.extend(block.targets.iter().map(|&target| (target, owns)));
    }
    is_valid
}

/// Each block's parameter says whether the lane owns its ID. Each condition is loaded afresh.
fn write_block(text: &mut String, n: usize, block: &Block) {
    let mut line = |line: &str| writeln!(text, "{line}").unwrap();
    line(&format!("block{n}(v{n}0: i8){}:", if block.is_cold { " cold" } else { "" }));
    let source = if block.is_divergent { "v3" } else { "v0" };
    for (k, &step) in (2..).zip(&block.steps) {
        line(&match step {
            Step::Store(MemoryRegion::SwStack) => "store v5, v1".to_owned(),
            Step::Store(MemoryRegion::SyncStack) => "store v5, v2".to_owned(),
            Step::Store(MemoryRegion::Private) => "store v5, v3".to_owned(),
            Step::Store(MemoryRegion::Application) => "store region0 v5, v4".to_owned(),
            Step::Store(_) => "store v5, v4".to_owned(),
            Step::Free(call) | Step::Give(call) => call.to_owned(),
            Step::Settle => match block.reached_by {
                [true, true] => format!("call fn8(v{n}0)"),
                [owners, _] => format!("call fn8(v{})", 6 + u8::from(owners)),
            },
            Step::TrapIf => format!("v{n}{k} = load.i32 {source}\ntrapnz v{n}{k}, user1"),
        });
    }
    let owns = if block.gives() || !block.reached_by[0] {
        "v6".to_owned()
    } else if block.reached_by[1] {
        format!("v{n}0")
    } else {
        "v7".to_owned()
    };
    let calls: Vec<_> = block.targets.iter().map(|to| format!("block{}({owns})", to + 1)).collect();
    line(&format!("v{n}1 = load.i32 {source}"));
    line(&match &calls[..] {
        [] if block.traps => "trap user1".to_owned(),
        [] => "return".to_owned(),
        [only] => format!("jump {only}"),
        [then, otherwise] => format!("brif v{n}1, {then}, {otherwise}"),
        [default, rest @ ..] => format!("br_table v{n}1, {default}, [{}]", rest.join(", ")),
    });
}
