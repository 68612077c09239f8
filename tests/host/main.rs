//! Scopes, sessions and profilers through the public API, with no GPU.

mod annotation;
mod buffer;
mod fixed;
mod fixed_files;
mod fork;
mod graphs;
mod profile;
mod profilers;
mod properties;
mod scopes;
mod session;
#[cfg(feature = "tracing")]
mod spans;
mod tasks;
mod tensorflow;

use std::ops::Range;
use std::time::{Duration, Instant};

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

/// A user's profiler for a made-up device.
struct Accelerator(std::sync::mpsc::Receiver<(Origin, Range<Instant>)>);

impl Accelerator {
    /// The profiler, and a function that launches a kernel that takes no time.
    fn new() -> (Self, impl Fn()) {
        let (profiler, launch) = Self::timed();
        (profiler, move || launch(Duration::ZERO))
    }

    /// The same for kernels of a given length.
    fn timed() -> (Self, impl Fn(Duration) + Sync) {
        let (sender, receiver) = std::sync::mpsc::channel();
        let launch = move |length| {
            let (origin, now) = (gpuscope::annotation::origin(), Instant::now());
            sender.send((origin, now..now + length)).unwrap()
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
            let kernel = gpuscope::Kernel::new("kernel", time);
            sink.kernel(kernel.device("NPU 0").origin(origin));
        }
        Ok(())
    }
}
