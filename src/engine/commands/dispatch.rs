//! From a parsed line to the code that carries it out. Macros and `/queue send` hold lines in turn.

use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use futures_util::future::LocalBoxFuture;

use super::run::Run;
use super::{
    attach, chat, configure, history, library, macros, open, other_viewers, parallel, queueing, shell, stack, start,
    tools,
};
use crate::command;
use crate::command::{Command, Input, MacroCall, Queue};
use crate::engine::desk::{questions, quit, sessions};
use crate::engine::schedule::FrameState;
use crate::engine::services::{catching_panic, is_interruption};
use crate::engine::state::engine_state::{GivenAnswer, State};
use crate::protocol::{Answer, Error, EventKind, Output, Problem};
use crate::session::Stop;

/// Carries out a line, and says what it did once that is on disk.
pub async fn execute(run: &Run, input: Input) -> Result<()> {
    // A job that has been interrupted ends with a sync. This line came after the interruption.
    let session = run.session();
    run.handle.until(move |state| state[&session].top_state() != FrameState::Stopping).await;
    let result = catching_panic(carry_out(run, input)).await;
    match run.deliver().await {
        Ok(()) => result,
        Err(error) => Err(run.with(|state, run| run.withdraw(state, error)).await),
    }
}

fn carry_out(run: &Run, input: Input) -> LocalBoxFuture<'_, Result<()>> {
    Box::pin(async {
        if !input.has_message() {
            attach::warn_of_unused_mentions(run);
        }
        match input {
            Input::Nothing => {}
            Input::Message(text) => {
                let files = attach::mentioned_files(run, &text, &run.settings()).await?;
                run.with(|state, run| run.send(state, &run.session(), text, files)).await?;
            }
            Input::Shell { command, attaches } => shell::run_shell(run, &command, attaches).await?,
            Input::Start(start) => start::start_as_asked(run, *start).await?,
            Input::Macro(call) => run_macro(run, &call).await?,
            Input::Command(command) => run_command(run, command).await?,
        }
        attach::name_mentioned_files(run).await
    })
}

async fn run_command(run: &Run, command: Command) -> Result<()> {
    let (before, config_before) = (run.settings(), run.services.config());
    let result =
        other_viewers::in_sight_of_others(run, command, async |command| Box::pin(dispatch(run, command)).await).await;
    run.handle.post(|state| sessions::stop_unused_servers(state));
    if run.client.abilities.is_person && run.settings().model != before.model {
        // An in-process model loads while the user types.
        run.services.models.load_ahead(&run.settings().model.id);
    }
    if result.is_ok() && (run.settings() != before || !Rc::ptr_eq(&run.services.config(), &config_before)) {
        run.with(chat::warn_of_cache_loss).await;
    }
    result
}

async fn dispatch(run: &Run, command: Command) -> Result<()> {
    match command {
        Command::Help(topic) => {
            run.print(Output::Lines(command::help(topic.as_deref(), &run.services.config().macros)?));
            Ok(())
        }
        Command::Config(command) => run.with(|state, run| configure::configure(state, run, command)).await,
        Command::Quit => leave(run).await,
        Command::Answer(words) => run.with(|state, run| answer(state, run, words)).await,
        Command::Desk(command) => open::desk(run, command).await,
        Command::Stack(command) => stack::stack(run, command).await,
        Command::Chat(command) => run.with(|state, run| chat::chat(state, run, command)).await,
        Command::Attach(command) => attach::attachments(run, command).await,
        Command::History(command) => history::history(run, command).await,
        Command::Library(command) => library::library(run, command).await,
        Command::Tools(command) => tools::tools(run, command).await,
        Command::Queue(Queue::Steer(text)) => queueing::steer(run, text).await,
        Command::Queue(Queue::List) => run.with(queueing::list_queue).await,
        Command::Queue(Queue::Edit { number, text }) => {
            run.with(move |state, run| queueing::edit_item(state, run, number, &text)).await
        }
        Command::Queue(Queue::Drop(number)) => {
            run.with(move |state, run| queueing::drop_item(state, run, number)).await
        }
        Command::Queue(Queue::Send) => send_queue(run).await,
        Command::Parallel(command) => parallel::parallel(run, command).await,
    }
}

async fn leave(run: &Run) -> Result<()> {
    run.deliver().await.ok();
    let asker = run.asker();
    if let Some(topic) = run.wait(quit::prepare_to_leave(&asker, &run.client)).await?
        && run.wait(asker.ask(topic)).await? == Some(Answer::Deny)
    {
        run.notify("Still here. /quit tries again.");
        return Ok(());
    }
    run.with(|state, run| state[&run.client].is_leaving = true).await;
    run.progress.borrow_mut().has_quit = true;
    run.tell(EventKind::Leaving);
    Ok(())
}

/// The way to the question of a frame that is not in view.
fn answer(state: &mut State, run: &Run, words: Option<String>) -> Result<()> {
    let session = run.session();
    let out_of_view = questions::out_of_view(state, &session).map(|(_, question)| question);
    let in_view = || Some(questions::in_view(state, &session)?.question.clone());
    let question =
        out_of_view.or_else(in_view).ok_or(Error::invalid("no question waits for an answer in this session"))?;
    let Some(words) = words else {
        run.print(Output::Question { session: session.name(), question });
        return Ok(());
    };
    let (answer, reason) = question.answer_in(&words).ok_or(Problem::AnswerNotOffered(question.id))?;
    questions::answer_for(state, &run.client, question.id, GivenAnswer { answer, reason })
}

async fn run_macro(run: &Run, call: &MacroCall) -> Result<()> {
    let steps = macros::expand_macro(&run.services, call)?;
    let first = steps.iter().map(|(_, _, input)| input).find(|input| **input != Input::Nothing);
    if !first.is_some_and(Input::starts_digression) {
        run.with(|state, run| state[&run.session()].ensure_top_is_idle()).await?;
    }
    for (name, step, input) in steps {
        let place = macros::place_of_step(&name, step);
        carry_out(run, input).await.context(place.clone())?;
        let stop = run.wait_for_turn().await.inspect_err(|error| {
            if !is_interruption(error) {
                run.notify(format!("Stopped at {place}."));
            }
        })?;
        if stop == Some(Stop::Interrupted) {
            return Err(Problem::Interrupted).context(place);
        }
        let has_quit = run.progress.borrow().has_quit;
        if has_quit || run.with(|state, run| state.ends_with(&run.client)).await {
            break;
        }
    }
    Ok(())
}

/// In the order of the queue. A held line may be a command, so it waits for the turn before it.
async fn send_queue(run: &Run) -> Result<()> {
    let session = run.session();
    let items = run.with(|state, run| state[&run.session()].left_in_queue(run.session().top_frame())).await;
    ensure!(!items.is_empty(), Error::invalid("nothing is queued for this frame"));
    for item in items {
        if item.is_line && run.wait_for_turn().await? == Some(Stop::Interrupted) {
            break;
        }
        let (session, mentions) = (session.clone(), item.sigils.mentions.clone());
        if let Some(input) = run.with(move |state, run| queueing::release(state, run, &session, &item)).await? {
            run.progress.borrow_mut().mentions = mentions;
            carry_out(run, input).await?;
        }
    }
    Ok(())
}
