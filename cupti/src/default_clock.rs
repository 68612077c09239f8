//! The clock that CUPTI uses until it is given ours.
//!
//! Records can still be on it: those of a context that is older than our clock's registration, and
//! all of them once CUPTI has been finalised, by itself or by another tool.

use gpuscope_journal::clock::{tightest, unix_ns};

/// How far it is ahead of ours just now, in wrapping ns. It is `CLOCK_REALTIME`.
pub(crate) fn lead_ns() -> u64 {
    let (theirs, ours) = tightest(unix_ns);
    theirs.wrapping_sub(ours)
}
