//! The fields of TensorFlow's messages that we fill.

use std::collections::BTreeMap;

use super::{Collector, collect, wire};
use crate::Trace;

/// The events of all devices.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StepStats {
    /// The hosts, then the GPU streams.
    pub dev_stats: Vec<DeviceStepStats>,
}

/// The events of one host or GPU stream.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceStepStats {
    /// `/host:CPU` or `/device:GPU:0/stream:7`, after `/task:2` if there are several processes.
    pub device: String,
    /// The events.
    pub node_stats: Vec<NodeExecStats>,
    /// The names of the threads, by id.
    pub thread_names: BTreeMap<u32, String>,
}

/// One host event, kernel or copy.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeExecStats {
    /// Its name.
    pub node_name: String,
    /// When it began, in Unix microseconds.
    pub all_start_micros: i64,
    /// The same as `all_end_rel_micros`.
    pub op_end_rel_micros: i64,
    /// How long it took, in microseconds.
    pub all_end_rel_micros: i64,
    /// A host event's arguments as `key=value,...`, or the scope that GPU work is charged to.
    pub timeline_label: String,
    /// The operating system's id of its thread, or 0 for GPU work.
    pub thread_id: u32,
    /// When it began, in Unix nanoseconds.
    pub all_start_nanos: i64,
    /// The same as `all_end_rel_nanos`.
    pub op_end_rel_nanos: i64,
    /// How long it took, in nanoseconds.
    pub all_end_rel_nanos: i64,
}

impl StepStats {
    /// All of `trace`.
    pub fn new(trace: &Trace) -> Self {
        let mut stats = Self::default();
        collect(trace, &mut stats);
        stats
    }

    /// The bytes of a TensorFlow `RunMetadata` that holds these.
    pub fn to_run_metadata(&self) -> Vec<u8> {
        wire::run_metadata(self)
    }

    fn device(&mut self, name: &str) -> &mut DeviceStepStats {
        let known = (self.dev_stats.iter()).rposition(|stats| stats.device == name);
        let index = known.unwrap_or_else(|| {
            self.dev_stats.push(DeviceStepStats {
                device: name.to_owned(),
                ..DeviceStepStats::default()
            });
            self.dev_stats.len() - 1
        });
        &mut self.dev_stats[index]
    }
}

impl Collector for StepStats {
    fn save(&mut self, device: &str, node: NodeExecStats) {
        self.device(device).node_stats.push(node);
    }

    fn save_thread_name(&mut self, device: &str, thread_id: u32, name: &str) {
        let names = &mut self.device(device).thread_names;
        names.insert(thread_id, name.to_owned());
    }
}
