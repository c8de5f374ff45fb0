//! The allocator of the binary's own tests. It counts each thread's bytes, and refuses any past a cap.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;

use mimalloc::MiMalloc;

const CAP_BYTES: usize = 1 << 30;

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

thread_local! {
    /// Now, and at most.
    static USED_BYTES: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

pub fn peak_of<T>(work: impl FnOnce() -> T) -> (T, usize) {
    USED_BYTES.set((0, 0));
    (work(), USED_BYTES.get().1)
}

// SAFETY: it hands out only what mimalloc does, and a null pointer is how an allocator refuses.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (used, peak) = USED_BYTES.get();
        let used = used.saturating_add(layout.size());
        if used > CAP_BYTES {
            return std::ptr::null_mut();
        }
        USED_BYTES.set((used, peak.max(used)));
        unsafe { MiMalloc.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        let (used, peak) = USED_BYTES.get();
        USED_BYTES.set((used.saturating_sub(layout.size()), peak));
        unsafe { MiMalloc.dealloc(pointer, layout) }
    }
}
