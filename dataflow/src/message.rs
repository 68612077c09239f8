//! What a graph's events are read as. The fields are those of MediaPipe's messages.

use crate::wire;

/// What happened in a graph during some window.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GraphTrace {
    /// The Unix time in microseconds that all other times count from.
    pub base_time: i64,
    /// What all other timestamps count from.
    pub base_timestamp: i64,
    /// The nodes' names, by id.
    pub calculator_name: Vec<String>,
    /// The streams' names, by id. The first is empty.
    pub stream_name: Vec<String>,
    /// The records.
    pub calculator_trace: Vec<CalculatorTrace>,
    /// In a file, how many events were lost since the message before. MediaPipe skips this field.
    pub lost_events: u64,
}

impl GraphTrace {
    /// The bytes of a MediaPipe `GraphProfile` that holds this trace.
    pub fn to_graph_profile(&self) -> Vec<u8> {
        wire::graph_profile(std::slice::from_ref(self), None)
    }
}

/// One event, or one task of a node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CalculatorTrace {
    /// The node's id, or -1.
    pub node_id: i32,
    /// The timestamp of the node's inputs.
    pub input_timestamp: Option<i64>,
    /// The number of its [`EventType`](crate::EventType).
    pub event_type: i32,
    /// The earliest start.
    pub start_time: Option<i64>,
    /// The earliest finish.
    pub finish_time: Option<i64>,
    /// The packets taken.
    pub input_trace: Vec<StreamTrace>,
    /// The packets given.
    pub output_trace: Vec<StreamTrace>,
    /// The thread of its first event.
    pub thread_id: i32,
}

/// A packet that a node took or gave.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StreamTrace {
    /// When an input was given, if that was in the window.
    pub start_time: Option<i64>,
    /// When an input was taken.
    pub finish_time: Option<i64>,
    /// The packet's timestamp.
    pub packet_timestamp: i64,
    /// The stream's position in [`GraphTrace::stream_name`].
    pub stream_id: i32,
    /// The payload's number, from 1 by first appearance, or the quantity that was logged.
    pub event_data: i64,
}
