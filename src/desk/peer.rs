//! Who is at the other end of a socket. Both ends check.

use anyhow::{Context, Result, ensure};
use tokio::net::UnixStream;

/// Returns the id of the other process, where the system tells it.
pub fn check(stream: &UnixStream) -> Result<Option<i32>> {
    let peer = stream.peer_cred().context("the other end of the socket is unknown")?;
    ensure!(peer.uid() == rustix::process::geteuid().as_raw(), "the other end of the socket belongs to another user");
    // A sandboxed command has the user's id. It may see a socket all the same, such as one of another DIGRESS_HOME.
    ensure!(
        !cfg!(target_os = "linux") || peer.pid().is_some_and(sees_same_processes),
        "a desk cannot be reached into or out of a sandbox or a container"
    );
    Ok(peer.pid())
}

/// A process has an id in each PID namespace that it is in. One from outside ours has none here.
fn sees_same_processes(process: i32) -> bool {
    let count_ids = |process: &str| {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        Some(status.lines().filter_map(|line| line.strip_prefix("NSpid:")).flat_map(str::split_whitespace).count())
    };
    let other = count_ids(&process.to_string());
    other.is_some() && other == count_ids("self")
}
