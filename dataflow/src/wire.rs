//! MediaPipe's messages as protobuf, apart from the public types so that prost is in no public API.
//!
//! They are proto2, in which a 0 differs from an absent value.

use prost::Message;

use crate::message;

/// The bytes of a `GraphProfile`.
pub(crate) fn graph_profile(
    traces: &[message::GraphTrace],
    config: Option<GraphConfig>,
) -> Vec<u8> {
    let profile = GraphProfile {
        graph_trace: traces.iter().map(graph_trace).collect(),
        config,
    };
    profile.encode_to_vec()
}

fn graph_trace(trace: &message::GraphTrace) -> GraphTrace {
    GraphTrace {
        base_time: trace.base_time,
        base_timestamp: trace.base_timestamp,
        calculator_name: trace.calculator_name.clone(),
        stream_name: trace.stream_name.clone(),
        calculator_trace: trace
            .calculator_trace
            .iter()
            .map(calculator_trace)
            .collect(),
        lost_events: trace.lost_events,
    }
}

fn calculator_trace(record: &message::CalculatorTrace) -> CalculatorTrace {
    CalculatorTrace {
        node_id: record.node_id,
        input_timestamp: record.input_timestamp,
        event_type: record.event_type,
        start_time: record.start_time,
        finish_time: record.finish_time,
        input_trace: record.input_trace.iter().map(stream_trace).collect(),
        output_trace: record.output_trace.iter().map(stream_trace).collect(),
        thread_id: record.thread_id,
    }
}

fn stream_trace(packet: &message::StreamTrace) -> StreamTrace {
    StreamTrace {
        start_time: packet.start_time,
        finish_time: packet.finish_time,
        packet_timestamp: packet.packet_timestamp,
        stream_id: packet.stream_id,
        event_data: packet.event_data,
    }
}

#[derive(Message)]
struct GraphProfile {
    #[prost(message, repeated, tag = "1")]
    graph_trace: Vec<GraphTrace>,
    #[prost(message, optional, tag = "3")]
    config: Option<GraphConfig>,
}

#[derive(Message)]
pub(crate) struct GraphConfig {
    #[prost(message, repeated, tag = "1")]
    pub node: Vec<NodeConfig>,
}

#[derive(Message)]
pub(crate) struct NodeConfig {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub calculator: String,
    #[prost(string, repeated, tag = "3")]
    pub input_stream: Vec<String>,
    #[prost(string, repeated, tag = "4")]
    pub output_stream: Vec<String>,
}

#[derive(Message)]
struct GraphTrace {
    #[prost(int64, required, tag = "1")]
    base_time: i64,
    #[prost(int64, required, tag = "2")]
    base_timestamp: i64,
    #[prost(string, repeated, tag = "3")]
    calculator_name: Vec<String>,
    #[prost(string, repeated, tag = "4")]
    stream_name: Vec<String>,
    #[prost(message, repeated, tag = "5")]
    calculator_trace: Vec<CalculatorTrace>,
    #[prost(uint64, tag = "1000")]
    lost_events: u64,
}

#[derive(Message)]
struct CalculatorTrace {
    #[prost(int32, required, tag = "1")]
    node_id: i32,
    #[prost(int64, optional, tag = "2")]
    input_timestamp: Option<i64>,
    #[prost(int32, required, tag = "3")]
    event_type: i32,
    #[prost(int64, optional, tag = "4")]
    start_time: Option<i64>,
    #[prost(int64, optional, tag = "5")]
    finish_time: Option<i64>,
    #[prost(message, repeated, tag = "6")]
    input_trace: Vec<StreamTrace>,
    #[prost(message, repeated, tag = "7")]
    output_trace: Vec<StreamTrace>,
    #[prost(int32, required, tag = "8")]
    thread_id: i32,
}

#[derive(Message)]
struct StreamTrace {
    #[prost(int64, optional, tag = "1")]
    start_time: Option<i64>,
    #[prost(int64, optional, tag = "2")]
    finish_time: Option<i64>,
    #[prost(int64, required, tag = "3")]
    packet_timestamp: i64,
    #[prost(int32, required, tag = "4")]
    stream_id: i32,
    #[prost(int64, required, tag = "6")]
    event_data: i64,
}
