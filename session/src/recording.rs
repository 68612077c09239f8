//! The running part of a session, shared with its collector thread and with `sync_gpu`.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gpuscope_journal::sync::{self, Lock};
use gpuscope_journal::{Journal, LossCause};

use crate::TracerStatus;
use crate::member::Member;

/// The longest that one `sync_gpu` waits, over all profilers.
const SYNC_LIMIT: Duration = Duration::from_secs(10);

pub(crate) struct Recording {
    pub journal: Arc<Journal>,
    pub allows_sync: bool,
    /// Each has its own lock, so that a wait for one device holds up no other.
    members: Vec<Lock<Member>>,
    /// Held through each change of state.
    is_stopped: Lock<bool>,
}

sync::thread_local! {
    /// Set while this thread is in a profiler, whose own `sync` scopes must not wait for it.
    #[allow(clippy::missing_const_for_thread_local, reason = "loom takes no `const`")]
    static IS_IN_PROFILER: Cell<bool> = Cell::new(false);
}

fn in_profiler<T>(call: impl FnOnce() -> T) -> T {
    let mark = |is_in| IS_IN_PROFILER.with(|cell| cell.replace(is_in));
    let was = mark(true);
    let value = call();
    mark(was);
    value
}

impl Recording {
    pub fn new(journal: Arc<Journal>, members: Vec<Member>, allows_sync: bool) -> Self {
        Self {
            journal,
            allows_sync,
            members: members.into_iter().map(Lock::new).collect(),
            is_stopped: Lock::new(false),
        }
    }

    pub fn status(&self) -> Vec<TracerStatus> {
        self.members
            .iter()
            .map(|member| member.lock().status())
            .collect()
    }

    pub fn set_enabled(&self, enabled: bool) {
        let is_stopped = self.is_stopped.lock();
        if !*is_stopped && enabled != self.journal.is_enabled() {
            self.announce(enabled);
        }
    }

    /// Tells the profilers whether events are wanted, at the start and at each change.
    pub fn announce(&self, enabled: bool) {
        self.journal.set_enabled(enabled);
        self.each(|member| member.set_enabled(enabled));
    }

    /// Collects from the profilers that no other thread is using.
    pub fn collect_from_free(&self) {
        for mut member in self.members.iter().filter_map(Lock::try_lock) {
            in_profiler(|| member.collect());
        }
    }

    /// Collects from all, then runs `read` before any can hand over more.
    pub fn collect_then<T>(&self, read: impl FnOnce() -> T) -> T {
        let _no_change_of_state = self.is_stopped.lock();
        let mut members: Vec<_> = self.members.iter().map(Lock::lock).collect();
        for member in &mut members {
            in_profiler(|| member.collect_for_snapshot());
        }
        read()
    }

    pub fn sync(&self) {
        if IS_IN_PROFILER.with(Cell::get) || !self.journal.is_enabled() {
            return;
        }
        let deadline = Instant::now() + SYNC_LIMIT;
        let mut finished = true;
        self.each(|member| finished &= member.sync(deadline));
        if !finished {
            self.journal.lose(LossCause::SyncGaveUp, 1);
        }
    }

    /// Stops all, then collects from all. A second call does nothing.
    pub fn stop(&self) {
        let mut is_stopped = self.is_stopped.lock();
        if !std::mem::replace(&mut *is_stopped, true) {
            self.journal.set_enabled(false);
            self.each(Member::stop);
            self.each(Member::collect_last);
            self.journal.stop();
        }
    }

    fn each(&self, mut call: impl FnMut(&mut Member)) {
        in_profiler(|| {
            self.members
                .iter()
                .for_each(|member| call(&mut member.lock()))
        });
    }
}
