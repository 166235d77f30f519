//! The stack's commands: pushing a frame, starting one afresh, and showing them all.

use anyhow::Result;

use super::pop_files::FileChoice;
use super::run::Run;
use super::{attach, digressions, pop, push, saves};
use crate::command::Stack;
use crate::engine::agents;
use crate::engine::desk::status;
use crate::engine::state::engine_state::State;
use crate::protocol::{Activity, FrameSummary, Output};
use crate::session::{Change, Extent, Frame, Push, RESET_STEP, Session};
use crate::store::import;

pub async fn stack(run: &Run, command: Stack) -> Result<()> {
    match command {
        Stack::Show => run.print(Output::Stack(run.with(frame_summaries).await)),
        Stack::Push { keep_tools, keep_prompts, keep_history, system_prompt, model, agent, back, worktree, text } => {
            let agent = agent.map(|name| agents::under_agent(&run.services, &run.settings(), &name)).transpose()?;
            let model = model.map(|typed| run.services.model_name(&typed)).transpose()?;
            let system = system_prompt_named(run, system_prompt)?;
            let of_child = run.settings_with(model.as_ref().or(agent.as_ref().map(|agent| &agent.model)));
            let files = attach::mentioned_files(run, text.as_deref().unwrap_or_default(), &of_child).await?;
            let options = Push {
                agent,
                keep_tools,
                keep_prompts,
                keep_history,
                system,
                model,
                back,
                is_private: worktree,
                text,
                files,
            };
            let has_own_model = options.model.is_some() || options.agent.is_some();
            push::push(run, options).await?;
            if has_own_model {
                run.warn_of_obstacles();
            }
        }
        Stack::Pop { retain, replace, focus, files, force } => {
            pop::pop(run, retain, replace, focus, FileChoice { keeps: files, is_forced: force }).await?
        }
        Stack::Transform { prefix, response, replace } => {
            pop::pop_and_transform(run, prefix, response, replace).await?
        }
        Stack::Aside { model, text } => digressions::aside(run, model, &text).await?,
        Stack::Digressions => digressions::list_digressions(run),
        Stack::Reopen { number, files } => digressions::reopen(run, number, files).await?,
        Stack::Reset { system_prompt } => {
            run.with(|state, run| reset(state, run, system_prompt_named(run, system_prompt)?)).await?
        }
        Stack::Save { path, stack, digressions, force } => {
            let extent = Extent { whole_stack: stack, digressions, ..run.read(Session::extent) };
            saves::save(run, &path, extent, force).await?;
        }
        Stack::Load { path, conversation: Some(wanted), salvage, .. } if wanted == "all" => {
            saves::import_all(run, &path, salvage).await?;
        }
        Stack::Load { path, tail, conversation, salvage } => {
            saves::load(run, &path, tail, import::Options { conversation, salvage }).await?;
        }
    }
    Ok(())
}

fn system_prompt_named(run: &Run, name: Option<String>) -> Result<Option<String>> {
    name.map(|name| run.services.config().system_prompt(&name)).transpose()
}

fn reset(state: &mut State, run: &Run, system: Option<String>) -> Result<()> {
    let present = run.settings();
    let mut fresh = agents::configured_settings(&run.services, present.model.clone());
    if let Some(agent) = present.agent.as_ref().filter(|name| run.services.config().agents.contains_key(*name)) {
        fresh = agents::with_agent_added(&run.services, fresh, agent)?;
        fresh.model = present.model.clone();
    }
    if let Some(system) = system {
        fresh.system = Some(system.into());
    }
    let mut changes = vec![Change::Head(None)];
    changes.extend(present.changes_to(&fresh));
    run.change(state, RESET_STEP, changes)?;
    run.print("This frame starts afresh; /undo brings it back.");
    Ok(())
}

fn frame_summaries(state: &mut State, run: &Run) -> Vec<FrameSummary> {
    let open = run.session();
    let mut activities = status::frames_out_of_view(state, &open);
    activities.extend(state[&open].job_in_view().map(|job| (job.turn.place, Activity::Streaming)));
    open.read(|session| {
        let summary = |frame: &Frame| FrameSummary {
            depth: frame.depth,
            settings: frame.settings.clone(),
            exchanges: session.tree.exchanges(frame.head),
            latest_prompt: session.tree.own(frame).find_map(|node| node.message.as_title()).unwrap_or_default(),
            activity: activities.iter().find(|(place, _)| place.id == frame.id).map_or(Activity::Idle, |found| found.1),
        };
        let mut summaries: Vec<_> = session.frames().map(summary).collect();
        summaries.reverse();
        summaries
    })
}
