//! The allocator of the binary's own tests. It counts a case's bytes, and refuses any past a cap.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;

use mimalloc::MiMalloc;

const CAP_BYTES: usize = 1 << 30;

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

thread_local! {
    /// Now, and at most. Only a case is counted: elsewhere, what one thread takes another may free.
    static USED_BYTES: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
}

pub fn peak_of<T>(work: impl FnOnce() -> T) -> (T, usize) {
    USED_BYTES.set(Some((0, 0)));
    (work(), USED_BYTES.take().unwrap_or_default().1)
}

// SAFETY: it hands out only what mimalloc does, and a null pointer is how an allocator refuses.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if let Some((used, peak)) = USED_BYTES.get() {
            let used = used.saturating_add(layout.size());
            if used > CAP_BYTES {
                return std::ptr::null_mut();
            }
            USED_BYTES.set(Some((used, peak.max(used))));
        }
        unsafe { MiMalloc.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        USED_BYTES.set(USED_BYTES.get().map(|(used, peak)| (used.saturating_sub(layout.size()), peak)));
        unsafe { MiMalloc.dealloc(pointer, layout) }
    }
}
