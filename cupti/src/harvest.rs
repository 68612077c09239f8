//! Joins CUPTI's records to their launches, and writes them to the journal.
//!
//! Launched = timed + lost holds throughout. A record beyond the one that its call was counted for
//! (a graph has many) counts as a further launch.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gpuscope_journal::clock::monotonic_ns;
use gpuscope_journal::{
    ArgValue, DeviceId, DeviceInfo, DeviceWork, HostFlags, HostKind, HostRecord, Lane, LossCause,
    Owner, PathId, Span, WorkFlags, Writer, names,
};
use gpuscope_trace::Counter;
use rustc_hash::FxHashMap;

use crate::callbacks::{Event, Live};
use crate::default_clock;
use crate::describe::{Describer, overhead_name};
use crate::graphs::Graphs;
use crate::launches::{Launches, Origin};
use crate::records::{MemoryChange, Overhead, Record, WalkEnd, Work};
use crate::runtime::MAX_EVENTS;

/// A time this far outside the session is on another tool's clock, or corrupt.
const CLOCK_SLACK_NS: u64 = 1_000_000_000;
const MAX_WINDOWS: usize = 64;
const OVERHEAD_TRACK: Owner<'static> = Owner {
    // Far from the tracks that the session numbers down from -1.
    tid: -(1 << 30),
    name: "CUPTI overhead",
    path: PathId::ROOT,
    depth: 0,
};

pub(crate) struct Harvest {
    live: Arc<Live>,
    writer: Writer,
    launches: Launches,
    describer: Describer,
    devices: FxHashMap<u32, Device>,
    memory_changes: Vec<MemoryChange>,
    /// The times that a record can have.
    possible: Range<u64>,
    default_clock_lead: u64,
    /// When the session has been enabled of late. This decides only for records that have no launch
    /// to decide for them.
    windows: VecDeque<Range<u64>>,
    /// Dropped records, already counted as lost, whose launches are still in the table.
    dropped: u64,
    saw_graph: bool,
    /// Why a record may have no times.
    untimed: LossCause,
}

struct Device {
    id: DeviceId,
    /// Bytes allocated less bytes released, and when that last changed.
    memory: (u64, i64),
}

impl Harvest {
    pub(crate) fn new(live: Arc<Live>) -> Self {
        let now = monotonic_ns();
        Self {
            writer: live.journal.writer(Lane::Device),
            live,
            launches: Launches::new(MAX_EVENTS),
            describer: Describer::new(),
            devices: FxHashMap::default(),
            memory_changes: Vec::new(),
            possible: now.saturating_sub(CLOCK_SLACK_NS).max(1)..now,
            default_clock_lead: 0,
            windows: VecDeque::new(),
            dropped: 0,
            saw_graph: false,
            untimed: LossCause::ImpossibleTime,
        }
    }

    pub(crate) fn set_enabled(&mut self, enabled: bool) {
        let open = self
            .windows
            .front_mut()
            .filter(|window| window.end == u64::MAX);
        match (open, enabled) {
            (None, true) => self.windows.push_front(monotonic_ns()..u64::MAX),
            (Some(open), false) => open.end = monotonic_ns(),
            _ => {}
        }
        self.windows.truncate(MAX_WINDOWS);
    }

    /// Whether work that was launched while enabled may still be running.
    pub(crate) fn expects_records(&self) -> bool {
        self.saw_graph || self.launches.owed() > 0
    }

    /// Takes in every launch and buffer that is waiting.
    pub(crate) fn collect(&mut self) {
        let runtime = self.live.runtime;
        let graphs = &mut *runtime.graphs.lock();
        // Chosen before the events are read, so that each record's launch is among them.
        let buffers = runtime.pool.waiting();
        for event in (0..runtime.events.len()).map_while(|_| runtime.events.pop()) {
            self.take_event(event, graphs);
        }
        self.possible.end = monotonic_ns() + CLOCK_SLACK_NS;
        self.default_clock_lead = default_clock::lead_ns();

        for mut buffer in buffers {
            // CUPTI has freed the names that its records point to.
            if self.live.is_finalised() {
                continue;
            }
            let take = |record| self.take_record(record, graphs);
            // SAFETY: CUPTI wrote the records, and the buffer is freed after this.
            if unsafe { runtime.cupti.walk(buffer.bytes(), take) } == WalkEnd::Unreadable {
                self.lose(LossCause::UnknownRecord, 1);
            }
        }
        self.write_memory_changes();

        let dropped = runtime.dropped.swap(0, Relaxed);
        self.dropped += dropped;
        self.lose(LossCause::RecordDropped, dropped);
        let left_out = mem::take(&mut self.describer.left_out);
        self.lose(LossCause::DetailsOmitted, left_out);
        let given_up = self.launches.trim();
        self.write_off(given_up, LossCause::NoRecord);
    }

    /// Collects for the last time, and counts each launch that is left without a record.
    pub(crate) fn finish(&mut self, work_has_ended: bool) {
        let mut cause = LossCause::NoRecord;
        if !work_has_ended {
            (cause, self.untimed) = (LossCause::Unfinished, LossCause::Unfinished);
        }
        self.collect();
        self.write_off(self.launches.owed(), cause);
        self.live.launches.add(self.dropped);
    }

    fn write_off(&mut self, launches: u64, cause: LossCause) {
        let already_lost = launches.min(self.dropped);
        self.dropped -= already_lost;
        self.lose(cause, launches - already_lost);
    }

    fn lose(&self, cause: LossCause, count: u64) {
        self.live.journal.lose(cause, count);
    }

    fn was_enabled_at(&self, time: u64) -> bool {
        time < self.possible.end && self.windows.iter().any(|window| window.contains(&time))
    }

