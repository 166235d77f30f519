//! The stack's commands: pushing a frame, starting one afresh, and showing them all.

use anyhow::{Result, ensure};

use super::pop_files::FileChoice;
use super::run::Run;
use super::{attach, digressions, pop, saves};
use crate::command::Stack;
use crate::engine::agents;
use crate::engine::desk::{copies, saving, status};
use crate::engine::state::engine_state::State;
use crate::engine::state::writer::Update;
use crate::engine::turn::send;
use crate::engine::turn::send::label_of_turn;
use crate::protocol::{Activity, Error, FrameSummary, Output, Problem, PushKind};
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
            push(run, options).await?;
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

pub async fn push(run: &Run, mut push: Push) -> Result<()> {
    ensure!(push.text.as_ref().is_none_or(|text| !text.trim().is_empty()), Problem::EmptyMessage);
    if !push.is_private {
        return run.with(|state, run| push_now(state, run, push).map(|pushed| run.print(pushed))).await;
    }
    copies::ensure_possible(&run.session())?;
    let (text, files) = (push.text.take(), std::mem::take(&mut push.files));
    let pushed = run.with(|state, run| push_now(state, run, push)).await?;
    digressions::make_copy_or_undo(run).await?;
    run.print(pushed);
    run.print("It works in a private copy of the project. /pop merges its changes, and /pop files=no drops them.");
    match text {
        Some(text) => run.with(|state, run| run.send(state, &run.session(), text, files).map(drop)).await,
        None => Ok(()),
    }
}

fn push_now(state: &mut State, run: &Run, push: Push) -> Result<Output> {
    let session = run.session();
    let is_during_turn = pop::is_digressing_during_turn(state, run)?;
    if push.back.is_some() && state[&session].job_in_view().is_some() {
        let busy = Error::busy("back= cannot move exchanges during a reply, so nothing changed");
        return Err(busy.with_hint("/wait for it, or stop it with Esc").into());
    }
    let opening = push.back.map_or(PushKind::New, PushKind::Back);
    let text = push.text.clone();
    let changes = run.read(|session| session.push(push, is_during_turn))?;
    let label = text.as_ref().map_or("/push".into(), |text| format!("/push, with {}", label_of_turn(text)));
    saving::commit(state, &session, Update::step(&label, changes))?;
    if let Some(text) = text {
        send::start_turn(state, &session, session.top_frame(), run.listener(), text, None);
    }
    Ok(Output::Pushed { opening, is_during_turn, position: session.position() })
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
