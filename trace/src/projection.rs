//! Lays scopes over the device work that they caused, as viewers show them.

use crate::{
    DeviceEvent, HostKind, IdMap, IdSpread, PathId, PathTable, Place, ProcessId, Stream, Thread,
    TraceData, WorkFlags,
};

/// One run of a scope as a stream saw it: from its first work there to its last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScopeSpan {
    /// The scope.
    pub path: PathId,
    /// When its first work began.
    pub start_ns: i64,
    /// When its last work ended.
    pub end_ns: i64,
}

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

    #[inline]
    fn parent(&self, process: ProcessId, range: u64) -> u64 {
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

    /// The scopes over `stream`'s work. They nest, and each comes before those inside it.
    ///
    /// A run of a scope that another scope's work interrupts gives a span for each part.
    pub fn spans(&self, stream: &Stream, paths: &PathTable) -> Vec<ScopeSpan> {
        let mut spans: Vec<ScopeSpan> = Vec::new();
        // Indices into `spans`, outermost first. Only the innermost one's end is kept current.
        let mut open: Vec<usize> = Vec::new();
        let mut runs = Runs::default();
        let mut closed_until = i64::MIN;
        for event in stream.events.iter() {
            let origin = Origin::of(&event);
            if runs.origin != Some(origin) {
                let shared = self.move_to(origin, stream.process, paths, &mut runs);
                closed_until = close(&mut spans, &mut open, shared, closed_until);
                // Work may overlap, but spans must not.
                let start_ns = event.start_ns.max(closed_until);
                for &(path, _) in &runs.current[shared..] {
                    open.push(spans.len());
                    spans.push(ScopeSpan {
                        path,
                        start_ns,
                        end_ns: start_ns,
                    });
                }
            }
            if let Some(&innermost) = open.last() {
                spans[innermost].end_ns = spans[innermost].end_ns.max(event.end_ns());
            }
        }
        close(&mut spans, &mut open, 0, closed_until);
        spans
    }

    /// Makes `runs` those of `origin`, and returns how many of the outermost stay as they were.
    fn move_to(
        &self,
        origin: Origin,
        process: ProcessId,
        paths: &PathTable,
        runs: &mut Runs,
    ) -> usize {
        let depth_of_host = |origin: Origin| paths.depth(origin.scope.path);
        let host_depth = depth_of_host(origin);
        let shared_host_depth =
            host_depth.min(runs.origin.replace(origin).map_or(0, depth_of_host));
        let (mut range, mut shared) = (origin.scope.range, 0);
        for path in paths.ancestry(origin.path) {
            let depth = paths.depth(path);
            let host_run = (path, [range, if range == 0 { origin.submit } else { 0 }]);
            if depth > host_depth {
                let label = if path == origin.path { origin.label } else { 0 };
                runs.inner.push((path, [origin.launch, label]));
            } else if depth <= shared_host_depth && runs.current.get(depth - 1) == Some(&host_run) {
                // A range has one parent, so all the rest is the same too.
                shared = depth;
                break;
            } else {
                runs.inner.push(host_run);
                range = self.parent(process, range);
            }
        }
        while (runs
            .inner
            .pop_if(|run| runs.current.get(shared) == Some(run)))
        .is_some()
        {
            shared += 1;
        }
        runs.current.truncate(shared);
        runs.current.extend(runs.inner.drain(..).rev());
        shared
    }
}

/// The ranges that the work of `stream` was launched or recorded in, some more than once.
fn ranges_of(stream: &Stream) -> impl Iterator<Item = u64> {
    let mut previous = 0;
    let places = stream.events.launched.iter().chain(&stream.events.recorded);
    let ranges = places.map(|place| place.range);
    ranges.filter(move |&range| range != 0 && std::mem::replace(&mut previous, range) != range)
}

/// A scope, with what tells its runs apart.
type Run = (PathId, [u64; 2]);

/// The runs that the latest work is in.
#[derive(Default)]
struct Runs {
    origin: Option<Origin>,
    /// Outermost first.
    current: Vec<Run>,
    /// Room for those of the next work, innermost first.
    inner: Vec<Run>,
}

/// What decides the runs of scopes that a piece of work is in.
#[derive(Clone, Copy, PartialEq)]
struct Origin {
    path: PathId,
    /// The host scope that `path` begins with.
    scope: Place,
    /// For reused work, the launch: each is a new run of the scopes that it was recorded in.
    launch: u64,
    label: u64,
    /// For work recorded elsewhere, the range that submitted it. It tells apart the runs of scopes
    /// that have no known range, as those that a label spells out.
    submit: u64,
}

impl Origin {
    #[inline]
    fn of(event: &DeviceEvent) -> Self {
        let reused = event.flags.contains(WorkFlags::REUSED);
        let scope = event.host_scope();
        let is_elsewhere = ![0, event.launched.range].contains(&scope.range);
        Self {
            path: event.path,
            scope,
            launch: if reused { event.correlation } else { 0 },
            label: event.labels.range,
            submit: if is_elsewhere {
                event.launched.range
            } else {
                0
            },
        }
    }
}

/// Closes all but the outermost `keep` spans, and returns the latest end of any closed so far.
fn close(spans: &mut [ScopeSpan], open: &mut Vec<usize>, keep: usize, mut until: i64) -> i64 {
    for index in open.drain(keep..).rev() {
        until = until.max(spans[index].end_ns);
        spans[index].end_ns = until;
    }
    if let Some(&outer) = open.last() {
        spans[outer].end_ns = spans[outer].end_ns.max(until);
    }
    until
}
