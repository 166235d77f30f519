//! Bytes as a text, an image or a document.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::pdf;
use crate::command::Content;
use crate::format::picture;
use crate::os::files::{self, MIB};
use crate::protocol::Problem;
use crate::session::{Document, Part, Text};
use crate::tool::Mask;

pub const LARGEST_FILE: u64 = 20 * MIB;
/// Past either, Anthropic would refuse every later request too, so only the text is kept.
const MOST_PAGES_OF_DOCUMENT: usize = 600;
const LARGEST_DOCUMENT: usize = 16 * MIB as usize;

pub fn is_pdf(bytes: &[u8]) -> bool {
    bytes.starts_with(b"%PDF-")
}

pub fn part_of(name: &str, bytes: &[u8], mask: &Mask) -> Result<Part> {
    if let Some(media_type) = picture::media_type(bytes) {
        let image = picture::within_limits(name, bytes, media_type)
            .with_context(|| format!("cannot scale the image {name}"))?;
        return Ok(Part::Image(image.into()));
    }
    if is_pdf(bytes) {
        return pdf_part(name, bytes, mask).with_context(|| format!("cannot read the PDF {name}"));
    }
    let text = files::decode(bytes).context(Problem::NotAttachable(name.into()))?;
    ensure!(!text.contains('\0'), Problem::NotAttachable(name.into()));
    Ok(text_part(name, text.into(), mask))
}

pub fn given_part(name: &str, content: Content, mask: &Mask) -> Result<Part> {
    match content {
        Content::Text(text) => Ok(text_part(name, text, mask)),
        Content::Base64(encoded) => {
            let bytes = BASE64_STANDARD.decode(encoded).with_context(|| format!("{name} is not valid Base64"))?;
            ensure!(bytes.len() as u64 <= LARGEST_FILE, "{name} is over the limit of {} MiB", LARGEST_FILE / MIB);
            part_of(name, &bytes, mask)
        }
    }
}

pub fn text_part(name: &str, text: String, mask: &Mask) -> Part {
    Part::file(name, &mask.apply(files::with_line_feeds(text)))
}

fn pdf_part(name: &str, bytes: &[u8], mask: &Mask) -> Result<Part> {
    let pdf = pdf::read(bytes)?;
    let text = mask.apply(pdf.text.clone());
    let holds_key = text != pdf.text;
    let is_too_large = pdf.pages > MOST_PAGES_OF_DOCUMENT || bytes.len() > LARGEST_DOCUMENT;
    if holds_key || is_too_large || pdf.was_encrypted {
        ensure!(!text.trim().is_empty(), "it holds no text, and is too large or too well locked to go as a document");
        return Ok(Part::file(name, &text));
    }
    Ok(Part::Document(Box::new(Document {
        name: name.into(),
        pages: pdf.pages as u64,
        text: Text::new(text.trim()),
        base64: Text::new(&BASE64_STANDARD.encode(bytes)),
    })))
}
