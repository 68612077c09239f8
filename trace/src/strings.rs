//! Interned strings.

use std::hash::BuildHasher;
use std::ops::Index;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use crate::StrId;

/// Every string of a trace, each held once. Index it with a [`StrId`].
#[derive(Clone, Debug)]
pub struct StringTable {
    /// All of them, end to end.
    text: String,
    /// String `n` is `text[bounds[n]..bounds[n + 1]]`.
    bounds: Vec<usize>,
    /// Each with its hash, so that growing reads no text.
    ids: HashTable<(u32, StrId)>,
}

impl Default for StringTable {
    fn default() -> Self {
        let mut table = Self {
            text: String::new(),
            bounds: vec![0],
            ids: HashTable::new(),
        };
        table.intern("");
        table
    }
}

fn short_hash(text: &str) -> u32 {
    FxBuildHasher.hash_one(text) as u32
}

/// The table uses both ends of a hash.
fn widened(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl StringTable {
    /// The id of `text`, which is added if it is new.
    pub fn intern(&mut self, text: &str) -> StrId {
        let hash = short_hash(text);
        self.find_hashed(text, hash).unwrap_or_else(|| {
            let id = StrId::from_index(self.count());
            self.text.push_str(text);
            self.bounds.push(self.text.len());
            (self.ids).insert_unique(widened(hash), (hash, id), |&(hash, _)| widened(hash));
            id
        })
    }

    /// The id of `text`, if the table has it.
    pub fn find(&self, text: &str) -> Option<StrId> {
        self.find_hashed(text, short_hash(text))
    }

    #[inline]
    fn find_hashed(&self, text: &str, hash: u32) -> Option<StrId> {
        let is_it = |&(other, id): &(u32, StrId)| other == hash && &self[id] == text;
        self.ids.find(widened(hash), is_it).map(|&(_, id)| id)
    }

    /// The strings in id order, starting with the empty one.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.count()).map(|index| &self[StrId::from_index(index)])
    }

    /// One more than the greatest id's index.
    pub fn count(&self) -> usize {
        self.bounds.len() - 1
    }
}

impl Index<StrId> for StringTable {
    type Output = str;

    #[inline]
    fn index(&self, id: StrId) -> &str {
        &self.text[self.bounds[id.index()]..self.bounds[id.index() + 1]]
    }
}
