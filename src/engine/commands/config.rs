//! `/config`.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::run::CommandRun;
use crate::command::ConfigCommand;
use crate::engine::core::Core;
use crate::engine::settings_report;
use crate::project::load_config;
use crate::protocol::{During, Output, Problem, Screen, ServerMessage};
use crate::{files, provider};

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

impl CommandRun {
    pub(super) fn configure(&self, command: ConfigCommand) -> Result<()> {
        let core = &self.core;
        let path = core.project.paths.config_file();
        let shown_path = path.display().to_string();
        match command {
            ConfigCommand::Show => {
                let settings = settings_report(&core.config(), &core.project.paths, &core.options, false)?;
                self.print(Output::Settings { path: shown_path, settings });
            }
            ConfigCommand::Edit => {
                ensure!(!self.client.is_on_other_machine.get(), Problem::ConfigIsOnHost(shown_path));
                ensure!(self.has_screen(), Problem::NoScreenForConfig(shown_path));
                if path.symlink_metadata().is_err() {
                    ensure!(!core.options.no_save, Problem::NoSaveIsOn);
                    create_config(&path).with_context(|| format!("cannot create {shown_path}"))?;
                }
                self.open_screen(Screen::Config(shown_path));
            }
            ConfigCommand::Reload => {
                core.reload().context(During::Reload)?;
                self.print(Output::Reloaded(shown_path));
                self.warn_of_obstacles();
            }
        }
        Ok(())
    }
}

fn create_config(path: &Path) -> std::io::Result<()> {
    files::private_folder(files::folder_of(path))?;
    files::private().write(true).create_new(true).open(path)?.write_all(FIRST_CONFIG.as_bytes())
}

impl Core {
    fn reload(&self) -> Result<()> {
        let config = load_config(&self.project.paths)?.with(&self.additions);
        let (default_model, _) = provider::default_model(self.options.model.as_deref(), &config)?;
        self.models.forget_servers();
        self.project.reconfigure(config)?;
        self.default_model.replace(default_model);
        for client in self.clients.borrow().iter() {
            client.push_own(ServerMessage::Project(self.project_info().into()));
        }
        Ok(())
    }
}
