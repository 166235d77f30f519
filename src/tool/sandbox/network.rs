//! A loopback network that a session's commands share, so that one reaches the server of another, and nothing else.

use std::fs::File;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::os::environment::Environment;
use crate::tool::process;

/// The namespaces last for as long as these files are open.
#[derive(Clone)]
pub struct SharedNetwork(Arc<[File; 2]>);

impl SharedNetwork {
    /// bubblewrap makes them, since some systems let no other program do that.
    pub async fn new(bubblewrap: &Path, environment: &Environment) -> Result<Self> {
        let mut command = process::command(bubblewrap, environment, []);
        command.args(["--unshare-user", "--unshare-net", "--die-with-parent", "--ro-bind", "/", "/"]);
        command.args(["--", "/bin/sh", "-c", "echo $$; read _"]);
        let mut holder = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let output = holder.stdout.take().context("it has no pipe")?;
        let id: u32 = BufReader::new(output).lines().next_line().await?.unwrap_or_default().parse()?;
        let open = |kind: &str| File::open(format!("/proc/{id}/ns/{kind}"));
        let network = Self(Arc::new([open("user")?, open("net")?]));
        holder.wait().await?;
        Ok(network)
    }

    #[cfg(target_os = "linux")]
    pub fn join(&self, command: &mut Command) {
        use std::os::fd::AsFd;

        let namespaces = self.0.clone();
        let enter = move || {
            for namespace in namespaces.iter() {
                rustix::thread::move_into_link_name_space(namespace.as_fd(), None)?;
            }
            Ok(())
        };
        // SAFETY: these system calls neither allocate nor lock.
        unsafe { command.pre_exec(enter) };
    }

    #[cfg(not(target_os = "linux"))]
    pub fn join(&self, _: &mut Command) {
        unreachable!("{:?} exist only on Linux", self.0)
    }
}
