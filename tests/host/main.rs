//! Scopes, sessions and profilers through the public API, with no GPU.

mod annotation;
mod buffer;
mod fixed;
mod fixed_files;
mod fork;
mod graphs;
mod profile;
mod profilers;
mod scopes;
mod session;
#[cfg(feature = "tracing")]
mod spans;
mod tasks;
mod tensorflow;

use std::time::Instant;

use gpuscope::{Options, Origin, Profiler, ProfilerError, Session, Sink, Trace};
use gpuscope_testkit::{Isolated, outline};
use gpuscope_trace::TraceData;

/// Runs `body` in a process of its own, as a process has one session.
fn alone(body: impl FnOnce()) {
    Isolated::new().run(body);
}

/// The same with any of the crate's features.
fn host_only() -> Options {
    Options::default().device_level(0)
}

fn start(options: Options) -> Session {
    Session::start(options).unwrap()
}

fn traced(options: Options, body: impl FnOnce(&Session)) -> Trace {
    let session = start(options);
    body(&session);
    session.finish().unwrap()
}

fn losses(trace: &Trace) -> Vec<(&str, u64)> {
    TraceData::of(trace).losses.iter().collect()
}

/// Each scope of the report with its number of calls, by path.
fn calls(trace: &Trace) -> Vec<String> {
    let scopes = gpuscope::Report::new(trace).scopes.into_iter();
    let rows = scopes.map(|row| format!("{} {}", row.path.names().join("/"), row.count));
    let mut rows = Vec::from_iter(rows);
    rows.sort();
    rows
}

fn kernel_paths(trace: &Trace) -> Vec<String> {
    let data = TraceData::of(trace);
    data.device_events()
        .map(|event| data.path_names(event.path).join("/"))
        .collect()
}

/// A user's profiler for a made-up device, whose kernels take no time.
struct Accelerator(std::sync::mpsc::Receiver<(Origin, Instant)>);

impl Accelerator {
    /// The profiler, and a function that launches a kernel.
    fn new() -> (Self, impl Fn()) {
        let (sender, receiver) = std::sync::mpsc::channel();
        let launch = move || {
            sender
                .send((gpuscope::annotation::origin(), Instant::now()))
                .unwrap()
        };
        (Self(receiver), launch)
    }
}

impl Profiler for Accelerator {
    fn name(&self) -> &str {
        "npu"
    }

    fn collect(&mut self, sink: &mut Sink) -> Result<(), ProfilerError> {
        for (origin, time) in self.0.try_iter() {
            sink.kernel("NPU 0", 0, "kernel", time..time, origin);
        }
        Ok(())
    }
}
