//! `/config`.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::run::Run;
use crate::command::ConfigCommand;
use crate::engine::desk::status;
use crate::engine::settings_report::settings_report;
use crate::engine::state::engine_state::State;
use crate::os::files;
use crate::protocol::{Error, Output, Problem, Screen, ServerMessage};

/// What a user without a config finds in the editor.
const FIRST_CONFIG: &str = "\
# Every setting is optional. /config shows those in force.

# model = \"PROVIDER:NAME\"
# system_prompt = \"Be brief.\"

# [agents.reviewer]
# system_prompt = \"Find the flaws.\"
# tools = [\"read\"]

# [macros]
# explain = [\"/aside Explain {{rest}}\"]

# [keys]
# mode = \"vi\"
# \"ctrl-t\" = \"/stack\"
";

pub fn configure(state: &mut State, run: &Run, command: ConfigCommand) -> Result<()> {
    let services = &run.services;
    let path = services.project.paths.config_file();
    let shown_path = path.display().to_string();
    match command {
        ConfigCommand::Show => {
            let settings = settings_report(&services.config(), &services.project.paths, &services.options, false)?;
            run.print(Output::Settings { path: shown_path, settings });
        }
        ConfigCommand::Edit => {
            let refusal =
                |message| Error::invalid(message).with_hint(format!("Change {shown_path}, then /config reload"));
            let is_on_host = run.client.is_on_other_machine;
            ensure!(!is_on_host, refusal("the config in force is on the host, and your editor is here"));
            ensure!(run.has_screen(), refusal("there is no terminal for an editor"));
            if path.symlink_metadata().is_err() {
                ensure!(!services.options.no_save, Problem::NoSaveIsOn);
                create_config(&path).with_context(|| format!("cannot create {shown_path}"))?;
            }
            run.open_screen(Screen::Config(shown_path));
        }
        ConfigCommand::Reload => {
            services.reload().context("the earlier settings stay in force")?;
            for client in state.clients_where(|_| true) {
                client.outbox.push_own(ServerMessage::Project(status::project_info(services).into()));
            }
            run.print(format!("Reloaded {shown_path}. Open sessions keep their models, system prompts and tools."));
            run.warn_of_obstacles();
        }
    }
    Ok(())
}

fn create_config(path: &Path) -> std::io::Result<()> {
    files::private_folder(files::folder_of(path))?;
    files::private().write(true).create_new(true).open(path)?.write_all(FIRST_CONFIG.as_bytes())
}
