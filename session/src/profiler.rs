//! What a source of events must provide to take part in a session.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use gpuscope_journal::Journal;

use crate::{Settings, Sink, TracerState};

/// A source of events in a session.
///
/// A session calls `start` once, then `collect` about ten times a second from a thread of its own,
/// then `stop` once and `collect` a last time. Calls never overlap. After an error or a panic it
/// calls nothing more, except that a profiler that started is always stopped; the error goes into
/// the trace, and the other profilers run on.
pub trait Profiler: Send {
    /// Its name in reports.
    fn name(&self) -> &str;

    /// Begins recording.
    fn start(&mut self, context: &Context) -> Result<(), ProfilerError> {
        let _ = context;
        Ok(())
    }

    /// Ends recording. It may wait for work in flight, but only within a limit.
    fn stop(&mut self) -> Result<(), ProfilerError> {
        Ok(())
    }

    /// Hands over what is complete and has not been handed over yet.
    fn collect(&mut self, sink: &mut Sink) -> Result<(), ProfilerError>;

    /// Says whether events are wanted from now on. It is called after `start`, and at each change.
    fn set_enabled(&mut self, enabled: bool) {
        let _ = enabled;
    }

    /// Waits until the work launched so far has finished, but not beyond `deadline`. Returns
    /// `false` if it gave up, which the trace counts.
    fn sync(&mut self, deadline: Instant) -> bool {
        let _ = deadline;
        true
    }

    /// Its state, and a line of detail for the report. It is asked after each other call.
    fn status(&self) -> (TracerState, String) {
        (TracerState::Traced, String::new())
    }
}

/// The session that a [`Profiler`] is started in.
#[derive(Clone, Debug)]
pub struct Context {
    pub(crate) settings: Settings,
    pub(crate) journal: Arc<Journal>,
}

impl Context {
    /// See [`Options::host_level`](crate::Options::host_level).
    pub fn host_level(&self) -> u32 {
        self.settings.host_level
    }

    /// See [`Options::device_level`](crate::Options::device_level).
    pub fn device_level(&self) -> u32 {
        self.settings.device_level
    }
}

/// Why a [`Profiler`] cannot go on. The text should name the cause and the cure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProfilerError {
    pub(crate) state: TracerState,
    pub(crate) detail: String,
}

impl ProfilerError {
    /// It met an error.
    pub fn failed(detail: impl fmt::Display) -> Self {
        Self {
            state: TracerState::Failed,
            detail: detail.to_string(),
        }
    }

    /// The machine lacks its driver or library.
    pub fn absent(detail: impl fmt::Display) -> Self {
        Self {
            state: TracerState::Absent,
            detail: detail.to_string(),
        }
    }
}

impl fmt::Display for ProfilerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for ProfilerError {}
