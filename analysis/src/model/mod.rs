//! A trace made ready for measuring: work joined to its launch, every event placed in one tree.

mod index;
mod inherit;
mod kernel_names;
mod split;
mod timeline;

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use gpuscope_trace::{PathId, TraceData, parallel};

pub use index::{HostRef, Origins};
pub use kernel_names::KernelNames;

use timeline::Timeline;

use crate::path::Names;
use crate::{ReportOptions, ScopePath};

/// The scope of each event: the trace's own `path` columns, until an option changes them.
struct Placement<'a> {
    names: Names,
    host: Vec<Cow<'a, [PathId]>>,
    work: Vec<Cow<'a, [PathId]>>,
}

pub struct Model<'a> {
    pub data: &'a TraceData,
    pub origins: Origins<'a>,
    pub kernel_names: KernelNames<'a>,
    /// The trace's tree of scopes, with those that splitting and inheriting added.
    pub names: Arc<Names>,
    /// The scope of each host event, by thread.
    pub host: Vec<Cow<'a, [PathId]>>,
    /// The scope of each device event, by stream.
    pub work: Vec<Cow<'a, [PathId]>>,
    pub inherited_kernels: u64,
    /// Whether any name to split by was found.
    pub is_split: bool,
    /// The names to split by that no scope or argument has.
    pub unmatched_splits: Vec<String>,
    /// For each thread, the one whose scopes it inherits.
    callers: Vec<Option<usize>>,
    timelines: Vec<OnceLock<Timeline>>,
}

impl<'a> Model<'a> {
    pub fn new(data: &'a TraceData, options: &ReportOptions) -> Self {
        let (origins, kernel_names) = parallel::join(
            data.event_count(),
            || Origins::new(data),
            || KernelNames::new(data),
        );
        let (threads, streams) = (data.threads.iter(), data.streams.iter());
        let mut placement = Placement {
            names: Names {
                paths: data.paths.clone(),
                strings: data.strings.clone(),
            },
            host: threads.map(|thread| (&thread.events.path).into()).collect(),
            work: streams.map(|stream| (&stream.events.path).into()).collect(),
        };
        let unmatched_splits = split::apply(data, &origins, &options.split, &mut placement);
        let callers = inherit::callers(data, options.inherit);
        let inherited_kernels = inherit::apply(data, &origins, &callers, &mut placement);
        Self {
            data,
            origins,
            kernel_names,
            names: Arc::new(placement.names),
            host: placement.host,
            work: placement.work,
            inherited_kernels,
            is_split: unmatched_splits.len() < options.split.len(),
            unmatched_splits,
            callers,
            timelines: vec![OnceLock::new(); data.threads.len()],
        }
    }

    pub fn path(&self, id: PathId) -> ScopePath {
        let tree = Arc::clone(&self.names);
        ScopePath { tree, id }
    }

    /// Calls `visit` with each innermost scope of `thread` between two times, and for how long.
    pub fn scopes_between(
        &self,
        thread: usize,
        from_ns: i64,
        to_ns: i64,
        mut visit: impl FnMut(PathId, u64),
    ) {
        for (scope, from_ns, to_ns) in self.timeline(thread).between(from_ns, to_ns) {
            match self.callers[thread] {
                Some(caller) if scope == PathId::ROOT => {
                    for (scope, from_ns, to_ns) in self.timeline(caller).between(from_ns, to_ns) {
                        visit(scope, to_ns.abs_diff(from_ns));
                    }
                }
                _ => visit(scope, to_ns.abs_diff(from_ns)),
            }
        }
    }

    fn timeline(&self, thread: usize) -> &Timeline {
        let events = &self.data.threads[thread].events;
        self.timelines[thread].get_or_init(|| Timeline::new(events, &self.host[thread]))
    }
}
