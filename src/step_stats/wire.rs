//! TensorFlow's messages as protobuf, apart from the public types so that prost is in no public API.

use std::collections::BTreeMap;

use prost::Message;

use super::message;

/// The bytes of a `RunMetadata`.
pub(super) fn run_metadata(stats: &message::StepStats) -> Vec<u8> {
    let dev_stats = stats.dev_stats.iter().map(device).collect();
    let step_stats = Some(StepStats { dev_stats });
    RunMetadata { step_stats }.encode_to_vec()
}

fn device(stats: &message::DeviceStepStats) -> DeviceStepStats {
    DeviceStepStats {
        device: stats.device.clone(),
        node_stats: stats.node_stats.iter().map(node).collect(),
        thread_names: stats.thread_names.clone(),
    }
}

fn node(stats: &message::NodeExecStats) -> NodeExecStats {
    NodeExecStats {
        node_name: stats.node_name.clone(),
        all_start_micros: stats.all_start_micros,
        op_end_rel_micros: stats.op_end_rel_micros,
        all_end_rel_micros: stats.all_end_rel_micros,
        timeline_label: stats.timeline_label.clone(),
        thread_id: stats.thread_id,
        all_start_nanos: stats.all_start_nanos,
        op_end_rel_nanos: stats.op_end_rel_nanos,
        all_end_rel_nanos: stats.all_end_rel_nanos,
    }
}

#[derive(Message)]
struct RunMetadata {
    #[prost(message, optional, tag = "1")]
    step_stats: Option<StepStats>,
}

#[derive(Message)]
struct StepStats {
    #[prost(message, repeated, tag = "1")]
    dev_stats: Vec<DeviceStepStats>,
}

#[derive(Message)]
struct DeviceStepStats {
    #[prost(string, tag = "1")]
    device: String,
    #[prost(message, repeated, tag = "2")]
    node_stats: Vec<NodeExecStats>,
    #[prost(btree_map = "uint32, string", tag = "3")]
    thread_names: BTreeMap<u32, String>,
}

#[derive(Message)]
struct NodeExecStats {
    #[prost(string, tag = "1")]
    node_name: String,
    #[prost(int64, tag = "2")]
    all_start_micros: i64,
    #[prost(int64, tag = "4")]
    op_end_rel_micros: i64,
    #[prost(int64, tag = "5")]
    all_end_rel_micros: i64,
    #[prost(string, tag = "8")]
    timeline_label: String,
    #[prost(uint32, tag = "10")]
    thread_id: u32,
    #[prost(int64, tag = "13")]
    all_start_nanos: i64,
    #[prost(int64, tag = "15")]
    op_end_rel_nanos: i64,
    #[prost(int64, tag = "16")]
    all_end_rel_nanos: i64,
}
