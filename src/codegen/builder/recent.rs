//! A map that keeps only its newest entries, so that what it keeps alive is bounded.

pub(in crate::codegen) struct Recent<K, V, const N: usize> {
    entries: [Option<(K, V)>; N],
    inserted: usize,
}

impl<K: Copy, V: Copy, const N: usize> Default for Recent<K, V, N> {
    fn default() -> Self {
        Self { entries: [None; N], inserted: 0 }
    }
}

impl<K: Copy + PartialEq, V: Copy, const N: usize> Recent<K, V, N> {
    pub fn clear(&mut self) {
        self.inserted = 0;
    }

    pub fn is_full(&self) -> bool {
        self.inserted >= N
    }

    pub fn get(&self, key: K) -> Option<V> {
        let entries = self.entries[..self.inserted.min(N)].iter().flatten();
        entries.filter(|entry| entry.0 == key).map(|entry| entry.1).next()
    }

    pub fn insert(&mut self, key: K, value: V) -> V {
        self.entries[self.inserted % N] = Some((key, value));
        self.inserted += 1;
        value
    }
}
