//! Assembly with its source lines.

use super::sources::Sources;
use crate::isa::disassemble_with;
use crate::{CompiledPipeline, Kernel, Result};

impl CompiledPipeline {
    /// As [`Self::assembly`], with comments: each instruction's offset in the kernel, and above it
    /// the shader and the source line wherever those change.
    ///
    /// # Panics
    /// As [`Self::kernel_code`].
    pub fn annotated_assembly(&self, kernel: &Kernel) -> Result<String> {
        let mut ranges = self.source_ranges(kernel).into_iter().peekable();
        let (mut sources, mut shown) = (Sources::default(), None);
        Ok(disassemble_with(self.target(), self.kernel_code(kernel), |offset| {
            let mut comments = Vec::new();
            if let Some((_, place)) = ranges.next_if(|it| it.0.start <= kernel.range.start + offset)
            {
                let shader = place.as_ref().map(|it| it.shader.to_string());
                let shader = shader.unwrap_or_else(|| "between shaders".to_owned());
                let line = place.and_then(|it| it.line);
                if line.is_none() || shown.as_ref() != Some(&shader) {
                    comments.push(shown.insert(shader).clone());
                }
                comments.extend(line.map(|line| format!("{line}  {}", sources.text(&line))));
            }
            let comment = |text: &String| format!("// {}\n", text.replace('\n', " ").trim_end());
            format!("{}/* {offset:5} */ ", String::from_iter(comments.iter().map(comment)))
        })?)
    }
}
