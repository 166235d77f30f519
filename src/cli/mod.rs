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

use crate::engine::{self, Core, DeskUse, Opening, Options};
use crate::paths::Paths;
use crate::render::{self, inert};
use crate::view::{self, Launch};

/// The whole program.
pub fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(code) => code.into(),
        // A reader that has seen enough of a list is no failure.
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            writeln!(io::stderr(), "error: {}", inert(&render::describe(&error).to_string())).ok();
            ExitCode::FAILURE
        }
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn bad_usage(message: &str) -> ! {
    Cli::command().error(ErrorKind::MissingRequiredArgument, message).exit()
}

fn print(text: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", inert(text))?)
}

fn run(cli: Cli) -> Result<u8> {
    crate::log::start()?;
    let paths = Paths::discover()?;
    let outer = cli.reopen;
    let options = Options { model: cli.model, no_save: cli.no_save, allow: cli.allow };
    let opening = |inner: Reopen| match inner.session.or(outer.session.clone()) {
        Some(wanted) => Opening::Session(wanted),
        None if inner.continues || outer.continues => Opening::Continue,
        None => Opening::Fresh,
    };
    let launch = |inner, desk_use| launch(paths.clone(), options.clone(), opening(inner), desk_use);
    let on_desk = || launch(Reopen::default(), DeskUse::ReadAndWrite);
    match cli.command {
        None if view::repl::is_possible() => return serve(view::repl::main(on_desk(), cli.resume)),
        None if cli.resume => bad_usage("-r needs a terminal; `digress session list` and --session work without one"),
        None if io::stdin().is_terminal() => return serve(view::plain::main(on_desk())),
        None => return serve(view::script::main(on_desk(), cli.keep_going)),
        Some(Subcommand::Rpc { reopen }) => return serve(view::rpc::main(launch(reopen, DeskUse::Read))),
        Some(Subcommand::Run { reopen, json, prompt }) => {
            let (prompt, attached) = match (prompt.join(" "), view::run::piped()?) {
                (prompt, attached) if !prompt.trim().is_empty() => (prompt, attached),
                (_, Some(piped)) => (piped, None),
                _ => bad_usage("`digress run` needs a prompt, as an argument or on standard input"),
            };
            return serve(view::run::main(launch(reopen, DeskUse::Ignore), &prompt, attached, json));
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

fn launch(paths: Paths, options: Options, opening: Opening, desk_use: DeskUse) -> Launch {
    let engines_paths = paths.clone();
    let connect = move |abilities| Core::new(engines_paths, options, desk_use)?.open(opening, abilities);
    Launch { paths, connect: Box::new(connect) }
}

fn serve(view: impl Future<Output = Result<u8>>) -> Result<u8> {
    let runtime = engine::runtime()?;
    let result = runtime.block_on(view);
    // A blocking task, such as a name lookup, may never return.
    runtime.shutdown_background();
    result
}
