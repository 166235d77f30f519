//! The settings that name a program for digress to run outside the sandbox.

use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::os::paths::expand_home;

/// A string for the shell, or a program and its arguments.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(untagged, expecting = "a command: a string, or a list of strings")]
pub enum CommandLine {
    Shell(String),
    Words(Vec<String>),
}

impl CommandLine {
    /// It starts in `folder`, with the process's own environment.
    pub fn to_command(&self, folder: &Path) -> Result<Command> {
        let words = match self {
            Self::Shell(line) => vec!["/bin/sh".into(), "-c".into(), line.clone()],
            Self::Words(words) => words.iter().map(|word| expand_home(word)).collect(),
        };
        let (program, arguments) = words.split_first().context("it is empty")?;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(folder).kill_on_drop(true);
        Ok(command)
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hooks {
    pub turn_end: Option<CommandLine>,
    pub question: Option<CommandLine>,
    pub before_call: Option<CommandLine>,
}

/// What fills a space of the picker.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(untagged, deny_unknown_fields, expecting = "a space: the words of a search, or a table with a command")]
pub enum SpaceConfig {
    Search(String),
    Program { command: CommandLine },
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct HostConfig {
    /// The program that reaches it, with its arguments.
    pub ssh: Option<Vec<String>>,
    pub folder: Option<String>,
}
