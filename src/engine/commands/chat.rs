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
use crate::protocol::{Finished, Output, Problem, Screen};
use crate::session::{Keep, Session, Think};
use crate::store::unfinished::ReplyUse;

pub fn chat(state: &mut State, run: &Run, command: Chat) -> Result<()> {
    let config = &run.services.config();
    let settings = run.settings();
    match command {
        Chat::Model(None) if run.has_screen() => {
            run.open_screen(Screen::Models(model_choice::model_choices(&run.services, settings.model.clone())));
        }
        Chat::Model(None) => run.print(Output::Model(settings.model.clone())),
        Chat::Model(Some(typed)) => set_model(state, run, &typed)?,
        Chat::Agent(None) => run.print(Output::Agents(agents::agent_summaries(&run.services, &settings))),
        Chat::Agent(Some(name)) => set_agent(state, run, &name)?,
        Chat::System(None) => run.print(Output::SystemPrompt(settings.system.clone())),
        Chat::System(text) => set_system(state, run, text)?,
        Chat::UseSystemPrompt(None) => set_system(state, run, None)?,
        Chat::UseSystemPrompt(Some(name)) => set_system(state, run, Some(config.system_prompt(&name)?))?,
        Chat::SystemPrompts => run.print(Output::SystemPrompts(config.system_prompts.clone())),
        Chat::ShowThink => run.print(Output::Think(run.model()?.think(settings.think))),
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
        Chat::LatestUsage => run.print(Output::LatestUsage {
            usage: run.read(Session::latest_usage),
            context: setup::context_on_top(&run.services, &run.session()),
        }),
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

fn print_setting(state: &mut State, run: &Run, output: Output) {
    run.print(output);
    if state[&run.session()].job_in_view().is_some() {
        run.print(Output::AppliesFromNextTurn);
    }
}

fn set_model(state: &mut State, run: &Run, typed: &str) -> Result<()> {
    let model = run.services.model_name(typed)?;
    run.change_settings_of_next_turn(state, "/model", |settings| settings.model = model.clone())?;
    print_setting(state, run, Output::ModelSet(model));
    run.warn_of_obstacles();
    Ok(())
}

fn set_agent(state: &mut State, run: &Run, name: &str) -> Result<()> {
    let changed = agents::under_agent(&run.services, &run.settings(), name)?;
    run.change_settings_of_next_turn(state, "/agent", |settings| *settings = changed.clone())?;
    print_setting(state, run, Output::AgentSet(changed));
    run.warn_of_obstacles();
    Ok(())
}

fn set_system(state: &mut State, run: &Run, text: Option<String>) -> Result<()> {
    let text: Option<Arc<str>> = text.map(Into::into);
    run.change_settings_of_next_turn(state, "/system", |settings| settings.system = text.clone())?;
    print_setting(state, run, Output::SystemPromptSet(text));
    Ok(())
}

fn set_think(state: &mut State, run: &Run, level: Option<Think>) -> Result<()> {
    run.change_settings_of_next_turn(state, "/think", |settings| settings.think = level)?;
    print_setting(state, run, Output::ThinkSet(level));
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
