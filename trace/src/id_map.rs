//! A map from ids that mostly lie close together: those of ranges, launches and metadata.

use rustc_hash::FxHashMap;

/// How many slots a dense table may spend on each id.
const MAX_SLOTS_PER_ID: u64 = 4;

/// Where the ids of a map to be made lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IdSpread {
    first: u64,
    last: u64,
    count: u64,
}

impl IdSpread {
    /// Of no ids.
    pub const NONE: Self = Self {
        first: u64::MAX,
        last: 0,
        count: 0,
    };

    /// With one more id.
    #[inline]
    pub fn with(self, id: u64) -> Self {
        Self {
            first: self.first.min(id),
            last: self.last.max(id),
            count: self.count + 1,
        }
    }
}

/// Ids that were counted up, as most are, index a table, which is several times faster than hashing.
/// An id that was never inserted has the default value.
#[derive(Debug, Default)]
pub struct IdMap<T> {
    first: u64,
    dense: Vec<T>,
    sparse: FxHashMap<u64, T>,
}

impl<T: Copy + Default> IdMap<T> {
    /// An empty map that suits such ids.
    pub fn new(spread: IdSpread) -> Self {
        let width = spread.last.checked_sub(spread.first);
        let width = width.filter(|width| width / MAX_SLOTS_PER_ID < spread.count);
        Self {
            first: spread.first,
            dense: vec![T::default(); width.map_or(0, |width| width as usize + 1)],
            sparse: FxHashMap::default(),
        }
    }

    /// An empty map that suits ids less than `limit`.
    pub(crate) fn dense_below(limit: usize) -> Self {
        Self {
            dense: vec![T::default(); limit],
            ..Self::default()
        }
    }

    /// Sets the value of `id`.
    #[inline]
    pub fn insert(&mut self, id: u64, value: T) {
        match self.slot(id) {
            Some(slot) => self.dense[slot] = value,
            None => _ = self.sparse.insert(id, value),
        }
    }

    /// The value of `id`.
    #[inline(always)]
    pub fn get(&self, id: u64) -> T {
        match self.slot(id) {
            Some(slot) => self.dense[slot],
            None => self.sparse.get(&id).copied().unwrap_or_default(),
        }
    }

    #[inline]
    fn slot(&self, id: u64) -> Option<usize> {
        let slot = id.wrapping_sub(self.first);
        (slot < self.dense.len() as u64).then_some(slot as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn close_and_scattered_ids_are_found_alike() {
        for (ids, slots) in [([7, 9, 8], 3), ([1, u64::MAX, 1 << 40], 0)] {
            let mut map = IdMap::new(ids.into_iter().fold(IdSpread::NONE, IdSpread::with));
            ids.into_iter().for_each(|id| map.insert(id, id));
            assert_eq!(ids.map(|id| map.get(id)), ids);
            assert_eq!([0, 6, 10].map(|id| map.get(id)), [0; 3]);
            assert_eq!(map.dense.len(), slots);
        }
    }
}
