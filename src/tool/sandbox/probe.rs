//! Whether bubblewrap can start here, and how to get it if not.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::tool::process;
use crate::tool::workspace::Workspace;

pub const ISOLATION: &str = "--unshare-all --cap-drop ALL --die-with-parent --new-session --dev /dev --proc /proc";

const OTHER_SYSTEM: &str = "digress has a sandbox only on Linux.";
const NOT_INSTALLED: &str =
    "To get one, install bubblewrap, as with `sudo apt install bubblewrap` or `sudo dnf install bubblewrap`.";
const APPARMOR: &str = "AppArmor blocks it. To allow it, run `sudo apt install apparmor-profiles`, copy \
     /usr/share/apparmor/extra-profiles/bwrap-userns-restrict to /etc/apparmor.d/, and run `sudo systemctl reload apparmor`.";
const CONTAINER: &str = "It needs user namespaces. Docker allows them with `--security-opt seccomp=unconfined \
     --security-opt apparmor=unconfined --security-opt systempaths=unconfined`.";
const NO_NAMESPACES: &str =
    "It needs user namespaces: see the sysctls user.max_user_namespaces and kernel.unprivileged_userns_clone.";

/// Returns the program, or else advice for the user.
pub fn find_bubblewrap(workspace: &Workspace) -> Result<PathBuf, String> {
    if !cfg!(target_os = "linux") {
        return Err(OTHER_SYSTEM.into());
    }
    let program = process::find("bwrap", &workspace.environment, &workspace.root).ok_or(NOT_INSTALLED)?;
    let mut trial = process::command(&program, &workspace.environment, []);
    trial
        .args(["--ro-bind", "/", "/"])
        .args(ISOLATION.split(' '))
        .args(["--", "/bin/sh", "-c", ":"])
        .stdin(Stdio::null());
    let failure = match trial.as_std_mut().output() {
        Ok(output) if output.status.success() => return Ok(program),
        Ok(output) => String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or_default().to_owned(),
        Err(error) => error.to_string(),
    };
    Err(format!("bubblewrap cannot start ({failure}). {}", remedy_for(&failure)))
}

fn remedy_for(failure: &str) -> &'static str {
    let restriction =
        std::fs::read_to_string("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").unwrap_or_default();
    let is_container = ["/.dockerenv", "/run/.containerenv"].iter().any(|mark| Path::new(mark).exists());
    if failure.contains("RTM_NEWADDR") || restriction.trim() == "1" && !is_container {
        APPARMOR
    } else if is_container {
        CONTAINER
    } else {
        NO_NAMESPACES
    }
}
