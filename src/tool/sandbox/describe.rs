//! How commands are confined, in words.

use super::command::find_bubblewrap;
use crate::config::SandboxConfig;
use crate::tool::process::shell_program;
use crate::tool::workspace::Workspace;

pub fn describe(settings: &SandboxConfig, workspace: &Workspace) -> String {
    if !settings.enabled {
        return "off (config.toml): shell commands run with your full rights".into();
    }
    let Some(program) = find_bubblewrap(workspace) else {
        return "unavailable: shell commands do not run until bubblewrap is installed".into();
    };
    let network = if settings.network { "on (config.toml)" } else { "off" };
    format!("bubblewrap ({}), network {network}", program.display())
}

pub fn describe_for_model(settings: &SandboxConfig, workspace: &Workspace) -> String {
    let shell = shell_program();
    if !settings.enabled {
        return format!("Shell: {shell}, without a sandbox.");
    }
    let mut writable = Vec::from_iter((!workspace.is_home).then_some("the project"));
    writable.extend(settings.writable.iter().map(String::as_str));
    writable.push("/tmp, which lasts for this session");
    let network = if settings.network { "the network" } else { "no network" };
    format!(
        "Shell: {shell}, in a sandbox with {network} and no secrets such as .env. It can write only to {}. git can add and \
         commit, but not change its hooks or settings. If the sandbox stops a command, the user is asked to allow more. Plain \
         commands that only read the project, such as ls, grep and git diff, need no approval.",
        writable.join(" and ")
    )
}
