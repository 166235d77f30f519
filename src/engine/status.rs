//! How things stand, as clients are told.

use std::collections::BTreeMap;

use super::client::Client;
use super::core::Core;
use super::open_session::OpenSession;
use crate::config::SpaceConfig;
use crate::protocol::{
    Activity, ContextUse, DeskSnapshot, FramePlace, Notice, ProjectInfo, SessionState, SpaceSource, Status,
};
use crate::provider::{LOCAL, Model};
use crate::session::{Frame, Session, Setup, Tools, one_line};

/// No more of them fit above a prompt.
const MOST_LISTED: usize = 4;
const LONGEST_LISTED: usize = 200;

impl Core {
    pub(super) fn snapshot(&self, client: &Client) -> DeskSnapshot {
        let sessions = self.open_sessions();
        DeskSnapshot {
            last_event: self.last_event.get(),
            project: self.project_info(),
            current: client.current().id.clone(),
            unfinished: sessions.iter().flat_map(|session| self.unfinished_turns(session, client)).collect(),
            sessions: sessions.iter().map(|session| self.state_with_status(session, client)).collect(),
        }
    }

    pub(super) fn project_info(&self) -> ProjectInfo {
        let config = self.config();
        ProjectInfo {
            name: self.project.paths.project_name(),
            is_saving: !self.options.no_save,
            macros: config.macros.keys().cloned().collect(),
            desk: self.place(),
            spaces: self.configured_spaces(),
            display: config.display.clone(),
            keys: config.key_bindings().expect("they were checked as the config was read"),
        }
    }

    pub(super) fn configured_spaces(&self) -> BTreeMap<String, SpaceSource> {
        let source = |space: &SpaceConfig| match space {
            SpaceConfig::Search(text) => SpaceSource::Search(text.clone()),
            SpaceConfig::Program { .. } => SpaceSource::Program,
        };
        self.config().spaces.iter().map(|(name, space)| (name.clone(), source(space))).collect()
    }

    pub(super) fn states(&self, client: &Client) -> Vec<SessionState> {
        self.open_sessions().iter().map(|session| self.state(session, client)).collect()
    }

    pub(super) fn state(&self, session: &OpenSession, client: &Client) -> SessionState {
        let activity = if self.has_question(session) {
            Activity::Waiting
        } else if session.is_busy() {
            Activity::Streaming
        } else {
            session.activity_at_rest.get()
        };
        SessionState {
            id: session.id.clone(),
            stored_id: session.stored_id(),
            position: session.position(),
            activity,
            is_busy: session.is_busy(),
            is_replying: session.job_in_view().is_some(),
            out_of_view: self.out_of_view(session),
            is_current: client.is_in(session),
            other_viewers: self.viewers(session).len() - usize::from(client.is_viewing(session)),
            is_used: session.is_used.get(),
            is_unsaved: session.is_unsaved.get(),
            queued: session.read(|session| session.queue.len()),
            question: self.open_question(session).map(|(question, _)| question),
            question_out_of_view: self.question_out_of_view(session),
            status: None,
        }
    }

    pub(super) fn out_of_view(&self, session: &OpenSession) -> Vec<(FramePlace, Activity)> {
        let mut frames = session.ended_out_of_view.borrow().clone();
        for (frame, job) in session.jobs.borrow().range(..session.frame_in_view()) {
            let activity = if self.is_asking(job.turn) { Activity::Waiting } else { Activity::Streaming };
            frames.insert(*frame, (job.turn.place, activity));
        }
        frames.into_values().collect()
    }

    pub(super) fn state_with_status(&self, session: &OpenSession, client: &Client) -> SessionState {
        let is_on_screen = client.abilities.has_screen && client.is_in(session);
        SessionState { status: is_on_screen.then(|| self.status(session).into()), ..self.state(session, client) }
    }

    fn status(&self, session: &OpenSession) -> Status {
        let queued = session.left_in_queue(session.top_frame());
        let typed_lines = session.typed_lines.borrow();
        let typed = typed_lines.iter().flat_map(|lines| lines.texts());
        Status {
            context: self.context_on_top(session),
            attached: session.read(|session| session.attached().count()),
            attached_tokens: session.read(Session::attached_tokens),
            title: session.read(|session| session.title().into()),
            agent: session.read(|session| session.settings().agent.clone()),
            mode: session
                .read(|session| session.settings().tools != Tools::default())
                .then(|| session.permission_mode()),
            jobs: session.shell.running_jobs(),
            joining: session.read(|session| session.top().waiting_messages()),
            first_queued: queued
                .iter()
                .take(MOST_LISTED)
                .map(|item| one_line(&item.text.get(), LONGEST_LISTED))
                .collect(),
            queued_here: queued.len(),
            typed_lines: typed.take(MOST_LISTED).map(|text| one_line(text, LONGEST_LISTED)).collect(),
        }
    }

    /// `None` if the model's provider is unknown.
    pub(super) fn context_on_top(&self, session: &OpenSession) -> Option<ContextUse> {
        let top = session.read(|session| session.top().clone());
        let model = Model::new(&top.settings.model, &self.config()).ok()?;
        Some(self.context_use(session, &top, &session.setup_as_it_stands(&top.settings, &model), &model))
    }

    pub(super) fn context_use(&self, session: &OpenSession, frame: &Frame, setup: &Setup, model: &Model) -> ContextUse {
        let gauge = session.read(|session| session.gauge(frame.head, frame.trim, &model.name.id, setup.overhead()));
        ContextUse { gauge, window: self.models.window(model) }
    }

    /// What will stand in the way of the top frame's next turn.
    pub(super) fn obstacles_to_next_turn(&self, session: &OpenSession) -> Vec<Notice> {
        let top = session.read(|session| session.top().clone());
        let Ok(model) = Model::new(&top.settings.model, &self.config()) else { return Vec::new() };
        let mut notices = Vec::new();
        if let Err(error) = model.endpoint.check() {
            notices.push(Notice::Problem(self.describe(&error)));
        }
        if let Err(error) = session.project.rules(top.settings.agent.as_deref().as_slice()) {
            notices.push(Notice::Problem(self.describe(&error)));
        }
        let ContextUse { gauge, window } =
            self.context_use(session, &top, &session.setup_as_it_stands(&top.settings, &model), &model);
        if let Some(window) = window.filter(|window| gauge.next > *window) {
            notices.push(Notice::OverWindow { tokens: gauge.next, window });
        }
        if model.endpoint.name == LOCAL && top.settings.tools != Tools::default() {
            notices.push(Notice::LocalModelHasNoTools);
        }
        notices
    }
}
