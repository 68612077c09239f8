//! Which run of a scope lies inside which, for those that caused device work.

use crate::{
    DeviceEvent, HostKind, IdMap, IdSpread, PathTable, ProcessId, Stream, Thread, TraceData,
};

/// The parent of each scope range that caused device work, and of those around them.
#[derive(Debug)]
pub struct RangeTree {
    /// By process. 0 stands for no parent, or one whose event was dropped.
    parents: Vec<IdMap<u64>>,
    /// The process and range of each that has a parent.
    children: Vec<(ProcessId, u64)>,
}

/// Stands for the parent of a range that caused work, until that is known.
const WANTED: u64 = u64::MAX;

impl RangeTree {
    /// Derives the tree from how each thread's scopes nest.
    pub fn of(data: &TraceData) -> Self {
        let mut spreads = vec![IdSpread::NONE; data.processes.len()];
        for stream in &data.streams {
            let spread = &mut spreads[stream.process.index()];
            *spread = ranges_of(stream).fold(*spread, IdSpread::with);
        }
        let mut tree = Self {
            parents: spreads.iter().copied().map(IdMap::new).collect(),
            children: Vec::new(),
        };
        for stream in &data.streams {
            let parents = &mut tree.parents[stream.process.index()];
            ranges_of(stream).for_each(|range| parents.insert(range, WANTED));
        }
        for thread in &data.threads {
            if spreads[thread.process.index()] != IdSpread::NONE {
                tree.link(thread, &data.paths);
            }
        }
        tree
    }

    /// The range around `range`, or 0.
    #[inline]
    pub(crate) fn parent(&self, process: ProcessId, range: u64) -> u64 {
        match self.parents[process.index()].get(range) {
            WANTED => 0,
            parent => parent,
        }
    }

    fn link(&mut self, thread: &Thread, paths: &PathTable) {
        struct Open {
            range: u64,
            parent: u64,
            depth: usize,
            end_ns: i64,
        }
        let mut open: Vec<Open> = Vec::new();
        // The outermost `linked` of the open scopes are in the tree already.
        let mut linked = 0;
        let (events, parents) = (&thread.events, &mut self.parents[thread.process.index()]);
        for index in events.of_kind(HostKind::Scope) {
            let (range, end_ns) = (events.id[index], events.end_ns(index));
            let depth = paths.depth(events.path[index]);
            let is_over = |outer: &mut Open| outer.depth >= depth || outer.end_ns < end_ns;
            while open.pop_if(is_over).is_some() {}
            linked = open.len().min(linked);
            let parent = open.last().filter(|outer| outer.depth + 1 == depth);
            open.push(Open {
                range,
                parent: parent.map_or(0, |outer| outer.range),
                depth,
                end_ns,
            });
            if parents.get(range) == WANTED {
                for scope in open[linked..].iter().filter(|scope| scope.range != 0) {
                    parents.insert(scope.range, scope.parent);
                    self.children
                        .extend((scope.parent != 0).then_some((thread.process, scope.range)));
                }
                linked = open.len();
            }
        }
    }

    /// Each range that has a parent, as process, child and parent.
    pub fn links(&self) -> impl Iterator<Item = (ProcessId, u64, u64)> {
        let children = self.children.iter();
        children.map(|&(process, child)| (process, child, self.parent(process, child)))
    }

    /// The range that `work` is charged to and those around it, innermost first.
    pub(crate) fn ranges_around(
        &self,
        process: ProcessId,
        work: &DeviceEvent,
        paths: &PathTable,
    ) -> impl Iterator<Item = u64> {
        let scope = work.host_scope();
        let parent = move |&range: &u64| Some(self.parent(process, range));
        // The depth ends the walk where a damaged file's ids make a ring.
        let ranges = std::iter::successors(Some(scope.range), parent);
        ranges
            .take(paths.depth(scope.path))
            .take_while(|&range| range != 0)
    }
}

/// The ranges that the work of `stream` was launched or recorded in, some more than once.
fn ranges_of(stream: &Stream) -> impl Iterator<Item = u64> {
    let mut previous = 0;
    let places = stream.events.launched.iter().chain(&stream.events.recorded);
    let ranges = places.map(|place| place.range);
    ranges.filter(move |&range| range != 0 && std::mem::replace(&mut previous, range) != range)
}
