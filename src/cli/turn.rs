//! A message on the command line, with or without `run`.

use clap::CommandFactory;

use super::arguments::{Cli, Turn};
use crate::command::Start;
use crate::render::inert_row;

/// A first word that one slip would make a command was probably meant as that command.
const MOST_SLIPS: usize = 1;

impl Turn {
    /// Otherwise the options are for a REPL or a script.
    pub(super) fn is_for_one_turn(&self) -> bool {
        !self.prompt.is_empty() || self.code || self.json || self.quiet || self.schema.is_some()
    }

    /// Without the message.
    pub(super) fn into_start(self) -> Start {
        Start { system: self.system, agent: self.agent, files: self.file, tools: self.tools, ..Start::default() }
    }
}

/// What to say if `words`, given without `run`, should not be paid for as a message.
pub fn mistaken_command(words: &[String]) -> Option<String> {
    let first = words.first().filter(|first| !first.trim().contains(char::is_whitespace))?;
    let cli = Cli::command();
    let mut names = cli.get_subcommands().map(clap::Command::get_name);
    // Too many ordinary words are one letter from `run` or `desk`.
    let meant = names.find(|name| name.len() > 4 && strsim::damerau_levenshtein(name, first) <= MOST_SLIPS);
    if meant.is_none() && words.len() > 1 {
        return None;
    }
    let guess = meant.map_or(".".into(), |name| format!("; did you mean `{name}`?"));
    let prompt = inert_row(&words.join(" "));
    Some(format!("unknown command `{}`{guess} To send it as a message: digress run {prompt}", inert_row(first)))
}
