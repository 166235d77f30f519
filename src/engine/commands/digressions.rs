//! Asides, the list of digressions, and taking one up again.

use anyhow::{Result, bail, ensure};

use super::pop::size_of;
use super::run::CommandRun;
use crate::engine::job::Job;
use crate::engine::open_session::Update;
use crate::protocol::{DigressionSummary, EventKind, Finished, Heading, LeftBehind, Notice, Output, Problem, PushKind};
use crate::session::{Change, Digression, DigressionKind, Message, Node, Role, Session, Stop, Visibility};

impl CommandRun {
    pub(super) async fn aside(&self, model: Option<String>, text: &str) -> Result<()> {
        ensure!(!text.trim().is_empty(), Problem::EmptyMessage);
        let session = self.session();
        let model = model.map(|typed| self.model_name(&typed)).transpose()?;
        let settings = self.settings_with(model.as_ref());
        let files = self.read_mentions(text, &settings).await?;
        self.confirm_size(text, &files, None, &[settings.model]).await?;
        let question = Message::prompt(text, files);
        let is_during_turn = self.is_digressing_during_turn()?;
        let frame = self.read(Session::next_frame_id);
        self.core.commit(
            &session,
            Update::step("/aside", self.read(|session| session.aside(model, question, is_during_turn))),
        )?;
        let number = self.read(|session| session.last_left()?.number);
        self.set_ticket(self.core.start_job(&session, frame, async move |job| job.answer_aside(number).await));
        Ok(())
    }

    pub(super) fn list_digressions(&self) {
        let summaries = self.read(|session| {
            let visibility = session.visibility();
            session.digressions().into_iter().filter_map(|one| summary(session, &visibility, one)).collect()
        });
        self.print(Output::Digressions(summaries));
    }

    pub(super) async fn reopen(&self, wanted: Option<usize>) -> Result<()> {
        let open = self.session();
        let aside_at_work = || self.read(|session| open.job_in(to_reopen(session, wanted).ok()?.0.frame.id));
        self.core.until(|| aside_at_work().is_none_or(|job| !job.turn.place.is_aside)).await;

        let is_during_turn = self.is_digressing_during_turn()?;
        let (changes, number) = self.read(|session| {
            let (digression, number) = to_reopen(session, wanted)?;
            ensure!(!open.helpers.borrow().contains(&digression.frame.id), Problem::HelperIsAtWork(number));
            anyhow::Ok((session.reopen(digression, number).ok_or(Problem::DigressionIsDeleted(number))?, number))
        })?;
        self.core.commit(&open, Update::step("/reopen", changes))?;
        self.print(Output::Pushed { opening: PushKind::Reopened(number), is_during_turn, position: open.position() });
        if self.client.abilities.is_person {
            self.tell_each(open.tail(1));
        }
        self.warn_of_obstacles();
        Ok(())
    }
}

/// The digression of that number, or else the latest, and its number.
fn to_reopen(session: &Session, wanted: Option<usize>) -> Result<(&Digression, usize)> {
    let found = match wanted {
        Some(number) => session.digression(number),
        None => session.latest_digression(),
    };
    let Some(digression @ &Digression { number: Some(number), .. }) = found else {
        bail!(Problem::NoDigression { number: wanted, count: session.digression_count() });
    };
    if let Some(frame) = session.reopening(digression) {
        bail!(Problem::DigressionIsOpen { number, depth: frame.depth });
    }
    Ok((digression, number))
}

/// `None` for one in which nothing was said, or all has been deleted.
fn summary(session: &Session, visibility: &Visibility, digression: &Digression) -> Option<DigressionSummary> {
    let reopening = session.reopening(digression);
    let own: Vec<&Node> = match reopening {
        Some(frame) => session.tree.own_in_order(frame),
        None if visibility.hides(digression) => return None,
        None => visibility.messages_of(digression),
    };
    let (exchanges, tokens) = size_of(&own);
    let mut first_exchange = own.iter().skip(1).take_while(|node| node.message.role != Role::User);
    let is_final_reply = |node: &Node| node.message.is_answer() && node.message.stop() == Stop::End;
    Some(DigressionSummary {
        number: digression.number?,
        question: own.iter().find_map(|node| node.message.as_title()).unwrap_or_default(),
        model: reopening.unwrap_or(&digression.frame).settings.model.clone(),
        exchanges,
        tokens,
        kind: digression.kind,
        has_answered_call: digression.kind == DigressionKind::Helper && first_exchange.any(|node| is_final_reply(node)),
        retained: digression.frame.retained.iter().map(|retained| (retained.retain, retained.count)).collect(),
        open_at: reopening.map(|frame| frame.depth),
    })
}

impl Job {
    async fn answer_aside(&self, number: Option<usize>) -> Result<Finished> {
        self.emit(EventKind::Heading(Heading::Aside));
        let finished = self.answer_head().await;
        let (exchanges, tokens) =
            self.session.read(|session| size_of(&session.tree.own_in_order(session.frame(self.frame))));
        let parent = self.session.read(|session| session.frame_on_stack(self.frame).id);
        let changed_files = self.session.read(|session| session.files_changed_in(session.frame(self.frame)));
        let mut changes = self.session.read(|session| session.note_changed_files(&changed_files, &[]));
        changes.push(Change::LeftOut(tokens));
        self.session.stage(Update::of(changes).in_frame(parent));
        if !changed_files.is_empty() {
            self.emit(Notice::FilesStayChanged(changed_files));
        }
        self.core.write_staged(&self.session).ok();
        self.emit(EventKind::AsideEnded(LeftBehind { number, exchanges, tokens }));
        finished
    }
}
