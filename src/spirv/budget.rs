//! Limits on the work of translating: for one entry point, and for all those of a pipeline, any
//! number of which can share one large function. They follow from the [`Limits`] on instructions.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Source, Translation, translate};
use crate::{Error, Limits, Result, ir};

/// The words of an entry point, once its calls are inlined, for each instruction that it may have.
/// Debug information and dead branches take words, but give no instructions.
const SHADER_WORDS: usize = 56;
/// Likewise the steps: the words and scalars that are translated.
const SHADER_STEPS: usize = 28;
/// The same for a whole pipeline, whose average is nearer to the usual 4 or 5 words.
const PIPELINE_WORDS: usize = 11;
const PIPELINE_STEPS: usize = 22;

/// What a pipeline's entry points have cost so far, on all threads.
pub(crate) struct Budget {
    /// About how many instructions they will give.
    pub expected: usize,
    limits: Limits,
    steps: AtomicUsize,
    instructions: AtomicUsize,
}

impl Budget {
    /// Refuses at once what is too large to be worth starting.
    pub(crate) fn new(sources: &[Source], first_index: usize, limits: Limits) -> Result<Self> {
        limits.check()?;
        let mut words = 0_usize;
        for (index, Source { entry, .. }) in (first_index..).zip(sources) {
            words = words.saturating_add(entry.inlined_words);
            let [one, all] = [
                (limits.shader_instructions * SHADER_WORDS, "words in the entry point"),
                (
                    limits.pipeline_instructions.saturating_mul(PIPELINE_WORDS),
                    "words in the entry points",
                ),
            ];
            check(entry.inlined_words, one, Limits::shader_error)
                .and_then(|()| check(words, all, Limits::pipeline_error))
                .map_err(|error| entry.blame(error).in_shader(index))?;
        }
        let instructions = sources.len() * ir::SHADER_SIZE;
        limits.check_pipeline(instructions)?;
        let expected = words / translate::WORDS_PER_INSTRUCTION;
        Ok(Self { expected, limits, steps: 0.into(), instructions: instructions.into() })
    }

    pub(crate) fn translate(&self, source: &Source) -> Result<Translation> {
        let (translation, steps) = translate::translate(source, self.limits)?;
        let add = |total: &AtomicUsize, more| total.fetch_add(more, Ordering::Relaxed) + more;
        let most_steps = self.limits.pipeline_instructions.saturating_mul(PIPELINE_STEPS);
        let most_steps = (most_steps, "words and scalars to translate in one pipeline");
        let instructions = translation.shader.function.dfg.num_insts();
        check(add(&self.steps, steps), most_steps, Limits::pipeline_error)
            .and_then(|()| self.limits.check_pipeline(add(&self.instructions, instructions)))
            .map_err(|error| source.entry.blame(error))?;
        Ok(translation)
    }
}

/// Refuses an entry point that has taken so many steps, and has given so many instructions.
pub(super) fn check_entry_point(limits: Limits, steps: usize, instructions: usize) -> Result<()> {
    let most = limits.shader_instructions;
    check(steps, (most * SHADER_STEPS, "words and scalars to translate"), Limits::shader_error)?;
    check(instructions, (most, "instructions"), Limits::shader_error)
}

/// Whether an entry point is so large that optional growth should stop. The options have no say, so
/// that they change no code.
pub(super) fn is_half_used(steps: usize, instructions: usize) -> bool {
    let half = Limits::DEFAULT.shader_instructions / 2;
    steps > half * SHADER_STEPS || instructions > half
}

fn check(count: usize, (most, what): (usize, &str), error: fn(String) -> Error) -> Result<()> {
    if count > most {
        Err(error(format!("more than {most} {what}, once calls are inlined")))
    } else {
        Ok(())
    }
}
