//! A program in a pseudo-terminal, seen through a terminal emulator.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{grantpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use super::{Home, PATIENCE};

fn set_size(terminal: &File, columns: u16, rows: u16) {
    tcsetwinsize(terminal, Winsize { ws_col: columns, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
}

/// Returns the child, and the user's end of its terminal.
pub fn spawn_in_pty(mut command: Command, columns: u16, rows: u16) -> (Child, File) {
    // Not `openpt`, which has no CLOEXEC on macOS.
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let master = File::from(rustix::fs::open("/dev/ptmx", flags, Mode::empty()).unwrap());
    grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
    set_size(&master, columns, rows);
    let slave = rustix::fs::open(ptsname(&master, Vec::new()).unwrap(), flags, Mode::empty()).unwrap();
    command.stdin(slave.try_clone().unwrap()).stdout(slave.try_clone().unwrap()).stderr(slave);
    // SAFETY: these two system calls neither allocate nor lock.
    unsafe {
        command.pre_exec(|| {
            Ok(rustix::process::setsid().and_then(|_| rustix::process::ioctl_tiocsctty(rustix::stdio::stdin()))?)
        })
    };
    (command.spawn().unwrap(), master)
}

struct Seen {
    emulator: avt::Terminal,
    bytes: Vec<u8>,
    fed: usize,
}

pub struct Pty {
    pub child: Child,
    master: File,
    seen: Arc<Mutex<Seen>>,
    /// The text before the last input. Keys that follow each other without a wait are one input.
    before_input: Mutex<String>,
    is_typing: AtomicBool,
}

impl Home {
    /// The REPL at 80x24, once it shows its prompt.
    pub fn repl(&self, arguments: &[&str]) -> Pty {
        let pty = Pty::spawn(self.command(arguments), 80, 24);
        pty.until("a prompt", |pty| pty.input().ends_with('>'));
        pty
    }
}

impl Pty {
    pub fn spawn(command: Command, columns: u16, rows: u16) -> Self {
        let (child, master) = spawn_in_pty(command, columns, rows);
        let emulator = avt::Terminal::with_scrollback(columns.into(), rows.into(), None).unwrap();
        let seen = Arc::new(Mutex::new(Seen { emulator, bytes: Vec::new(), fed: 0 }));
        let (mut reader, shared) = (master.try_clone().unwrap(), seen.clone());
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = reader.read(&mut buffer) {
                let Seen { emulator, bytes, fed } = &mut *shared.lock().unwrap();
                bytes.extend(&buffer[..length]);
                let whole = bytes[*fed..].utf8_chunks().next().map_or("", |chunk| chunk.valid());
                emulator.feed(whole);
                *fed += whole.len();
            }
        });
        Self { child, master, seen, before_input: Mutex::default(), is_typing: AtomicBool::new(false) }
    }

    pub fn press(&self, keys: &str) -> &Self {
        if !self.is_typing.swap(true, Ordering::Relaxed) {
            *self.before_input.lock().unwrap() = self.text();
        }
        (&self.master).write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn enter(&self, line: &str) -> &Self {
        self.press(line).press("\r")
    }

    pub fn paste(&self, text: &str) -> &Self {
        self.press(&format!("\x1b[200~{}\x1b[201~", text.replace('\n', "\r")))
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        let mut seen = self.seen.lock().unwrap();
        seen.emulator.resize(columns.into(), rows.into());
        set_size(&self.master, columns, rows);
    }

    /// Tells the program a size that the emulator could not show.
    pub fn set_size_unseen(&self, columns: u16, rows: u16) {
        set_size(&self.master, columns, rows);
    }

    /// Scrollback and screen, with folded lines joined.
    pub fn text(&self) -> String {
        let seen = self.seen.lock().unwrap();
        let rows = seen
            .emulator
            .screen()
            .all_rows()
            .map(|row| if row.wraps_to_next() { row.text() } else { row.text().trim_end().to_owned() + "\n" });
        rows.collect::<String>().trim_end().into()
    }

    /// From the first line that has changed since the last input.
    fn new_text(&self) -> String {
        let (text, before) = (self.text(), self.before_input.lock().unwrap());
        let unchanged = text.lines().zip(before.lines()).take_while(|(now, then)| now == then).count();
        text.split_inclusive('\n').skip(unchanged).collect()
    }

    /// The last line.
    pub fn input(&self) -> String {
        self.text().lines().last().unwrap_or_default().into()
    }

    /// All that the program wrote, escapes included.
    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.seen.lock().unwrap().bytes).into()
    }

    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&Self) -> bool) -> &Self {
        let started = Instant::now();
        while !holds(self) {
            assert!(started.elapsed() < PATIENCE, "never shown: {what}\n{}", self.text());
            std::thread::sleep(Duration::from_millis(3));
        }
        self.is_typing.store(false, Ordering::Relaxed);
        self
    }

    /// Waits for text that comes after the last input. What was there already does not count.
    #[track_caller]
    pub fn shows(&self, wanted: &str) -> &Self {
        self.until(wanted, |pty| pty.new_text().contains(wanted))
    }

    /// For text that may have come before the last input.
    #[track_caller]
    pub fn has_shown(&self, wanted: &str) -> &Self {
        self.until(wanted, |pty| pty.text().contains(wanted))
    }

    #[track_caller]
    pub fn loses(&self, unwanted: &str) -> &Self {
        self.until(&format!("the end of {unwanted}"), |pty| !pty.text().contains(unwanted))
    }

    #[track_caller]
    pub fn prompts(&self, wanted: &str) -> &Self {
        self.until(wanted, |pty| pty.input() == wanted)
    }

    pub fn is_cooked(&self) -> bool {
        tcgetattr(&self.master).unwrap().local_modes.contains(LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG)
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        super::exit_code(&mut self.child)
    }
}

/// This is `kill -9`.
impl Drop for Pty {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
