//! The command line.

mod acp;
mod arguments;
mod debug;
mod desk_processes;
mod desks;
mod launch;
mod models;
mod sessions;
mod turn;
mod usage;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

pub use arguments::Cli;
use arguments::{Desks, Reopen, Subcommand, Turn};
use launch::Whereabouts;

use crate::command::{Content, Input, Start};
use crate::desk::host::RelayTask;
use crate::engine::{self, DeskUse, Opening, Options};
use crate::os::paths::Paths;
use crate::render::{self, inert};
use crate::store::Library;
use crate::view;
use crate::view::run::Printing;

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
    crate::os::paths::own_program();
    crate::os::log::start()?;
    check_combination(&cli);
    let outer = cli.reopen;
    let options = Options { model: cli.model, no_save: cli.no_save, allow: cli.allow };
    let place = Whereabouts { paths: Paths::discover()?, options, desk: cli.desk, host: cli.host };
    let Whereabouts { paths, options, .. } = &place;
    let opening = |inner: Reopen| match (inner.session.or(outer.session.clone()), inner.name.or(outer.name.clone())) {
        (Some(_), Some(_)) => bad_usage("give --session or --name, not both"),
        (Some(wanted), None) => Opening::Session(wanted),
        (None, Some(name)) => Opening::Named(name),
        (None, None) if inner.continues || outer.continues => Opening::Continue,
        (None, None) => Opening::Fresh,
    };
    match cli.command {
        None if cli.turn.is_for_one_turn() => {
            if let Some(mistake) = turn::mistaken_command(&cli.turn.prompt) {
                bad_usage(&mistake);
            }
            return run_turn(&place, opening(Reopen::default()), cli.turn);
        }
        None => return converse(&place, opening(Reopen::default()), cli.turn, cli.resume, cli.keep_going),
        Some(Subcommand::Rpc { reopen }) => {
            return serve(async {
                view::rpc::main(place.launch(opening(reopen), DeskUse::Read, &mut []).await?).await
            });
        }
        Some(Subcommand::Run { reopen, turn }) => return run_turn(&place, opening(reopen), turn),
        Some(Subcommand::Acp) => {
            let engines = acp::EnginesForEditor { paths: place.paths, options: place.options };
            return serve(view::acp::main(Box::new(engines)));
        }
        Some(Subcommand::Desk(command)) => return run_desk_command(command, place),
        Some(Subcommand::Session(command)) => sessions::run(command, paths, !options.no_save)?,
        Some(Subcommand::Debug(command)) => debug::run(command, paths, options, outer.session)?,
        Some(Subcommand::Models { all }) => models::list(paths, options, all)?,
        Some(Subcommand::Usage { days, by, json }) => {
            usage::show(&Library::new(paths, !options.no_save), days, by, json)?
        }
        Some(Subcommand::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "digress", &mut script);
            io::stdout().write_all(&script)?;
        }
    }
    Ok(0)
}

/// Exits on what clap cannot know to be wrong.
fn check_combination(cli: &Cli) {
    if cli.command.is_some() && cli.turn != Turn::default() {
        bad_usage("the options of a message go after `run`, and with no other command");
    }
    if cli.no_save && (cli.desk.is_some() || cli.host.is_some()) {
        bad_usage("a desk keeps its sessions, so --no-save cannot go with --desk or --host");
    }
    let takes_desk = matches!(cli.command, None | Some(Subcommand::Run { .. } | Subcommand::Rpc { .. }));
    if cli.desk.is_some() && !takes_desk {
        bad_usage("--desk goes with the REPL, `run` and `rpc`");
    }
    let takes_host = matches!(cli.command, None | Some(Subcommand::Run { .. } | Subcommand::Desk(_)));
    if cli.host.is_some() && !takes_host {
        bad_usage("--host goes with the REPL, `run` and `desk`; for the others, use `ssh HOST digress …`");
    }
}

fn converse(place: &Whereabouts, opening: Opening, mut turn: Turn, opens_picker: bool, keep_going: bool) -> Result<u8> {
    if opens_picker && !view::repl::is_possible() {
        bad_usage("-r needs a terminal; `digress session list` and --session work without one");
    }
    serve(async {
        let mut launch = place.launch(opening, DeskUse::ReadAndWrite, &mut turn.file).await?;
        launch.first_input = (turn != Turn::default()).then(|| Input::Start(turn.into_start().into()));
        let next_desk = launch.next_desk.clone();
        let code = if view::repl::is_possible() {
            view::repl::main(launch, opens_picker).await?
        } else if io::stdin().is_terminal() {
            view::plain::main(launch).await?
        } else {
            view::script::main(launch, keep_going).await?
        };
        next_desk.take().map_or(Ok(code), |(desk, session)| place.go_to_desk(&desk, &session))
    })
}

fn run_turn(place: &Whereabouts, opening: Opening, mut turn: Turn) -> Result<u8> {
    let printing = Printing { as_json: turn.json, only_code: turn.code, is_quiet: turn.quiet };
    let schema = turn.schema.as_deref().map(view::run::read_schema).transpose()?;
    serve(async {
        // An agent may have a model of its own.
        let may_connect = turn.agent.is_none() && view::run::is_input_unfinished();
        let early = if may_connect { place.launch_connecting(&opening) } else { None };
        let read = move || view::run::piped(printing.is_quiet);
        let piped = if early.is_some() { tokio::task::spawn_blocking(read).await?? } else { read()? };
        let (text, piped) = match (turn.prompt.join(" "), piped) {
            (prompt, piped) if !prompt.trim().is_empty() => (prompt, piped),
            (_, Some(piped)) => (piped, None),
            _ => bad_usage("`digress run` needs a prompt, as an argument or on standard input"),
        };
        let launch = match early {
            Some(launch) => launch,
            None => place.launch(opening, DeskUse::Ignore, &mut turn.file).await?,
        };
        let contents = Vec::from_iter(piped.map(|text| ("standard input".to_owned(), Content::Text(text))));
        view::run::main(launch, Start { text: Some(text), contents, schema, ..turn.into_start() }, printing).await
    })
}

fn run_desk_command(command: Desks, place: Whereabouts) -> Result<u8> {
    match command {
        Desks::List { json } => serve(desks::run(RelayTask::List, json, place)),
        Desks::Stop { name, forget } => {
            serve(desks::run(RelayTask::Stop { desk: name, forgets: forget }, false, place))
        }
        Desks::Serve { name } => serve(desk_processes::serve(&name, place)),
        Desks::Relay => serve(desk_processes::relay()),
    }
}

fn serve(view: impl Future<Output = Result<u8>>) -> Result<u8> {
    let runtime = engine::runtime()?;
    let result = runtime.block_on(view);
    // A blocking task, such as a name lookup, may never return.
    runtime.shutdown_background();
    crate::tool::checkpoint::wait_for_deletions();
    result
}
