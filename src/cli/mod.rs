//! The command line.

mod arguments;
mod debug;
mod models;
mod sessions;
mod turn;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

pub use arguments::Cli;
use arguments::{Reopen, Subcommand, Turn};

use crate::command::{Input, Start};
use crate::engine::{self, Core, DeskUse, Opening, Options};
use crate::paths::Paths;
use crate::render::{self, inert};
use crate::view::run::Printing;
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
    let opening = |inner: Reopen| match (inner.session.or(outer.session.clone()), inner.name.or(outer.name.clone())) {
        (Some(_), Some(_)) => bad_usage("give --session or --name, not both"),
        (Some(wanted), None) => Opening::Session(wanted),
        (None, Some(name)) => Opening::Named(name),
        (None, None) if inner.continues || outer.continues => Opening::Continue,
        (None, None) => Opening::Fresh,
    };
    let launch = |inner, desk_use| launch(paths.clone(), options.clone(), opening(inner), desk_use);
    if cli.command.is_some() && cli.turn != Turn::default() {
        bad_usage("the options of a message go after `run`, and with no other command");
    }
    match cli.command {
        None if cli.turn.is_for_one_turn() => {
            if let Some(mistake) = turn::mistaken_command(&cli.turn.prompt) {
                bad_usage(&mistake);
            }
            return run_turn(launch(Reopen::default(), DeskUse::Ignore), cli.turn);
        }
        None => {
            let has_options = cli.turn != Turn::default();
            let first_input = has_options.then(|| Input::Start(cli.turn.into_start().into()));
            let launch = Launch { first_input, ..launch(Reopen::default(), DeskUse::ReadAndWrite) };
            return converse(launch, cli.resume, cli.keep_going);
        }
        Some(Subcommand::Rpc { reopen }) => return serve(view::rpc::main(launch(reopen, DeskUse::Read))),
        Some(Subcommand::Run { reopen, turn }) => return run_turn(launch(reopen, DeskUse::Ignore), turn),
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

fn converse(launch: Launch, opens_picker: bool, keep_going: bool) -> Result<u8> {
    if view::repl::is_possible() {
        serve(view::repl::main(launch, opens_picker))
    } else if opens_picker {
        bad_usage("-r needs a terminal; `digress session list` and --session work without one")
    } else if io::stdin().is_terminal() {
        serve(view::plain::main(launch))
    } else {
        serve(view::script::main(launch, keep_going))
    }
}

fn run_turn(launch: Launch, turn: Turn) -> Result<u8> {
    let printing = Printing { as_json: turn.json, only_code: turn.code, is_quiet: turn.quiet };
    let schema = turn.schema.as_deref().map(view::run::read_schema).transpose()?;
    let (text, piped) = match (turn.prompt.join(" "), view::run::piped(turn.quiet)?) {
        (prompt, piped) if !prompt.trim().is_empty() => (prompt, piped),
        (_, Some(piped)) => (piped, None),
        _ => bad_usage("`digress run` needs a prompt, as an argument or on standard input"),
    };
    serve(view::run::main(launch, Start { text: Some(text), piped, schema, ..turn.into_start() }, printing))
}

fn launch(paths: Paths, options: Options, opening: Opening, desk_use: DeskUse) -> Launch {
    let engines_paths = paths.clone();
    let connect = move |abilities| Core::new(engines_paths, options, desk_use)?.open(opening, abilities);
    Launch { paths, connect: Box::new(connect), first_input: None }
}

fn serve(view: impl Future<Output = Result<u8>>) -> Result<u8> {
    let runtime = engine::runtime()?;
    let result = runtime.block_on(view);
    // A blocking task, such as a name lookup, may never return.
    runtime.shutdown_background();
    result
}
