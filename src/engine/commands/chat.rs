//! The model, the agent, the system prompt, the context and its cost.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::run::Run;
use super::{again, context};
use crate::command::Chat;
use crate::engine::state::engine_state::State;
use crate::engine::state::job::JobKind;
use crate::engine::turn::compact::Occasion;
use crate::engine::turn::job::ReplyBranch;
use crate::engine::turn::{compact, model};
use crate::engine::{agents, cache_loss, model_choice, setup};
use crate::format::words;
use crate::protocol::{Finished, Output, Problem, Screen};
use crate::render;
use crate::session::{Keep, Session, Think, Totals};
use crate::store::unfinished::ReplyUse;

pub fn chat(state: &mut State, run: &Run, command: Chat) -> Result<()> {
    let config = &run.services.config();
    let settings = run.settings();
    match command {
        Chat::Model(None) if run.has_screen() => {
            run.open_screen(Screen::Models(model_choice::model_choices(&run.services, settings.model.clone())));
        }
        Chat::Model(None) => run.print(settings.model.to_string()),
        Chat::Model(Some(typed)) => set_model(state, run, &typed)?,
        Chat::Agent(None) => run.print(Output::Agents(agents::agent_summaries(&run.services, &settings))),
        Chat::Agent(Some(name)) => set_agent(state, run, &name)?,
        Chat::System(None) => match &settings.system {
            Some(text) => run.print(Output::Lines(text.to_string())),
            None => run.print("This frame has no system prompt."),
        },
        Chat::System(text) => set_system(state, run, text)?,
        Chat::UseSystemPrompt(None) => set_system(state, run, None)?,
        Chat::UseSystemPrompt(Some(name)) => set_system(state, run, Some(config.system_prompt(&name)?))?,
        Chat::SystemPrompts => run.print(Output::SystemPrompts(config.system_prompts.clone())),
        Chat::ShowThink => run.print(think_name(run.model()?.think(settings.think))),
        Chat::Think(level) => set_think(state, run, level)?,
        Chat::FoldReasoning(folds) => run.print(Output::FoldReasoning(folds)),
        Chat::Retry(model) => again::retry(state, run, model)?,
        Chat::Compact(focus) => compact(state, run, focus)?,
        Chat::Usage => run.print(Output::Usage {
            by_model: run.read(|session| session.spent.clone()),
            total: run.read(Session::total),
            context: setup::context_on_top(&run.services, &run.session()),
        }),
        Chat::Context => context::show_context(run)?,
        Chat::LatestUsage => show_latest_usage(run),
    }
    Ok(())
}

/// Where a server has yet to start, its tools are not known, and the request tells of the loss.
pub fn warn_of_cache_loss(state: &mut State, run: &Run) {
    let (session, settings) = (run.session(), run.settings());
    let are_tools_known = settings.tools.servers.iter().all(|name| session.project.servers.running(name).is_some());
    let is_unused = run.read(|session| session.requests.is_empty());
    if is_unused || !are_tools_known || state[&session].job_in_view().is_some() {
        return;
    }
    let Ok(model) = run.model() else { return };
    let setup = setup::as_it_stands(&session, &settings, &model).into();
    if let Some((notice, _)) =
        cache_loss::notice_of_cache_loss(&run.services, &session, &model, &setup, run.read(Session::head))
    {
        run.tell(notice);
    }
}

fn show_latest_usage(run: &Run) {
    let totals = run.read(Session::latest_usage).map(|usage| Totals { usage, ..Totals::default() });
    let tokens = totals.as_ref().map_or("no tokens reported".into(), words::tokens);
    let context = render::status::context(setup::context_on_top(&run.services, &run.session()));
    run.print(format!("Latest reply: {tokens}; {context}"));
}

fn think_name(level: Option<Think>) -> &'static str {
    level.map_or("default", |level| level.name())
}

fn print_setting(state: &mut State, run: &Run, sentence: String) {
    run.print(sentence);
    if state[&run.session()].job_in_view().is_some() {
        run.print("That applies from the next turn; the reply under way goes on as it began.");
    }
}

fn set_model(state: &mut State, run: &Run, typed: &str) -> Result<()> {
    let model = run.services.model_name(typed)?;
    run.change_settings_of_next_turn(state, "/model", |settings| settings.model = model.clone())?;
    print_setting(state, run, format!("The model is now {model}."));
    run.warn_of_obstacles();
    Ok(())
}

fn set_agent(state: &mut State, run: &Run, name: &str) -> Result<()> {
    let changed = agents::under_agent(&run.services, &run.settings(), name)?;
    run.change_settings_of_next_turn(state, "/agent", |settings| *settings = changed.clone())?;
    let agent = changed.agent.as_deref().unwrap_or("none");
    print_setting(state, run, format!("Agent: {agent}. Model: {}. Tools: {}.", changed.model, changed.tools));
    run.warn_of_obstacles();
    Ok(())
}

fn set_system(state: &mut State, run: &Run, text: Option<String>) -> Result<()> {
    let text: Option<Arc<str>> = text.map(Into::into);
    run.change_settings_of_next_turn(state, "/system", |settings| settings.system = text.clone())?;
    let sentence = match text {
        Some(text) => format!("System prompt: {}", render::reports::quote(&text)),
        None => "This frame now has no system prompt.".into(),
    };
    print_setting(state, run, sentence);
    Ok(())
}

fn set_think(state: &mut State, run: &Run, level: Option<Think>) -> Result<()> {
    run.change_settings_of_next_turn(state, "/think", |settings| settings.think = level)?;
    print_setting(state, run, format!("Thinking: {}.", think_name(level)));
    if level.is_some() && !run.model()?.may_think {
        let model = &run.settings().model;
        run.notify(format!("{model} does not reason; the level applies once you choose a model that does."));
    }
    Ok(())
}

fn compact(state: &mut State, run: &Run, focus: Option<String>) -> Result<()> {
    const KEEP: Keep = Keep::Exchanges(1);
    let has_any =
        run.read(|session| session.compaction(session.head(), KEEP).is_some_and(|cut| !cut.summarised.is_empty()));
    ensure!(has_any, Problem::NothingToCompact);
    run.start(state, JobKind::Other, async move |job| {
        let head = job.read_frame(|frame| frame.head);
        let mut branch = ReplyBranch::new(model::own_model(&job).await?, head, ReplyUse::History);
        let (setup, _) = model::prepare(&job, &branch.model).await?;
        compact::compact(&job, &mut branch, &setup, KEEP, Occasion::Asked { focus: focus.as_deref() }).await?;
        Ok(Finished::default())
    })
}
