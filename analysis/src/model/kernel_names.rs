//! The distinct kernels of a trace, under the names that reports give them.

use std::borrow::Cow;

use gpuscope_trace::{StrId, TraceData, WorkKind, demangle};
use rustc_hash::FxHashMap;

pub struct KernelNames<'a> {
    pub names: Vec<Cow<'a, str>>,
    communicates: Vec<bool>,
    /// The position in `names` of each string that names a kernel.
    rows: Vec<u32>,
}

impl<'a> KernelNames<'a> {
    pub fn new(data: &'a TraceData) -> Self {
        let mut rows = vec![u32::MAX; data.strings.count()];
        let mut names = Vec::new();
        let mut known = FxHashMap::default();
        let streams = data.streams.iter().map(|stream| &stream.events);
        let kernels = streams.flat_map(|events| {
            events
                .of_kind(WorkKind::Kernel)
                .map(|index| events.name[index])
        });
        kernels.for_each(|kernel| {
            let row = &mut rows[kernel.index()];
            if *row == u32::MAX {
                let recorded = &data.strings[kernel];
                let name = demangle(recorded).map_or(Cow::from(recorded), Cow::from);
                *row = *known.entry(name).or_insert_with_key(|name| {
                    names.push(name.clone());
                    names.len() as u32 - 1
                });
            }
        });
        Self {
            communicates: names.iter().map(|name| is_collective(name)).collect(),
            names,
            rows,
        }
    }

    /// The position in `names` of a kernel's recorded name.
    pub fn row(&self, name: StrId) -> usize {
        self.rows[name.index()] as usize
    }

    /// Whether the kernel with that recorded name is a collective operation.
    pub fn communicates(&self, name: StrId) -> bool {
        self.communicates[self.row(name)]
    }
}

fn is_collective(name: &str) -> bool {
    let function = name.split(['<', '(']).next().unwrap_or(name);
    let libraries = ["nccl", "rccl", "msccl", "nvshmem"];
    libraries.iter().any(|library| function.contains(library))
}
