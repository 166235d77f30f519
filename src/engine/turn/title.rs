//! Having a model write a session's title.

use anyhow::Result;
use tokio::task::spawn_local;
use tokio_util::sync::CancellationToken;

use super::job::{Job, ReplyBranch};
use super::{model, summary};
use crate::engine::desk::{events, saving};
use crate::engine::services::catching_panic;
use crate::engine::state::engine_state::State;
use crate::engine::state::job::JobProgress;
use crate::engine::state::writer::Update;
use crate::protocol::{Finished, Problem};
use crate::provider;
use crate::session::{Api, Change, Labels, Session, Stop, one_line};
use crate::store::unfinished::ReplyUse;

/// The start of a conversation says enough for a title.
const TITLE_SOURCE_MESSAGES: usize = 8;
const TITLE_SOURCE_BYTES: usize = 4000;
const LONGEST_WRITTEN_TITLE: usize = 80;
/// Ample for six words, and soon reached when the in-process model runs on.
const LOCAL_TITLE_TOKENS: u64 = 96;

pub async fn write_title(job: &Job) -> Result<String> {
    let said = job.session.read(|session| {
        let mut start = session.tree.path(session.frame(job.frame).head);
        start.truncate(TITLE_SOURCE_MESSAGES);
        session.tree.transcript(&start, 0)
    });
    let prompt = format!(
        "{}\n\nWrite a title of at most six words for this conversation. Answer with the title alone.",
        &said[..said.floor_char_boundary(TITLE_SOURCE_BYTES)]
    );
    let mut branch = ReplyBranch::new(model::own_model(job).await?, None, ReplyUse::Summary);
    let most = (branch.model.endpoint.api == Api::Local).then_some(LOCAL_TITLE_TOKENS);
    let written = summary::complete(job, &mut branch, None, &prompt, most).await?;
    let lines = provider::after_lone_closing(&written).lines();
    let title = lines.map(|line| line.trim_matches(['"', '*', '#', ' ', '.'])).find(|line| !line.is_empty());
    Ok(one_line(title.ok_or(Problem::AnswerUnusable(Stop::End))?, LONGEST_WRITTEN_TITLE))
}

/// With `auto_title`, has a first exchange titled, without keeping its session busy.
pub fn write_in_background(job: &Job, finished: &Finished) {
    let is_wanted = job.services.config().auto_title && !job.is_delegated() && finished.stop == Stop::End;
    let is_first = |session: &Session| session.tree.exchanges(session.frame(job.frame).head) == 1;
    if !is_wanted || !job.session.read(|session| is_untitled(session) && is_first(session)) {
        return;
    }
    let cancel = CancellationToken::new();
    let job = Job { own: JobProgress::new(job.settings(), cancel.clone()), cancel, ..job.clone() };
    job.handle.post(|state| state.titles_under_way += 1);
    spawn_local(async move {
        let added = catching_panic(add_title(&job)).await;
        job.post(|state, job| {
            state.titles_under_way -= 1;
            if let Err(error) = added {
                let error = job.services.describe(&error);
                events::notify_all(state, &job.session, format!("No title was written: {error}"));
            }
        });
    });
}

async fn add_title(job: &Job) -> Result<()> {
    let title = Some(write_title(job).await?);
    let label = |state: &mut State, job: &Job| {
        if !job.session.read(is_untitled) {
            return Ok(());
        }
        let labels = job.session.read(|session| Labels { title, ..(*session.undoable.labels).clone() });
        saving::keep(state, &job.session, Update::of(vec![Change::Labels(labels)]))
    };
    job.with(label).await?;
    job.synced().await
}

fn is_untitled(session: &Session) -> bool {
    session.undoable.labels.title.is_none()
}
