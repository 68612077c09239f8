//! Where profilers hand over their results.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Instant;

use gpuscope_journal::clock::monotonic_ns_at;
use gpuscope_journal::{
    DeviceInfo, DeviceWork, HostFlags, HostKind, HostRecord, Journal, Lane, Owner, PathId, Span,
    Tally, Writer, names,
};

use crate::Kernel;

/// Takes a [`Profiler`](crate::Profiler)'s results into the trace, within the session's memory
/// budget. What does not fit is counted.
#[derive(Debug)]
pub struct Sink {
    journal: Arc<Journal>,
    writer: Writer,
    profiler: String,
    track: i64,
    launches: Tally,
    names: names::Cache,
    pub(crate) is_for_snapshot: bool,
}

impl Sink {
    pub(crate) fn new(journal: &Arc<Journal>, profiler: &str) -> Self {
        static LAST_TRACK: AtomicI64 = AtomicI64::new(0);
        Self {
            journal: Arc::clone(journal),
            writer: journal.writer(Lane::Device),
            profiler: profiler.to_owned(),
            track: LAST_TRACK.fetch_sub(1, Ordering::Relaxed) - 1,
            launches: journal.launches(profiler),
            names: names::Cache::new(),
            is_for_snapshot: false,
        }
    }

    /// Adds a span to the host track that bears the profiler's name.
    pub fn span(&mut self, name: &str, time: Range<Instant>) {
        let record = HostRecord {
            kind: HostKind::Activity,
            name: self.names.intern(name),
            span: Span::Ns(monotonic_ns_at(time.start), monotonic_ns_at(time.end)),
            id: 0,
            depth: 0,
            flags: HostFlags::empty(),
            args: &[],
        };
        let owner = Owner {
            tid: self.track,
            name: &self.profiler,
            path: PathId::ROOT,
            depth: 0,
        };
        self.writer.host_for(&owner, &record);
    }

    /// Adds a kernel that has finished.
    pub fn kernel(&mut self, kernel: Kernel<'_>) {
        let Kernel {
            name,
            time,
            device,
            stream,
            origin,
        } = kernel;
        let device = device.unwrap_or(&self.profiler);
        let work = DeviceWork {
            name: self.names.intern(name),
            device: self.journal.device(&DeviceInfo {
                name: device,
                backend: &self.profiler,
                key: device,
                properties: &[],
            }),
            stream,
            start_ns: monotonic_ns_at(time.start),
            end_ns: monotonic_ns_at(time.end),
            recorded: origin.0,
            launched: origin.0,
            ..DeviceWork::default()
        };
        self.launches.add(1);
        self.writer.work(&work);
    }

    /// Counts events that the profiler dropped, under a snake_case cause of its choosing.
    pub fn lose(&mut self, cause: &str, count: u64) {
        self.journal.lose_named(cause, count);
    }

    /// Adds a warning to the trace and its reports.
    pub fn warn(&mut self, warning: &str) {
        self.journal.warn(warning);
    }
}
