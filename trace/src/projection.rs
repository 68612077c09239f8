//! Lays scopes over the device work that they caused, as viewers show them.

use rustc_hash::FxHashMap;

use crate::{
    DeviceEvent, HostKind, PathId, PathTable, Place, ProcessId, Stream, Thread, TraceData,
    WorkFlags,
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
#[derive(Debug, Default)]
pub struct RangeTree {
    /// 0 stands for no parent, or one whose event was dropped.
    parents: FxHashMap<(ProcessId, u64), u64>,
}

impl RangeTree {
    /// Derives the tree from how each thread's scopes nest.
    pub fn of(data: &TraceData) -> Self {
        let mut tree = Self::default();
        for stream in &data.streams {
            let mut previous = 0;
            for place in stream.events.launched.iter().chain(&stream.events.recorded) {
                if place.range != previous && place.range != 0 {
                    tree.parents.insert((stream.process, place.range), 0);
                    previous = place.range;
                }
            }
        }
        if !tree.parents.is_empty() {
            for thread in &data.threads {
                tree.link(thread, &data.paths);
            }
        }
        tree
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
        let events = thread.events.iter();
        for scope in events.filter(|event| event.kind == HostKind::Scope) {
            let (depth, end_ns) = (paths.depth(scope.path), scope.end_ns());
            let is_over = |outer: &mut Open| outer.depth >= depth || outer.end_ns < end_ns;
            while open.pop_if(is_over).is_some() {}
            linked = open.len().min(linked);
            let parent = open.last().filter(|outer| outer.depth + 1 == depth);
            open.push(Open {
                range: scope.id,
                parent: parent.map_or(0, |outer| outer.range),
                depth,
                end_ns,
            });
            if self.parents.contains_key(&(thread.process, scope.id)) {
                let links = open[linked..].iter().filter(|scope| scope.range != 0);
                let links = links.map(|scope| ((thread.process, scope.range), scope.parent));
                self.parents.extend(links);
                linked = open.len();
            }
        }
    }

    /// Each range that has a parent, as process, child and parent, in no particular order.
    pub fn links(&self) -> impl Iterator<Item = (ProcessId, u64, u64)> {
        let links = self.parents.iter().filter(|&(_, &parent)| parent != 0);
        links.map(|(&(process, child), &parent)| (process, child, parent))
    }

    /// The range that `work` is charged to and those around it, innermost first.
    pub fn ranges_around(
        &self,
        process: ProcessId,
        work: &DeviceEvent,
        paths: &PathTable,
    ) -> impl Iterator<Item = u64> {
        let scope = Origin::of(work).scope;
        let parent = move |&range: &u64| self.parents.get(&(process, range)).copied();
        // The depth ends the walk where a damaged file's ids make a ring.
        let ranges = std::iter::successors(Some(scope.range), parent);
        ranges
            .take(paths.depth(scope.path))
            .filter(|&range| range != 0)
    }

    /// The scopes over `stream`'s work. They nest, and each comes before those inside it.
    ///
    /// A run of a scope that another scope's work interrupts gives a span for each part.
    pub fn spans(&self, stream: &Stream, paths: &PathTable) -> Vec<ScopeSpan> {
        let mut spans: Vec<ScopeSpan> = Vec::new();
        // Indices into `spans`, outermost first. Only the innermost one's end is kept current.
        let mut open: Vec<usize> = Vec::new();
        let (mut runs, mut previous_runs) = (Vec::new(), Vec::new());
        let mut previous = None;
        let mut closed_until = i64::MIN;
        for event in stream.events.iter() {
            let origin = Some(Origin::of(&event));
            if origin != previous {
                previous = origin;
                std::mem::swap(&mut runs, &mut previous_runs);
                self.runs(stream.process, Origin::of(&event), paths, &mut runs);
                let pairs = runs.iter().zip(&previous_runs);
                let shared = pairs.take_while(|(now, before)| now == before).count();
                closed_until = close(&mut spans, &mut open, shared, closed_until);
                // Work may overlap, but spans must not.
                let start_ns = event.start_ns.max(closed_until);
                for &(path, _) in &runs[shared..] {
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

    /// Lists the scopes of `origin.path`, outermost first, each with what tells its runs apart.
    fn runs(&self, process: ProcessId, origin: Origin, paths: &PathTable, runs: &mut Vec<Run>) {
        runs.clear();
        let host_depth = paths.depth(origin.scope.path);
        let mut range = origin.scope.range;
        for path in paths.ancestry(origin.path) {
            if paths.depth(path) > host_depth {
                let label = if path == origin.path { origin.label } else { 0 };
                runs.push((path, [origin.launch, label]));
            } else {
                let submit = if range == 0 { origin.submit } else { 0 };
                runs.push((path, [range, submit]));
                range = self.parents.get(&(process, range)).copied().unwrap_or(0);
            }
        }
        runs.reverse();
    }
}

type Run = (PathId, [u64; 2]);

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
    fn of(event: &DeviceEvent) -> Self {
        let reused = event.flags.contains(WorkFlags::REUSED);
        let at_launch = reused || event.recorded.path == PathId::ROOT;
        let is_elsewhere = !at_launch && ![0, event.launched.range].contains(&event.recorded.range);
        Self {
            path: event.path,
            scope: if at_launch {
                event.launched
            } else {
                event.recorded
            },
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
