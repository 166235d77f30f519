//! How commands are confined, in words.

use super::project::Isolation;
use crate::config::SandboxConfig;
use crate::preferences::permission_mode::Access;
use crate::tool::process::shell_program;

pub fn describe(isolation: &Isolation, settings: &SandboxConfig) -> String {
    match isolation {
        Isolation::Off => "off (config.toml): shell commands run with your full rights".into(),
        Isolation::Unavailable(advice) => format!("none, so each command asks. {advice}"),
        Isolation::Sandbox(program) => {
            let network = if settings.network { "on (config.toml)" } else { "off" };
            format!("bubblewrap ({}), network {network}", program.display())
        }
    }
}

pub fn describe_for_model(isolation: &Isolation, settings: &SandboxConfig) -> String {
    let shell = shell_program();
    let Isolation::Sandbox(_) = isolation else {
        return format!("Shell: {shell}, without a sandbox, so every command runs with the access `outside`.");
    };
    let mut text = format!(
        "Shell: {shell}. Its sandbox hides secret files such as .env, and has its own ~ and /tmp, which `outside` commands do not see."
    );
    if settings.network {
        text += " Here `write` has the network.";
    }
    if !settings.writable.is_empty() {
        text += &format!(" `write` can also change {}.", settings.writable.join(", "));
    }
    text
}

/// For a command that has failed, for whatever reason.
pub fn limits_for_model(access: Access, settings: &SandboxConfig) -> String {
    let limits = match access {
        Access::Read => "in the sandbox, offline, able to write only to /tmp, and without secret files",
        Access::Write if !settings.network => "in the sandbox, offline, with .git read-only, and without secret files",
        Access::Write | Access::Network => "in the sandbox, with .git read-only, and without secret files",
        Access::Outside => "no sandbox",
    };
    format!("access was `{}`: {limits}", access.name())
}
