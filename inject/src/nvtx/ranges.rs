//! Each thread's pushed ranges. NVTX gives every domain a stack of its own; here they share the
//! thread's one stack of scopes, so that a kernel has one path.

use std::ffi::c_int;
use std::mem::ManuallyDrop;

use gpuscope_host::{Farewell, PerThread, Scope, close_from_under};
use gpuscope_journal::MAX_DEPTH;

use super::handles::Handle;

struct Range {
    domain: Handle,
    /// Its depth among its domain's ranges.
    level: c_int,
    /// If the thread exits first, the recorder closes the scope and marks it as left open.
    scope: ManuallyDrop<Scope>,
}

struct Ranges {
    open: Vec<Range>,
    /// Pushes past the depth limit, which the recorder has counted as lost.
    too_deep: usize,
}

const NO_RANGES: Ranges = Ranges {
    open: Vec::new(),
    too_deep: 0,
};

thread_local! {
    static RANGES: PerThread<Ranges> = const { PerThread::new(NO_RANGES) };
    static FAREWELL: Farewell = const { Farewell(|| RANGES.with(|ranges| ranges.retire(NO_RANGES))) };
}

#[inline(always)]
fn with(action: impl FnOnce(&mut Ranges) -> Option<c_int>) -> Option<c_int> {
    PerThread::with(&RANGES, action)?
}

/// Keeps `scope` open until its domain's next unmatched pop, and returns its level.
#[inline(always)]
pub fn push(domain: Handle, scope: Scope) -> Option<c_int> {
    with(|ranges| {
        if ranges.open.capacity() == 0 {
            let _ = FAREWELL.try_with(|_| ());
        }
        if ranges.open.len() == MAX_DEPTH {
            ranges.too_deep += 1;
            return None;
        }
        let outer = ranges.open.iter().rfind(|range| range.domain == domain);
        let level = outer.map_or(0, |outer| outer.level + 1);
        let scope = ManuallyDrop::new(scope);
        ranges.open.push(Range {
            domain,
            level,
            scope,
        });
        Some(level)
    })
}

/// Ends the domain's innermost range, and returns its level.
#[inline(always)]
pub fn pop(domain: Handle) -> Option<c_int> {
    with(|ranges| {
        if ranges.too_deep > 0 {
            ranges.too_deep -= 1;
            return None;
        }
        let innermost = ranges.open.pop_if(|range| range.domain == domain);
        let Some(range) = innermost else {
            return pop_from_under(&mut ranges.open, domain);
        };
        drop(ManuallyDrop::into_inner(range.scope));
        Some(range.level)
    })
}

/// Other domains' ranges that began inside the one that ends go on outside it.
#[cold]
fn pop_from_under(open: &mut Vec<Range>, domain: Handle) -> Option<c_int> {
    let index = open.iter().rposition(|range| range.domain == domain)?;
    let range = open.remove(index);
    close_from_under(ManuallyDrop::into_inner(range.scope));
    Some(range.level)
}
