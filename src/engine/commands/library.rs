//! Labelling sessions, and finding stored ones.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context as _, Result, ensure};

use super::Context;
use crate::command::Library;
use crate::engine::{Engine, Finished, Kind, Screen, Seat};
use crate::render::listing;
use crate::session::{Change, Labels, one_line};
use crate::store::{Purpose, journal};
use crate::words;

impl Engine {
    /// Labels may change during a turn; `/undo` then takes them back with that turn.
    fn relabel(&self, seat: &Rc<Seat>, label: Option<&str>, edit: impl FnOnce(&mut Labels)) -> Result<()> {
        let mut labels = seat.read(|session| (*session.view.labels).clone());
        edit(&mut labels);
        self.commit(seat, label, vec![Change::Labels(labels)])
    }

    /// Calls `work` on a session, which is opened for the while if it is not on the desk.
    pub async fn visit<T>(&self, id: &str, work: impl AsyncFnOnce(&Rc<Seat>) -> Result<T>) -> Result<T> {
        match self.find_seat(id) {
            Some(seat) => work(&seat).await,
            None => work(&self.load_stored(id)?).await,
        }
    }
}

impl Context {
    pub(super) async fn library(&self, command: Library) -> Result<()> {
        let (engine, library) = (&self.engine, &self.engine.library);
        let relabel = |label, edit: &dyn Fn(&mut Labels)| {
            engine.relabel(&self.seat, (!self.seat.is_busy()).then_some(label), edit)
        };
        match command {
            Library::Resume { wanted: None, .. } if self.open_screen(Screen::Picker) => {}
            Library::Resume { wanted: None, .. } => self.print(listing::entries(
                &library.list(false)?.iter().filter(|entry| !entry.is_child).collect::<Vec<_>>(),
                false,
            )),
            Library::Resume { wanted: Some(wanted), fork: true } => {
                let path = engine.paths.journal(&library.find(&wanted, Purpose::Read)?);
                let session = journal::read(&path)?;
                let head = self.head_to_fork(&session, journal::is_held(&path));
                self.fork(None, session.name(), session.header.clone(), &session.snapshot_of_stack_at(head))?;
            }
            Library::Resume { wanted: Some(wanted), .. } => {
                match engine.find_seat(&wanted).filter(|seat| seat.is_used.get() || *seat.id == *wanted) {
                    Some(seat) => self.arrive(&seat, "Now in"),
                    None => self.resume(&library.find(&wanted, Purpose::Write)?)?,
                }
            }
            Library::Search(text) => {
                // The first search takes in all the text, and must not hold up the streams.
                let library = library.clone();
                let hits = tokio::task::spawn_blocking(move || library.search(&text, true, &|_, _| {})).await??;
                let (here, elsewhere): (Vec<_>, Vec<_>) =
                    hits.into_iter().partition(|hit| hit.entry.project == engine.paths.project_name());
                self.print(listing::hits(&here, false));
                if !elsewhere.is_empty() {
                    self.print(format!("In other projects:\n{}", listing::hits(&elsewhere, true)));
                }
            }
            Library::Name(name) => {
                if *self.seat.name() != *name {
                    engine.check_name(&name)?;
                }
                relabel("/name", &|labels| labels.name = name.clone())?;
                self.print(format!("This session is now called {name}."));
            }
            Library::Title(Some(text)) => {
                let title = one_line(&text, 200);
                relabel("/title", &|labels| labels.title = Some(title.clone()))?;
                self.print(format!("Title: {title}"));
            }
            Library::Title(None) => {
                self.read(|session| session.head())
                    .context("there is nothing to write a title for yet; /title TEXT sets one")?;
                self.start(async |job| {
                    let title = job.write_title().await?;
                    job.engine.relabel(&job.seat, Some("/title"), |labels| labels.title = Some(title.clone()))?;
                    job.emit(Kind::Output(format!("Title: {title}")));
                    Ok(Finished { text: title, ..Finished::default() })
                })?;
            }
            Library::Favorite => {
                relabel("/favorite", &|labels| labels.favorite = !labels.favorite)?;
                self.print(if self.read(|session| session.view.labels.favorite) {
                    "Marked as a favorite."
                } else {
                    "No longer a favorite."
                });
            }
            Library::Space(None) => self.list_spaces()?,
            Library::Space(Some(name)) => {
                ensure!(
                    !engine.config.spaces.contains_key(&name),
                    "{name} is a saved view: it holds whatever its search finds"
                );
                let space = Some(one_line(&name, 64)).filter(|name| !name.eq_ignore_ascii_case("none"));
                relabel("/space", &|labels| labels.space = space.clone())?;
                self.print(space.map_or("This session is in no space.".into(), |space| {
                    format!("This session is now in the space {space}.")
                }));
            }
        }
        Ok(())
    }

    fn list_spaces(&self) -> Result<()> {
        let mut counts = BTreeMap::<String, usize>::new();
        self.engine
            .library
            .list(true)?
            .into_iter()
            .filter_map(|entry| entry.space)
            .for_each(|space| *counts.entry(space).or_default() += 1);
        let own = self.read(|session| session.view.labels.space.clone());
        let group = |(name, count): (String, usize)| {
            [format!("{} {name}", if own.as_ref() == Some(&name) { '*' } else { ' ' }), words::count(count, "session")]
        };
        let views = self
            .engine
            .config
            .spaces
            .iter()
            .map(|(name, search)| [format!("  {name}"), format!("a view of: {search}")]);
        let table = words::columns(counts.into_iter().map(group).chain(views));
        self.print(if table.is_empty() {
            "There are no spaces yet; /space NAME puts this session in one.".into()
        } else {
            table
        });
        Ok(())
    }
}
