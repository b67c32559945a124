//! Lua reads numbers with this instead of C's `strtod`, which takes ten times as long.

use std::ffi::{CStr, c_char};

unsafe extern "C" {
    fn strtod(text: *const c_char, end: *mut *const c_char) -> f64;
}

/// # Safety
/// `text` ends in a zero byte, and `end` can be written.
#[unsafe(no_mangle)]
unsafe extern "C" fn slotwise_strtod(text: *const c_char, end: *mut *const c_char) -> f64 {
    // SAFETY: by the caller's promise.
    unsafe {
        let bytes = CStr::from_ptr(text).to_bytes();
        let is_decimal = bytes.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-'));
        let decimal = is_decimal.then(|| str::from_utf8(bytes).ok()?.parse().ok()).flatten();
        let Some(number) = decimal else { return strtod(text, end) };
        end.write(text.add(bytes.len()));
        number
    }
}
