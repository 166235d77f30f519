//! `/attach`, and the files that a message mentions.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::run::CommandRun;
use crate::attach::{self, Gathered, Reader, Room, Source, Wanted};
use crate::command::Attach;
use crate::engine::open_session::Update;
use crate::protocol::{Attachment, Notice, Output, Problem};
use crate::provider::Model;
use crate::session::{Change, Part, Session, Settings};
use crate::tool::Mask;
use crate::tool::sandbox::Search;

/// In bytes. A shorter text fits any window.
const SHORTEST_CHECKED: usize = 2000;

fn listed<'a>(parts: impl IntoIterator<Item = &'a Part>) -> Vec<Attachment> {
    let attachment =
        |part: &Part| Attachment { name: part.attachment().unwrap_or_default().into(), tokens: part.estimate() };
    parts.into_iter().map(attachment).collect()
}

impl CommandRun {
    pub(super) async fn attachments(&self, command: Attach) -> Result<()> {
        match command {
            Attach::List => self.print(Output::Waiting(listed(self.waiting().iter().map(Arc::as_ref)))),
            Attach::Add(names) => self.attach(self.gather(&names, Wanted::Named, &self.settings()).await?)?,
            Attach::Drop(number) => self.drop_attachments(number)?,
        }
        Ok(())
    }

    /// What the typed line mentions, for its message `text` to a frame with these settings.
    pub(super) async fn mentioned_files(&self, text: &str, settings: &Settings) -> Result<Vec<Part>> {
        let parts = self.read_mentions(text, settings).await?;
        self.confirm_size(text, &parts, Some(&self.session()), std::slice::from_ref(&settings.model)).await?;
        Ok(parts)
    }

    /// The same, for a caller that confirms the size itself.
    pub(super) async fn read_mentions(&self, text: &str, settings: &Settings) -> Result<Vec<Part>> {
        let names = self.mentions.take();
        let parts =
            if names.is_empty() { Vec::new() } else { self.gather(&names, Wanted::Mentioned, settings).await? };
        self.check_size_of_typed(text, &parts, settings).await?;
        self.warn_if_blind(&parts);
        self.mentioned.replace(listed(&parts));
        Ok(parts)
    }

    /// Call it once the message is sent.
    pub(super) async fn name_mentioned_files(&self) -> Result<()> {
        let mentioned = self.mentioned.take();
        if !mentioned.is_empty() {
            // Lets the turn show its prompt first.
            self.core.synced(&self.session()).await?;
            tokio::task::yield_now().await;
            self.print(Output::Mentioned(mentioned));
        }
        Ok(())
    }

    /// For a line that holds no message.
    pub(super) fn warn_of_unused_mentions(&self) {
        let paths = &self.session().project.paths;
        let names = self.mentions.take().into_iter().filter(|name| attach::looks_like_file(name, paths));
        self.tell_each(names.map(Notice::MentionIsUnused));
    }

    /// In the history, a message that cannot fit would only be summarised, piece by piece, at the next turn.
    async fn check_size_of_typed(&self, text: &str, mentioned: &[Part], settings: &Settings) -> Result<()> {
        if !self.client.abilities.is_person || text.len() < SHORTEST_CHECKED {
            return Ok(());
        }
        let mut room = self.room_under(settings).await?;
        mentioned.iter().chain([&Part::text(text)]).try_for_each(|part| room.take(part, "this message"))
    }

    fn waiting(&self) -> Vec<Arc<Part>> {
        self.read(|session| session.attached().cloned().collect())
    }

    /// The history does not count, since it can be compacted.
    pub(super) async fn room_under(&self, settings: &Settings) -> Result<Room> {
        let model = Model::new(&settings.model, &self.core.config())?;
        self.core.models.learn_window(&model).await;
        let overhead = self.session().setup_as_it_stands(settings, &model).overhead();
        Ok(Room {
            model: model.name.to_string(),
            window: self.core.models.stated_window(&model),
            taken: overhead + self.read(Session::attached_tokens),
            waiting: self.waiting(),
            takes_documents: model.abilities.documents,
        })
    }

