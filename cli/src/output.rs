//! Where results and messages go. `println!` panics on a closed pipe; nothing here does.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use anyhow::Context;
use gpuscope_analysis::render::Json;
use gpuscope_trace::OutputFile;
use serde::Serialize;

/// Whether an output of this name stands for stdout.
pub fn is_stdout(path: &Path) -> bool {
    path == Path::new("-")
}

/// Writes a result to `path`, or else to stdout. A reader that leaves early is no error.
pub fn write(
    path: Option<&Path>,
    body: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> anyhow::Result<()> {
    let fill = |sink: &mut dyn Write| {
        let mut out = BufWriter::new(sink);
        match body(&mut out).and_then(|()| out.flush()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            result => result,
        }
    };
    match path {
        Some(path) => Ok(OutputFile::write(path, |file| fill(file))?),
        None => fill(&mut io::stdout().lock()).context("cannot write to stdout"),
    }
}

/// Writes `value` as JSON, after the version of the schema.
pub fn json(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, &Json::new(value))?;
    writeln!(out)
}

/// Prints one line on stderr, after the command's name.
pub fn note(message: impl Display) {
    let line = message.to_string().replace(char::is_control, " ");
    // With stderr gone there is nobody left to tell.
    let _ = writeln!(io::stderr(), "gpuscope: {line}");
}
