//! The trace files that the command opens.

use std::io::Cursor;

use gpuscope_formats::input;
use gpuscope_trace::{Fault, Trace, xspace};

use crate::Target;
use crate::consumers::consume;

pub const XSPACE: Target = Target {
    name: "xspace",
    run: |file| check(file, xspace::read(&mut Cursor::new(file))),
    seeds: || vec![],
};

pub const KINETO: Target = Target {
    name: "kineto",
    run: |file| check(file, input::read(&mut Cursor::new(file))),
    seeds: || {
        let text = include_str!("../../formats/tests/formats/modern.json");
        let events = text.lines().filter(|line| line.contains(r#""ph""#));
        let alone = events.map(|event| format!("[{event}]").into_bytes());
        let marked = format!("\u{feff}{text}");
        let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        [text.into(), utf16].into_iter().chain(alone).collect()
    },
};

fn check(file: &[u8], outcome: Result<Trace, Fault>) -> bool {
    match &outcome {
        Ok(trace) => consume(trace, file.len()),
        Err(fault) => {
            let cause = fault.to_string();
            assert!(!cause.is_empty() && !cause.contains('\n'), "{cause:?}");
        }
    }
    outcome.is_ok()
}
