//! What the command line accepts. `--help`, shell completion and the man page come from here.

use std::path::PathBuf;

use clap::{Args, Parser};

use crate::command::ExportFormat;
use crate::store::Grouping;

/// A terminal REPL for language models, with named sessions and a stack for side questions.
///
/// In a terminal, digress starts the REPL, where /help lists the commands. Given a script on
/// standard input, it runs each line as if typed. Given a prompt of two or more words, it does as `digress run`.
#[derive(Parser)]
#[command(name = "digress", version)]
pub struct Cli {
    /// The model: PROVIDER:NAME, an alias from config.toml, or `local`
    #[arg(short, long, global = true)]
    pub(super) model: Option<String>,
    #[command(flatten)]
    pub(super) reopen: Reopen,
    #[command(flatten)]
    pub(super) turn: Turn,
    /// Choose a stored session in the picker
    #[arg(short, long, conflicts_with_all = ["continues", "session", "name", "prompt"])]
    pub(super) resume: bool,
    /// Go on with a script after an error; the exit code is still 1
    #[arg(long)]
    pub(super) keep_going: bool,
    /// Write nothing to disk
    #[arg(long, global = true)]
    pub(super) no_save: bool,
    /// Allow a tool for this run, as in `shell(cargo test*)`; may be repeated
    #[arg(long, global = true, value_name = "RULE")]
    pub(super) allow: Vec<String>,
    /// Join this project's desk of that name, whose work goes on when you leave; it is started if need be
    #[arg(long, global = true, value_name = "NAME", conflicts_with = "no_save")]
    pub(super) desk: Option<String>,
    /// Use a desk of another machine, through ssh: a name under [hosts] in config.toml, or whatever ssh takes
    #[arg(long, global = true, conflicts_with = "no_save")]
    pub(super) host: Option<String>,
    #[command(subcommand)]
    pub(super) command: Option<Subcommand>,
}

#[derive(Args, Default)]
pub struct Reopen {
    /// Go on where you left off in this project
    #[arg(short, long = "continue", conflicts_with = "session")]
    pub continues: bool,
    /// Open a stored session by its id, name or title
    #[arg(long, value_name = "ID_OR_NAME")]
    pub session: Option<String>,
    /// Go on in this project's session of that name, or create it
    #[arg(long, conflicts_with_all = ["continues", "session"])]
    pub name: Option<String>,
}

#[derive(Args, Default, PartialEq)]
pub struct Turn {
    /// The system prompt
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    pub system: Option<String>,
    /// An agent from config.toml
    #[arg(short, long, value_name = "NAME")]
    pub agent: Option<String>,
    /// Attach a file, folder, glob or URL; may be repeated
    #[arg(short, long, value_name = "PATH")]
    pub file: Vec<String>,
    /// Load a toolset or an MCP server; may be repeated
    #[arg(short, long, value_name = "NAME")]
    pub tools: Vec<String>,
    /// Print only the first code block, or the whole reply if it has none
    #[arg(long, conflicts_with = "schema")]
    pub code: bool,
    /// Ask for JSON of that JSON Schema, check it, and print only the JSON
    #[arg(long, value_name = "FILE")]
    pub schema: Option<PathBuf>,
    /// Write only errors to standard error
    #[arg(short, long)]
    pub quiet: bool,
    /// Print one object: {session, text, stop, usage, cost, calls}
    #[arg(long)]
    pub json: bool,
    /// The message; piped input is attached to it, or takes its place
    pub prompt: Vec<String>,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Subcommand {
    /// Send one message and print the reply; piped input is attached as text
    Run {
        #[command(flatten)]
        reopen: Reopen,
        #[command(flatten)]
        turn: Turn,
    },
    /// List, search, export or delete stored sessions
    #[command(subcommand)]
    Session(Sessions),
    /// Speak JSON-RPC 2.0 on standard input and output
    Rpc {
        #[command(flatten)]
        reopen: Reopen,
    },
    /// Speak the Agent Client Protocol on standard input and output, for an editor
    Acp,
    /// List or stop this project's desks
    #[command(subcommand)]
    Desk(Desks),
    /// List the usable models, with their limits and prices
    Models {
        /// Also those of providers that have no key here
        #[arg(long)]
        all: bool,
    },
    /// Show the tokens and the cost of all stored sessions, in every project
    Usage {
        /// Only the last N days, in local time; 1 is today
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        days: Option<u32>,
        /// What each row stands for
        #[arg(long, default_value = "day")]
        by: Grouping,
        /// Print one array of {key, input, cached, output, cost}
        #[arg(long)]
        json: bool,
    },
    /// Show what a model was sent, or which settings are in force
    #[command(subcommand)]
    Debug(Debug),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Desks {
    /// List the running and the stored desks; `digress --desk NAME` joins any of them
    #[command(alias = "ls")]
    List {
        /// Print one array of {name, running, sessions, names}
        #[arg(long)]
        json: bool,
    },
    /// End a desk's process, keeping partial replies
    Stop {
        name: String,
        /// Also take it off the list; its sessions are kept
        #[arg(long)]
        forget: bool,
    },
    /// Be a desk's process
    #[command(hide = true)]
    Serve { name: String },
    /// Link standard input and output to a desk, for `--host`
    #[command(hide = true)]
    Relay,
}

#[derive(Args)]
pub struct Listing {
    /// Of every project, not only this one
    #[arg(long)]
    pub all: bool,
    /// Also the sessions that `delegate` started
    #[arg(long)]
    pub no_roots: bool,
    /// Print one array of {id, name, title, model, updated, path}
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Sessions {
    /// List stored sessions, last used first
    #[command(alias = "ls")]
    List(Listing),
    /// Find sessions by name, title or message text
    Search {
        #[arg(required = true)]
        text: Vec<String>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Write a session's branch as a page, Markdown or JSON
    Export {
        #[arg(value_name = "ID_OR_NAME")]
        session: String,
        /// The file, whose ending names the format; `-` is standard output
        path: Option<String>,
        #[arg(long)]
        format: Option<ExportFormat>,
        /// Include popped digressions
        #[arg(long)]
        digressions: bool,
        /// Overwrite the file
        #[arg(long)]
        force: bool,
    },
    /// Erase a session for good
    Delete {
        #[arg(value_name = "ID_OR_NAME")]
        session: String,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Debug {
    /// Print the body of a past request, checked against its digest
    Prompt {
        /// By default, this project's last used session
        #[arg(long, value_name = "ID_OR_NAME")]
        session: Option<String>,
        /// Which request, from 1; by default the last
        #[arg(long, value_name = "N")]
        step: Option<usize>,
        /// Include the system prompt and instruction files
        #[arg(long)]
        show_sensitive: bool,
    },
    /// Show the permission rules and the sandbox
    Permissions,
    /// Show the model, system prompt, tools and rules of an agent
    Agent { name: String },
    /// Show each setting and where it came from
    Config,
}
