//! An allocator that counts its calls.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
static IN_PROCESS: AtomicU64 = AtomicU64::new(0);
thread_local!(static ON_THREAD: Cell<u64> = const { Cell::new(0) });

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        IN_PROCESS.fetch_add(1, Relaxed);
        ON_THREAD.set(ON_THREAD.get() + 1);
        // SAFETY: the caller's duties are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[derive(Debug)]
pub struct Allocations {
    pub on_thread: u64,
    #[cfg_attr(not(any(feature = "cuda", feature = "vulkan")), expect(dead_code))]
    pub in_process: u64,
}

/// The allocations that are made while `body` runs.
pub fn during(body: impl FnOnce()) -> Allocations {
    let (on_thread, in_process) = (ON_THREAD.get(), IN_PROCESS.load(Relaxed));
    body();
    Allocations {
        on_thread: ON_THREAD.get() - on_thread,
        in_process: IN_PROCESS.load(Relaxed) - in_process,
    }
}
