//! The active branch as a file to share.

mod html;
mod items;
mod prose;
mod text;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::files;
use crate::paths::Paths;
use crate::session::Session;
use crate::store::saved;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Html,
    Md,
    Json,
    /// One line of `{"messages": […]}`, for fine-tuning.
    Messages,
}

const ENDINGS: [(&str, Format); 6] = [
    ("html", Format::Html),
    ("md", Format::Md),
    ("json", Format::Json),
    ("jsonl", Format::Messages),
    ("htm", Format::Html),
    ("markdown", Format::Md),
];

/// Returns the file's path. Without one, the file is named after the session.
pub fn write(
    session: &Session,
    typed: Option<&str>,
    format: Option<Format>,
    digressions: bool,
    force: bool,
    paths: &Paths,
) -> Result<PathBuf> {
    let by_ending = |typed: &str| {
        let ending = Path::new(typed).extension().unwrap_or_default();
        let known = ENDINGS.iter().find(|(known, _)| ending.eq_ignore_ascii_case(known));
        known.map(|(_, format)| *format).with_context(|| {
            format!("the ending of {typed} names no format; use .html, .md, .json or .jsonl, or give format=")
        })
    };
    let format = format.map_or_else(|| typed.map_or(Ok(Format::Html), by_ending), Ok)?;
    let ending = ENDINGS.iter().find(|(_, known)| *known == format).map_or("", |(ending, _)| ending);
    let own_name =
        || format!("{}-{:.8}.{ending}", session.name().replace(|c: char| !c.is_alphanumeric(), "-"), session.header.id);
    let path = paths.resolve(&typed.map_or_else(own_name, Into::into));
    saved::refuse_journal(&path, paths)?;
    ensure!(force || path.symlink_metadata().is_err(), "{} exists; add force=yes to overwrite it", path.display());
    let content = content(session, format, digressions)?;
    files::write_atomically(&path, |out| out.write_all(content.as_bytes()))?;
    Ok(path)
}

pub fn content(session: &Session, format: Format, digressions: bool) -> Result<String> {
    let items = items::gather(session, digressions);
    Ok(match format {
        Format::Html => html::page(session, &items),
        Format::Md => text::markdown(session, &items),
        Format::Json => text::json(session, &items),
        Format::Messages => text::messages(session)?,
    })
}
