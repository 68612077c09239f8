//! Reading Kineto's files, good and bad.

mod bad_input;
mod kineto;

use std::io::{Cursor, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use gpuscope_trace::{Fault, Trace, TraceData};

/// A step in the style of 2024, out of order as real files are.
const MODERN: &str = include_str!("modern.json");

fn read(bytes: impl AsRef<[u8]>) -> Result<Trace, Fault> {
    gpuscope_formats::input::read(&mut Cursor::new(bytes.as_ref()))
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// Each piece of device work as `scope/scope|name@start+duration`.
fn work(trace: &Trace) -> Vec<String> {
    let data = TraceData::of(trace);
    let lines = data.device_events().map(|event| {
        let (scopes, name) = (
            data.path_names(event.path).join("/"),
            &data.strings[event.name],
        );
        format!("{scopes}|{name}@{}+{}", event.start_ns, event.duration_ns)
    });
    lines.collect()
}

fn losses(trace: &Trace) -> Vec<(&str, u64)> {
    TraceData::of(trace).losses.iter().collect()
}
