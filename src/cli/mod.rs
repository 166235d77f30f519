//! The command line.

mod arguments;
mod debug;
mod models;
mod sessions;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

pub use arguments::Cli;
use arguments::{Reopen, Subcommand};

use crate::engine::{self, Opening, Options};
use crate::paths::Paths;
use crate::render::inert;
use crate::view::{self, Launch};

pub fn main() -> ExitCode {
    run(Cli::parse()).map_or_else(
        |error| {
            // A reader that has seen enough of a list is no failure.
            if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
                return ExitCode::SUCCESS;
            }
            writeln!(io::stderr(), "error: {}", inert(&format!("{error:#}"))).ok();
            ExitCode::FAILURE
        },
        ExitCode::from,
    )
}

fn bad_usage(message: &str) -> ! {
    Cli::command().error(ErrorKind::MissingRequiredArgument, message).exit()
}

fn print(text: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", inert(text))?)
}

fn run(cli: Cli) -> Result<u8> {
    let (paths, outer) = (Paths::discover()?, cli.reopen);
    let options = Options { model: cli.model, no_save: cli.no_save, allow: cli.allow, ..Options::default() };
    let opening = |inner: Reopen| match inner.session.or(outer.session.clone()) {
        Some(wanted) => Opening::Session(wanted),
        None if inner.continues || outer.continues => Opening::Continue,
        None => Opening::Fresh,
    };
    let launch = |inner| Launch { paths: paths.clone(), options: options.clone(), opening: opening(inner) };
    match cli.command {
        None if view::repl::is_possible() => return serve(view::repl::main(launch(Reopen::default()), cli.resume)),
        None if cli.resume => bad_usage("-r needs a terminal; `digress session list` and --session work without one"),
        None if io::stdin().is_terminal() => return serve(view::plain::main(launch(Reopen::default()))),
        None => return serve(view::script::main(launch(Reopen::default()), cli.keep_going)),
        Some(Subcommand::Rpc { reopen }) => return serve(view::rpc::main(launch(reopen))),
        Some(Subcommand::Run { reopen, json, prompt }) => {
            let (prompt, attached) = match (prompt.join(" "), view::run::piped()?) {
                (prompt, attached) if !prompt.trim().is_empty() => (prompt, attached),
                (_, Some(piped)) => (piped, None),
                _ => bad_usage("`digress run` needs a prompt, as an argument or on standard input"),
            };
            return serve(view::run::main(launch(reopen), &prompt, attached, json));
        }
        Some(Subcommand::Session(command)) => sessions::run(command, &paths, !options.no_save)?,
        Some(Subcommand::Debug(command)) => debug::run(command, &paths, &options, outer.session)?,
        Some(Subcommand::Models { all }) => models::list(&paths, &options, all)?,
        Some(Subcommand::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "digress", &mut script);
            io::stdout().write_all(&script)?;
        }
    }
    Ok(0)
}

fn serve(view: impl Future<Output = Result<u8>>) -> Result<u8> {
    let runtime = engine::runtime()?;
    let result = runtime.block_on(view);
    // A blocking task, such as a name lookup, may never return.
    runtime.shutdown_background();
    result
}