    fn take_event(&mut self, event: Event, graphs: &mut Graphs) {
        match event {
            Event::Launch {
                id,
                origin,
                is_graph,
            } => {
                self.saw_graph |= is_graph && origin.counted;
                self.launches.insert(id, origin);
            }
            Event::Withdrawn { id } => {
                if let Some((launch, true)) = self.launches.settle(id) {
                    self.live.launches.subtract(launch.origin.counted.into());
                }
            }
            Event::NodeCreated { node, place } => graphs.node_created(node, place),
            Event::NodeCloned { original, clone } => graphs.node_cloned(original, clone),
        }
    }

    #[inline(always)]
    fn take_record(&mut self, record: Record, graphs: &mut Graphs) {
        match record {
            Record::Work(work) => self.take_work(&self.on_our_clock(work), graphs),
            Record::Memory(change) => self.memory_changes.push(change),
            Record::Overhead(overhead) => self.write_overhead(overhead),
            Record::Ignored => {}
            Record::Unknown => self.lose(LossCause::UnknownRecord, 1),
        }
    }

    #[inline(always)]
    fn on_our_clock(&self, work: Work) -> Work {
        let [start, end] =
            [work.start, work.end].map(|it| it.wrapping_sub(self.default_clock_lead));
        if !self.is_possible(work.start, work.end) && self.is_possible(start, end) {
            Work { start, end, ..work }
        } else {
            work
        }
    }

    #[inline(always)]
    fn take_work(&mut self, work: &Work, graphs: &mut Graphs) {
        let mut run_of = |run: &mut _| (work.graph != 0).then(|| graphs.run(work.graph, run));
        let id = self.live.runtime.widen(work.correlation);
        let (origin, was_counted, graph_run) = match self.launches.settle(id) {
            Some((launch, _)) if !launch.origin.counted => return,
            Some((launch, was_owed)) => (launch.origin, was_owed, run_of(&mut launch.run)),
            None => {
                // With no time to go by either, it is counted to be safe.
                let is_untimed = !self.is_possible(work.start, work.end);
                if !(self.was_enabled_at(work.start) || is_untimed && !self.windows.is_empty()) {
                    return;
                }
                self.lose(LossCause::LaunchUnseen, 1);
                (Origin::default(), false, run_of(&mut Some(0)))
            }
        };
        if !was_counted {
            self.live.launches.add(1);
        }
        // Work that is running at a forced flush may have a start already.
        if work.end == 0 {
            return self.lose(self.untimed, 1);
        }
        if !self.is_possible(work.start, work.end) {
            return self.lose(LossCause::ImpossibleTime, 1);
        }

        let (recorded, flags) = match graph_run {
            None => (origin.place, WorkFlags::empty()),
            Some(_) => (
                graphs.captured_at(work.graph_node).unwrap_or_default(),
                WorkFlags::REUSED,
            ),
        };
        let (recording, run) = graph_run.unwrap_or_default();
        let timed = DeviceWork {
            // A plain look-up is cheaper than an entry.
            device: match self.devices.get(&work.device) {
                Some(known) => known.id,
                None => self.device(work.device).id,
            },
            stream: work.stream,
            start_ns: work.start,
            end_ns: work.end,
            correlation: origin.correlation,
            recorded,
            launched: origin.place,
            recording,
            run,
            flags,
            ..self.describer.describe(&work.operation)
        };
        self.writer.work(&timed);
    }

    fn is_possible(&self, start: u64, end: u64) -> bool {
        self.possible.start <= start && start <= end && end < self.possible.end
    }

    fn write_overhead(&mut self, Overhead { kind, start, end }: Overhead) {
        if self.was_enabled_at(start) && self.is_possible(start, end) {
            let event = HostRecord {
                kind: HostKind::Overhead,
                name: names::intern_static(overhead_name(kind)),
                span: Span::Ns(start, end),
                id: 0,
                depth: 0,
                flags: HostFlags::empty(),
                args: &[],
            };
            self.writer.host_for(&OVERHEAD_TRACK, &event);
        }
    }

    fn write_memory_changes(&mut self) {
        let mut changes = mem::take(&mut self.memory_changes);
        // Each thread may have buffers of its own.
        changes.sort_by_key(|change| change.time);
        for change in changes.drain(..) {
            let at = change.time.min(monotonic_ns());
            let device = self.device(change.device);
            let (time, bytes) = device.memory;
            device.memory = (time.max(at), bytes.saturating_add(change.bytes));
            let (id, (time, bytes)) = (device.id, device.memory);
            if self.was_enabled_at(at) {
                let counter = names::intern_static(Counter::MEMORY);
                self.writer.sample(id, counter, time, bytes);
            }
        }
        self.memory_changes = changes;
    }

    fn device(&mut self, ordinal: u32) -> &mut Device {
        self.devices.entry(ordinal).or_insert_with(|| Device {
            id: describe_device(&self.live, ordinal),
            memory: (0, 0),
        })
    }
}

#[cold]
fn describe_device(live: &Live, ordinal: u32) -> DeviceId {
    // The driver answers no questions once it has begun to shut down.
    let known = live.runtime.driver.properties(ordinal);
    let unknown = format!("CUDA device {ordinal}");
    let mut properties = vec![("device_vendor", ArgValue::Str("Nvidia"))];
    properties.extend(known.iter().flat_map(|known| known.numbers));
    live.journal.device(&DeviceInfo {
        name: known.as_ref().map_or(&unknown, |known| &known.name),
        backend: crate::NAME,
        key: known.as_ref().map_or(&unknown, |known| &known.uuid),
        properties: &properties,
    })
}