    /// All that `names` stand for, or an error. It says what it leaves out.
    pub(super) async fn gather(&self, names: &[String], wanted: Wanted, settings: &Settings) -> Result<Vec<Part>> {
        let session = self.session();
        let paths = &session.project.paths;
        let sources = attach::find_sources(names, wanted, paths)?;
        let reads_any = sources.iter().any(|source| !matches!(source, Source::Nothing(_)));
        let reader = Reader {
            paths: paths.clone(),
            workspace: session.project.workspace(None),
            rules: session.project.rules(settings.agent.as_deref().as_slice())?,
            mask: if reads_any { self.mask(settings).await? } else { Mask::default() },
            room: self.room_under(settings).await?,
        };
        let mut pages = Vec::new();
        for source in &sources {
            match source {
                Source::File(name) | Source::Lines(name, _) => {
                    let agent = settings.agent.as_ref();
                    self.core
                        .approve_attachment(&self.client, &session, agent, name, &reader.workspace, &reader.rules)
                        .await?;
                }
                Source::Address(url) => pages.push(attach::fetch(url.clone(), &self.core.config()).await?),
                _ => {}
            }
        }
        let Gathered { parts, left_out, mut not_found, .. } =
            tokio::task::spawn_blocking(move || reader.read(sources, pages, wanted)).await??;
        not_found.retain(|name| attach::looks_like_file(name, paths));
        let refused_before = self.client.refused_mentions.replace(not_found.clone());
        ensure!(
            not_found.iter().all(|name| refused_before.contains(name)),
            Problem::NoSuchMention(not_found.join(" or "))
        );
        if !left_out.is_empty() {
            self.tell(Notice::FilesLeftOut(left_out));
        }
        self.tell_each(not_found.into_iter().map(Notice::MentionIsText));
        Ok(parts)
    }

    pub(super) fn attach(&self, mut parts: Vec<Part>) -> Result<()> {
        self.read(|session| parts.retain(|part| session.attached().all(|waiting| **waiting != *part)));
        let attached = listed(&parts);
        if parts.is_empty() {
            self.print(Output::AttachedAlready);
            return Ok(());
        }
        self.warn_if_blind(&parts);
        let mut changes = Vec::from_iter(self.read(|session| session.detach_older_versions(&parts)));
        changes.push(Change::Attach(parts));
        self.core.commit(&self.session(), Update::step("/attach", changes))?;
        self.print(Output::Attached(attached));
        Ok(())
    }

    /// For whatever is about to be attached to a frame with these settings.
    pub(super) async fn mask(&self, settings: &Settings) -> Result<Mask> {
        let session = self.session();
        self.core.models.fetch_keys(&settings.model).await;
        let rules = session.project.rules(settings.agent.as_deref().as_slice())?;
        Mask::load(self.core.models.redactor(), &session.workspace(), &rules, Search::Quick).await
    }

    pub(super) fn warn_if_blind(&self, parts: &[Part]) {
        let has_image = parts.iter().any(|part| matches!(part, Part::Image(_)));
        if has_image && self.model().is_ok_and(|model| !model.abilities.vision) {
            self.tell(Notice::CannotSeeImages);
        }
    }

    /// Without a number, all of them.
    fn drop_attachments(&self, number: Option<usize>) -> Result<()> {
        let waiting = self.waiting();
        let count = waiting.len();
        let exists = count > 0 && number.is_none_or(|number| (1..=count).contains(&number));
        ensure!(exists, Problem::NoAttachment { count });
        let range = number.map_or(0..count, |number| number - 1..number);
        let dropped = listed(waiting[range.clone()].iter().map(Arc::as_ref));
        self.core.commit(&self.session(), Update::step("/attach drop", vec![Change::Detach(range.collect())]))?;
        self.print(Output::Detached(dropped));
        Ok(())
    }
}
