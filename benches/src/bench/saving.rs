//! Finishing a session and saving it, beside building XSpace's whole message and then encoding it.

use std::path::Path;
use std::time::Instant;

use gpuscope::{Options, Session, Trace, scope};
use gpuscope_benches::scope_loop;
use gpuscope_trace::TraceData;
use prost::Message;

use crate::programs::{captured, numbers, sibling};
use crate::table::{Samples, Table, race_for};
use crate::usage::peak_memory_mib;

const EVENTS: u64 = 10_000_000;
const RECORD_BYTES: u64 = 32;

/// The parts of `xplane.proto` that scopes need, as prost would generate them.
mod message {
    #[derive(prost::Message)]
    pub struct Space {
        #[prost(message, repeated, tag = 1)]
        pub planes: Vec<Plane>,
    }

    #[derive(prost::Message)]
    pub struct Plane {
        #[prost(message, repeated, tag = 3)]
        pub lines: Vec<Line>,
    }

    #[derive(prost::Message)]
    pub struct Line {
        #[prost(message, repeated, tag = 4)]
        pub events: Vec<Event>,
    }

    #[derive(prost::Message)]
    pub struct Event {
        #[prost(int64, tag = 1)]
        pub metadata_id: i64,
        #[prost(int64, tag = 2)]
        pub offset_ps: i64,
        #[prost(int64, tag = 3)]
        pub duration_ps: i64,
        #[prost(message, repeated, tag = 4)]
        pub stats: Vec<Stat>,
    }

    #[derive(prost::Message)]
    pub struct Stat {
        #[prost(int64, tag = 1)]
        pub metadata_id: i64,
        #[prost(oneof = "Value", tags = "3, 5")]
        pub value: Option<Value>,
    }

    #[derive(prost::Oneof)]
    pub enum Value {
        #[prost(uint64, tag = 3)]
        Uint(u64),
        #[prost(string, tag = 5)]
        Text(String),
    }
}

/// Writes the same events with the same stats as `Trace::save`, and nothing else.
fn save_whole(trace: &Trace, file: &Path) {
    let stat = |metadata_id, value| message::Stat {
        metadata_id,
        value: Some(message::Value::Uint(value)),
    };
    let lines = TraceData::of(trace).threads.iter().map(|thread| {
        let events = thread.events.iter().map(|event| message::Event {
            metadata_id: event.name.index() as i64,
            offset_ps: event.start_ns * 1000,
            duration_ps: event.duration_ns as i64 * 1000,
            stats: vec![stat(1, event.id), stat(2, event.path.index() as u64)],
        });
        message::Line {
            events: events.collect(),
        }
    });
    let planes = vec![message::Plane {
        lines: lines.collect(),
    }];
    let space = message::Space { planes };
    std::fs::write(file, space.encode_to_vec()).expect("a file");
    // Freeing it is not held against this way.
    std::mem::forget(space);
}

/// Prints the seconds that finishing and saving took, and the MiB that they added to the peak.
pub fn child(arguments: &[String]) {
    let file = Path::new(&arguments[1]);
    let session = Session::start(Options::default().buffer_bytes(1 << 30)).expect("a session");
    scope_loop!(true, EVENTS, scope!("scope"));
    let (before_mib, start) = (peak_memory_mib(), Instant::now());
    let trace = session.finish().expect("a trace");
    match &*arguments[0] {
        "whole" => save_whole(&trace, file),
        _ => trace.save(file).expect("a file"),
    }
    println!(
        "{} {}",
        start.elapsed().as_secs_f64(),
        peak_memory_mib() - before_mib
    );
}

pub fn finish_and_save(table: &mut Table) {
    let folder = tempfile::tempdir().expect("a folder");
    let file = |way| folder.path().join(way);
    let saving = |way| {
        move || {
            let _ = std::fs::remove_file(file(way));
            numbers(sibling("bench").args(["saving-child", way]).arg(file(way)))
        }
    };
    let [[time, memory], [whole_time, _]] = race_for(
        5,
        [
            ("", &mut saving("streamed")),
            ("the whole message", &mut saving("whole")),
        ],
    );
    assert_eq!(captured(&file("streamed")), [EVENTS, 0]);
    let [ours, whole] =
        ["streamed", "whole"].map(|way| file(way).metadata().expect("a file").len());
    assert!(ours.abs_diff(whole) < ours / 20, "{ours} and {whole} bytes");

    let work = "`finish` and `save` of 10 million events";
    table.row(work, "s", &time, &whole_time, Some(0.5));
    let buffer = Samples {
        name: "the buffer",
        values: vec![((EVENTS * RECORD_BYTES) >> 20) as f64; memory.values.len()],
    };
    table.row(
        &format!("{work}: extra memory"),
        "MiB",
        &memory,
        &buffer,
        Some(1.5),
    );
}
