//! Loaded into digress with LD_PRELOAD. It notes in `$SYNC_LOG` what each sync has made durable:
//! a line with the path, a tab, and the size that the file had. To make one sync fail, create the file `fail-sync`.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io::Write;
use std::time::Duration;

/// Long enough that whatever does not wait for the sync comes first.
const SLOW_DISK: Duration = Duration::from_millis(20);
const EIO: c_int = 5;
const RTLD_NEXT: isize = -1;

unsafe extern "C" {
    fn dlsym(handle: isize, name: *const c_char) -> *mut c_void;
    fn __errno_location() -> *mut c_int;
}

fn sync(name: &CStr, file: c_int) -> c_int {
    let link = format!("/proc/self/fd/{file}");
    let size = std::fs::metadata(&link).unwrap().len();
    std::thread::sleep(SLOW_DISK);
    if std::fs::remove_file("fail-sync").is_ok() {
        // SAFETY: the C library gives each thread such a number.
        unsafe { *__errno_location() = EIO };
        return -1;
    }
    // SAFETY: both functions of the C library have this type.
    let real: extern "C" fn(c_int) -> c_int = unsafe { std::mem::transmute(dlsym(RTLD_NEXT, name.as_ptr())) };
    let result = real(file);
    let line = format!("{}\t{size}\n", std::fs::read_link(&link).unwrap().display());
    let log = std::fs::File::options().append(true).create(true).open(std::env::var_os("SYNC_LOG").unwrap());
    log.unwrap().write_all(line.as_bytes()).unwrap();
    result
}

#[unsafe(no_mangle)]
extern "C" fn fsync(file: c_int) -> c_int {
    sync(c"fsync", file)
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(file: c_int) -> c_int {
    sync(c"fdatasync", file)
}
