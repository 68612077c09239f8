//! Puts large allocations on huge pages. Reading a large trace otherwise spends about as long on
//! page faults as on decoding.

use std::alloc::{GlobalAlloc, Layout, System};

/// A command that allocates nothing this large is better off with small pages.
const MIN_BYTES: usize = 512 << 10;
const PAGE_BYTES: usize = 4 << 10;

struct HugePages;

#[global_allocator]
static ALLOCATOR: HugePages = HugePages;

/// Has glibc lay blocks end to end in one heap, where they can share huge pages, and not each in a
/// mapping of its own. Call it before there is a second thread.
pub fn use_one_heap() {
    for (setting, value) in [
        (libc::M_ARENA_MAX, 1),
        (libc::M_MMAP_THRESHOLD, 32 << 20),
        (libc::M_TOP_PAD, 32 << 20),
    ] {
        // SAFETY: the settings only steer where later blocks come from.
        unsafe { libc::mallopt(setting, value) };
    }
}

#[inline]
fn advised(block: *mut u8, bytes: usize) -> *mut u8 {
    if bytes >= MIN_BYTES && !block.is_null() {
        let first = block.map_addr(|address| address & !(PAGE_BYTES - 1));
        // SAFETY: with 0 it only says where the heap ends.
        let heap_end = unsafe { libc::sbrk(0) }.addr();
        // The rest of the heap, or all of the block's own mapping, which glibc can move only whole.
        let end = heap_end.max(block.addr() + bytes + size_of::<usize>());
        // SAFETY: the advice changes no contents, and is only refused where it does not apply.
        unsafe { libc::madvise(first.cast(), end - first.addr(), libc::MADV_HUGEPAGE) };
    }
    block
}

// SAFETY: every call goes to the system's allocator, whose result is returned as it is.
unsafe impl GlobalAlloc for HugePages {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's duties are the same.
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        advised(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: as above.
        advised(unsafe { System.realloc(block, layout, bytes) }, bytes)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}
