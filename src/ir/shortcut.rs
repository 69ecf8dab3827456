//! Jump pointers, which find an ancestor in a dominator or loop tree in logarithmic time.

/// An ancestor of a node. The spacing is that of Myers, "An Applicative Random-Access Stack"
/// (1983), so any height takes logarithmically many steps.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shortcut<T> {
    pub to: T,
    levels: u32,
}

impl<T: Copy> Shortcut<T> {
    pub(crate) fn of_root(root: T) -> Self {
        Self { to: root, levels: 0 }
    }

    /// The shortcut of a new child of `parent`. `of` gives the shortcut of any of its ancestors.
    pub(crate) fn below(parent: T, of: impl Fn(T) -> Self) -> Self {
        let (lower, upper) = (of(parent), of(of(parent).to));
        match lower.levels == upper.levels {
            true => Self { to: upper.to, levels: 2 * lower.levels + 1 },
            false => Self { to: parent, levels: 1 },
        }
    }
}
