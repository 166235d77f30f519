//! Loaded into digress with LD_PRELOAD. The time of day is ahead by the seconds in the file `$CLOCK_AHEAD`.

use std::ffi::{c_char, c_int, c_void};

const CLOCK_REALTIME: c_int = 0;
const RTLD_NEXT: isize = -1;

#[repr(C)]
struct Time {
    seconds: i64,
    nanoseconds: i64,
}

unsafe extern "C" {
    fn dlsym(handle: isize, name: *const c_char) -> *mut c_void;
}

fn seconds_ahead() -> Option<i64> {
    std::fs::read_to_string(std::env::var_os("CLOCK_AHEAD")?).ok()?.parse().ok()
}

#[unsafe(no_mangle)]
extern "C" fn clock_gettime(clock: c_int, time: &mut Time) -> c_int {
    // SAFETY: the function of the C library has this type.
    let real: extern "C" fn(c_int, &mut Time) -> c_int =
        unsafe { std::mem::transmute(dlsym(RTLD_NEXT, c"clock_gettime".as_ptr())) };
    let result = real(clock, time);
    if clock == CLOCK_REALTIME {
        time.seconds += seconds_ahead().unwrap_or(0);
    }
    result
}
