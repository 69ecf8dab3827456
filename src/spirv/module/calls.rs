//! How large each entry point is once its calls are inlined, known before any is translated.

use super::{Module, Role};
use crate::spirv::words::Id;

impl Module<'_> {
    /// Sizes saturate. A recursive call counts for nothing here, and is refused when translated.
    pub(super) fn size_entry_points(&mut self, callees: &[Id]) {
        let mut sizes = vec![None; self.functions.len()];
        for entry in 0..self.entry_points.len() {
            if let Role::Function(root) = self.role(self.entry_points[entry].function) {
                self.entry_points[entry].inlined_words = self.size(root, callees, &mut sizes);
            }
        }
    }

    /// `sizes` has those of the functions met so far, and 0 for one that is on the path.
    fn size(&self, root: u32, callees: &[Id], sizes: &mut [Option<usize>]) -> usize {
        let called_by = |function: usize| {
            let calls = callees[self.functions[function].calls.clone()].iter();
            calls.filter_map(|&callee| match self.role(callee) {
                Role::Function(index) => Some(index as usize),
                _ => None,
            })
        };
        let (mut path, mut next) = (Vec::new(), Some(root as usize));
        loop {
            if let Some(function) = next.filter(|&function| sizes[function].is_none()) {
                sizes[function] = Some(0);
                path.push((function, called_by(function)));
            }
            let Some((function, remaining)) = path.last_mut() else {
                return sizes[root as usize].unwrap_or(0);
            };
            next = remaining.next();
            if next.is_none() {
                let inlined = called_by(*function).filter_map(|callee| sizes[callee]);
                let size = inlined.fold(self.functions[*function].words, usize::saturating_add);
                sizes[*function] = Some(size);
                path.pop();
            }
        }
    }
}
