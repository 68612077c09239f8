//! Puts each gap in a device's work down to a cause.

use std::cmp::Reverse;

use gpuscope_trace::{HostKind, PathId};

use super::tiny::Tiny;
use super::{ScopeSums, add, sum};
use crate::model::{HostRef, Model};
use crate::{IdleCause, IdleRow, ScopeRow};

/// Work that is queued and free to run starts sooner than this.
const MAX_DISPATCH_NS: u64 = 50_000;

/// A time in which a device ran nothing, and the event at `index` of `stream` that ended it.
pub struct Gap {
    pub start_ns: i64,
    pub end_ns: i64,
    pub previous_stream: usize,
    pub stream: usize,
    pub index: usize,
}

/// What was going on around a gap, which suggests a cure.
#[derive(Clone, Copy)]
pub enum Setting {
    /// The launching thread had waited for the device, and so had nothing queued.
    AfterWait,
    BeforeTinyKernel,
    Other,
}

/// The idle time put down to one thing.
#[derive(Clone, Copy, Default)]
pub struct Blame {
    pub gaps: u64,
    last_gap: u64,
    by_setting: [u64; 3],
}

impl Blame {
    fn charge(&mut self, gap: u64, setting: Setting, ns: u64) {
        if ns > 0 {
            self.gaps += u64::from(self.last_gap != gap);
            self.last_gap = gap;
            add(&mut self.by_setting[setting as usize], ns);
        }
    }

    pub fn ns(&self, setting: Setting) -> u64 {
        self.by_setting[setting as usize]
    }

    pub fn total_ns(&self) -> u64 {
        sum(self.by_setting)
    }
}

#[derive(Clone, Copy, Default)]
struct Node {
    /// The outermost scope around it that causes no kernels, or else itself.
    culprit: PathId,
    innermost_ns: u64,
    blame: Blame,
}

#[derive(Default)]
pub struct Idle {
    pub tiny: Tiny,
    nodes: Vec<Node>,
    pub stream_wait: Blame,
    pub launch_latency: Blame,
    unknown: Blame,
    gaps: u64,
    pub gaps_after_waits: u64,
    /// When each wait for a device returned, by thread.
    wait_ends: Vec<Vec<i64>>,
    /// How many streams have work, by process.
    streams: Vec<usize>,
}

impl Idle {
    pub fn new(model: &Model<'_>, sums: &ScopeSums) -> Self {
        let paths = &model.names.paths;
        let mut nodes = vec![Node::default(); paths.count()];
        for id in paths.ids() {
            let parent = paths.parent(id);
            let is_inside_culprit = parent != PathId::ROOT && sums[parent].kernels == 0;
            nodes[id.index()].culprit = match is_inside_culprit {
                true => nodes[parent.index()].culprit,
                false => id,
            };
        }
        let wait_ends = model.data.threads.iter().map(|thread| {
            let waits = thread.events.of_kind(HostKind::Wait);
            let mut ends: Vec<_> = waits.map(|wait| thread.events.end_ns(wait)).collect();
            ends.sort_unstable();
            ends
        });
        let mut streams = vec![0; model.data.processes.len()];
        for stream in &model.data.streams {
            streams[stream.process.index()] += usize::from(!stream.events.is_empty());
        }
        Self {
            streams,
            tiny: Tiny::new(model.data),
            nodes,
            wait_ends: wait_ends.collect(),
            ..Self::default()
        }
    }

    pub fn explain(&mut self, model: &Model<'_>, gap: &Gap) {
        self.gaps += 1;
        let number = self.gaps;
        let length_ns = gap.end_ns.abs_diff(gap.start_ns);
        let Some(launch) = model.origins.launch(gap.stream, gap.index) else {
            return self.unknown.charge(number, Setting::Other, length_ns);
        };
        let setting = self.setting(model, gap, launch);
        let launch_ns = launch.start_ns(model.data).clamp(gap.start_ns, gap.end_ns);
        if launch_ns > gap.start_ns {
            model.scopes_between(launch.thread(), gap.start_ns, launch_ns, |scope, ns| {
                let node = &mut self.nodes[scope.index()];
                add(&mut node.innermost_ns, ns);
                let culprit = node.culprit.index();
                self.nodes[culprit].blame.charge(number, setting, ns);
            });
        }
        let was_queued = launch.end_ns(model.data) <= gap.start_ns;
        let has_company = self.streams[model.data.streams[gap.stream].process.index()] > 1;
        let was_held =
            gap.previous_stream != gap.stream || has_company && length_ns > MAX_DISPATCH_NS;
        let rest = match was_queued && was_held {
            true => &mut self.stream_wait,
            false => &mut self.launch_latency,
        };
        rest.charge(number, setting, gap.end_ns.abs_diff(launch_ns));
    }

    fn setting(&mut self, model: &Model<'_>, gap: &Gap, launch: HostRef) -> Setting {
        let launch_ns = launch.start_ns(model.data);
        if launch_ns > gap.start_ns {
            let ends = &self.wait_ends[launch.thread()];
            let next = ends.partition_point(|&end_ns| end_ns < gap.start_ns);
            if ends.get(next).is_some_and(|&end_ns| end_ns <= launch_ns) {
                self.gaps_after_waits += 1;
                return Setting::AfterWait;
            }
        }
        let gap_ns = gap.end_ns.abs_diff(gap.start_ns);
        match self
            .tiny
            .explains(gap_ns, model.data, gap.stream, gap.index)
        {
            true => Setting::BeforeTinyKernel,
            false => Setting::Other,
        }
    }

    /// The idle time in which `scope` was the innermost one.
    pub fn innermost_ns(&self, scope: PathId) -> u64 {
        self.nodes[scope.index()].innermost_ns
    }

    /// The host's part of the idle time that is put down to `scope`. The root is no scope.
    pub fn host(&self, scope: PathId) -> &Blame {
        &self.nodes[scope.index()].blame
    }

    /// The rows, with ties in the order of `scopes`.
    pub fn rows(&self, scopes: &[ScopeRow]) -> Vec<IdleRow> {
        let host =
            (scopes.iter()).map(|row| (IdleCause::Host, Some(&row.path), self.host(row.path.id)));
        let others = [
            (IdleCause::Host, None, self.host(PathId::ROOT)),
            (IdleCause::StreamWait, None, &self.stream_wait),
            (IdleCause::LaunchLatency, None, &self.launch_latency),
            (IdleCause::Unknown, None, &self.unknown),
        ];
        let blamed = host.chain(others).filter(|(_, _, blame)| blame.gaps > 0);
        let rows = blamed.map(|(cause, scope, blame)| IdleRow {
            cause,
            scope: scope.cloned(),
            gaps: blame.gaps,
            total_ns: blame.total_ns(),
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|row| Reverse(row.total_ns));
        rows
    }
}
