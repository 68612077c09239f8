//! What the built-in tracers may do with the public types. The crate `gpuscope` does not export it.

use std::sync::Arc;

use gpuscope_journal::{Journal, Place};

use crate::{Context, Origin, Settings, Sink};

/// The parts of a [`Context`] that only built-in tracers see.
pub trait SessionAccess {
    /// The plain values among the session's options.
    fn settings(&self) -> &Settings;

    /// The session's journal.
    fn journal(&self) -> &Arc<Journal>;
}

impl SessionAccess for Context {
    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn journal(&self) -> &Arc<Journal> {
        &self.journal
    }
}

/// Whether the trace is about to be read, so that results are worth fetching early.
pub fn is_for_snapshot(sink: &Sink) -> bool {
    sink.is_for_snapshot
}

/// `place`, as a user's profiler holds it.
pub fn origin(place: Place) -> Origin {
    Origin(place)
}
