//! What the compiler and the runtime agree on.

pub(crate) mod layout;
