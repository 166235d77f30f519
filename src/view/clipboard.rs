//! Copying text, on the machine where the view runs.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::os::paths::variable;

/// A display that has gone may never answer.
const TIME_TO_COPY: Duration = Duration::from_secs(2);

pub struct CopyResult {
    /// To be written to the terminal. It is empty if a program has taken the text.
    pub escape: String,
    pub message: String,
}

/// `what` names the text in the message.
pub fn copy(text: &str, what: &str) -> CopyResult {
    let has = |name| variable(name).is_some();
    let of_system: [(bool, &str, &[&str]); 4] = [
        // Through ssh, it would fill the clipboard of a Mac that the user is not at.
        (!has("SSH_CONNECTION"), "pbcopy", &[]),
        (has("WAYLAND_DISPLAY"), "wl-copy", &[]),
        (has("DISPLAY"), "xclip", &["-selection", "clipboard"]),
        (has("DISPLAY"), "xsel", &["--clipboard", "--input"]),
    ];
    if of_system.into_iter().any(|(applies, program, arguments)| applies && pipe_to(program, arguments, text)) {
        return CopyResult { escape: String::new(), message: format!("Copied {what} to the clipboard.") };
    }
    // With `-w`, which came in 3.2, tmux also offers it to the terminal outside.
    let of_tmux: [&[&str]; 2] = [&["load-buffer", "-w", "-"], &["load-buffer", "-"]];
    if has("TMUX") && of_tmux.into_iter().any(|arguments| pipe_to("tmux", arguments, text)) {
        return CopyResult { escape: String::new(), message: format!("Copied {what} to tmux's paste buffer.") };
    }
    CopyResult {
        escape: format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text)),
        message: format!("Offered {what} to the terminal's clipboard (OSC 52). Some terminals ignore that."),
    }
}

/// Returns whether the program took it.
fn pipe_to(program: &str, arguments: &[&str], text: &str) -> bool {
    let mut command = Command::new(program);
    // On X11 and Wayland it stays behind to serve the text, so it must not get the terminal's signals.
    command.args(arguments).process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let Ok(mut child) = command.spawn() else { return false };
    let group = Pid::from_child(&child);
    let text = text.to_owned();
    let (sender, outcome) = mpsc::channel();
    std::thread::spawn(move || {
        let is_written = child.stdin.take().is_some_and(|mut input| input.write_all(text.as_bytes()).is_ok());
        let has_succeeded = child.wait().is_ok_and(|status| status.success());
        sender.send(is_written && has_succeeded).ok();
    });
    outcome.recv_timeout(TIME_TO_COPY).unwrap_or_else(|_| {
        kill_process_group(group, Signal::KILL).ok();
        false
    })
}
