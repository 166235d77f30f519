//! `conversation=all`: each conversation of a file becomes a stored session. If one fails, none arrives.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};

use super::format::Format;
use super::{Builder, Imported, SALVAGE_ADVICE, Transcripts, bytes_of, text_of};
use crate::os::files;
use crate::os::paths::Paths;
use crate::session::{Change, FORMAT, Header, Labels, Record, Session, Settings};
use crate::store::{journal, restore};

const WORDS_IN_NAME: usize = 3;
const LONGEST_NAME: usize = 24;

pub struct Import {
    pub paths: Paths,
    /// Those of the user's present frame.
    pub settings: Settings,
    pub salvage: bool,
}

#[derive(Default)]
pub struct Tally {
    pub format: &'static str,
    pub added: usize,
    /// They were in the library already.
    pub known: usize,
    pub left_out: BTreeMap<String, usize>,
}

impl Import {
    /// `report` gets how many are done and how many there are.
    pub fn run(&self, path: &Path, report: &dyn Fn(usize, usize) -> ControlFlow<()>) -> Result<Tally> {
        let bytes = bytes_of(path)?;
        self.take_in(&bytes, report).with_context(|| path.display().to_string())
    }

    fn take_in(&self, bytes: &[u8], report: &dyn Fn(usize, usize) -> ControlFlow<()>) -> Result<Tally> {
        let text = text_of(bytes, self.salvage)?;
        let mut skipped = Builder::default();
        let transcripts = Transcripts::in_text(&text, self.salvage, &mut skipped)?;
        ensure!(transcripts.format != Format::Own, "it holds one session of digress; load it without conversation=all");
        let mut batch = StagedJournals::begin(&self.paths).context("cannot write to the library")?;
        let mut tally = Tally::default();
        for index in 0..transcripts.count() {
            ensure!(report(index, transcripts.count()).is_continue(), "the import was stopped");
            match transcripts.load(index, Builder::default()) {
                Ok(file) => self.add(file, &mut batch, &mut tally, &mut skipped)?,
                Err(_) if self.salvage => skipped.skip("broken conversation"),
                Err(error) if error.to_string().ends_with(SALVAGE_ADVICE) => return Err(error),
                Err(error) => anyhow::bail!("conversation {}: {error}. {SALVAGE_ADVICE}", index + 1),
            }
        }
        batch.sync().context("cannot write to the library")?;
        ensure!(report(transcripts.count(), transcripts.count()).is_continue(), "the import was stopped");
        batch.finish().context("cannot write to the library")?;
        Ok(Tally { left_out: skipped.left_out, ..tally })
    }

    fn add(
        &self,
        mut file: Imported,
        batch: &mut StagedJournals,
        tally: &mut Tally,
        skipped: &mut Builder,
    ) -> Result<()> {
        tally.format = file.format;
        let id = id_of(&file)?;
        if self.paths.journal(&id).exists() {
            tally.known += 1;
            return Ok(());
        }
        if batch.ids.contains(&id) {
            skipped.skip("exact repeat of another conversation");
            return Ok(());
        }
        for (what, count) in &file.left_out {
            skipped.skip_many(what, *count);
        }
        if file.snapshot.messages().len() == 0 {
            skipped.skip("conversation without messages");
            return Ok(());
        }
        file.snapshot.frames[0].settings.continue_as(&self.settings);
        batch.add(&self.session_of(id, file)).context("cannot write to the library")?;
        tally.added += 1;
        Ok(())
    }

    fn session_of(&self, id: String, file: Imported) -> Session {
        let at = file.updated.unwrap_or_else(files::now);
        let name = file.title.as_deref().and_then(name_from).unwrap_or(file.format.into());
        let mut session = Session::new(Header {
            digress: FORMAT,
            id,
            name: name.clone(),
            project: self.paths.project_name(),
            created: at,
            model: self.settings.model.clone(),
            ..Header::default()
        });
        let mut changes = session.graft(&file.snapshot);
        changes.push(Change::Labels(Labels { name, title: file.title, ..Labels::default() }));
        // A line each, so that damage to one costs no more than one.
        for change in changes {
            session.apply(Record::new(at, vec![change]));
        }
        session.apply(Record::new(at, vec![Change::Listing(session.listing())]));
        session
    }
}

/// Its first words, short enough for the prompt.
fn name_from(title: &str) -> Option<String> {
    let words = title.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(WORDS_IN_NAME);
    let name: String = words.collect::<Vec<_>>().join("-").to_lowercase().chars().take(LONGEST_NAME).collect();
    (!name.is_empty()).then_some(name)
}

/// The same for the same conversation, however its file was saved.
fn id_of(file: &Imported) -> Result<String> {
    let messages: Vec<_> = file.snapshot.messages().collect();
    let content = serde_json::to_vec(&(&file.id, &file.snapshot.frames[0].settings.system, messages))?;
    Ok(files::digest([content])[..journal::ID_LENGTH].into())
}

/// Journals that wait beside the library. One sync serves them all.
struct StagedJournals<'a> {
    paths: &'a Paths,
    folder: PathBuf,
    ids: HashSet<String>,
    /// The library's folder. Its lock keeps another import out.
    library: File,
}

impl<'a> StagedJournals<'a> {
    fn begin(paths: &'a Paths) -> io::Result<Self> {
        files::private_folder(&paths.sessions())?;
        let library = File::open(paths.sessions())?;
        library.lock()?;
        let folder = paths.sessions().join("importing");
        // It is left from a crash.
        std::fs::remove_dir_all(&folder).ok();
        files::private_folder(&folder)?;
        Ok(Self { paths, folder, ids: HashSet::new(), library })
    }

    fn add(&mut self, session: &Session) -> io::Result<()> {
        let id = &session.header.id;
        let mut file = files::private().write(true).create_new(true).open(self.folder.join(id))?;
        file.write_all(&restore::content(session, &[]))?;
        // `digress -c` goes by this date, and an old conversation is not the last one used.
        file.set_modified(UNIX_EPOCH + Duration::from_millis(session.updated))?;
        self.ids.insert(id.clone());
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        rustix::fs::syncfs(&self.library)?;
        #[cfg(not(target_os = "linux"))]
        rustix::fs::sync();
        Ok(())
    }

    fn finish(self) -> io::Result<()> {
        for id in &self.ids {
            std::fs::rename(self.folder.join(id), self.paths.journal(id))?;
        }
        self.library.sync_all()
    }
}

impl Drop for StagedJournals<'_> {
    fn drop(&mut self) {
        std::fs::remove_dir_all(&self.folder).ok();
    }
}
