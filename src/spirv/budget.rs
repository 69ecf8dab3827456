//! Limits on all the entry points of a pipeline together, any number of which can share one large
//! function.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::faults::Limit;
use super::{Source, Translation, translate};
use crate::{Result, ir};

/// What a pipeline's entry points have cost so far, on all threads.
pub(crate) struct Budget {
    /// About how many instructions they will give.
    pub expected: usize,
    steps: AtomicUsize,
    instructions: AtomicUsize,
}

impl Budget {
    /// Refuses at once what is too large to be worth starting.
    pub(crate) fn new(sources: &[Source], first_index: usize) -> Result<Self> {
        let mut words = 0_usize;
        for (index, Source { entry, .. }) in (first_index..).zip(sources) {
            words = words.saturating_add(entry.inlined_words);
            Limit::INLINED_WORDS
                .check(words)
                .map_err(|error| entry.blame(error).in_shader(index))?;
        }
        let instructions = sources.len() * ir::SHADER_SIZE;
        ir::check_total([instructions])?;
        let expected = words / translate::WORDS_PER_INSTRUCTION;
        Ok(Self { expected, steps: 0.into(), instructions: instructions.into() })
    }

    pub(crate) fn translate(&self, source: &Source) -> Result<Translation> {
        let (translation, steps) = translate::translate(source)?;
        let add = |total: &AtomicUsize, more| total.fetch_add(more, Ordering::Relaxed) + more;
        Limit::ALL_STEPS
            .check(add(&self.steps, steps))
            .and_then(|()| {
                ir::check_total([add(
                    &self.instructions,
                    translation.shader.function.dfg.num_insts(),
                )])
            })
            .map_err(|error| source.entry.blame(error))?;
        Ok(translation)
    }
}
