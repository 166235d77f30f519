//! Parts what a person typed from the notes that a tool put around it.

/// How a note opens and closes.
pub type Delimiters = (&'static str, &'static str);

pub struct Note<'a> {
    pub opening: &'static str,
    pub inside: &'a str,
}

/// A block of a prompt, without its notes.
pub struct Typed {
    pub text: String,
    pub notes: usize,
}

/// For tools that add no notes.
pub fn all_typed(text: &str) -> Typed {
    Typed { text: text.into(), notes: 0 }
}

/// Takes whole notes off both ends of `text`. A note that is only mentioned or never closed stays.
pub fn split<'a>(mut text: &'a str, known: &[Delimiters]) -> (&'a str, Vec<Note<'a>>) {
    let mut notes = Vec::new();
    while let Some((note, rest)) = known.iter().find_map(|delimiters| leading(text, *delimiters)) {
        notes.push(note);
        text = rest.trim_start();
    }
    while let Some((note, rest)) = known.iter().find_map(|delimiters| trailing(text, *delimiters)) {
        notes.push(note);
        text = rest.trim_end();
    }
    (text, notes)
}

fn leading(text: &str, (opening, closing): Delimiters) -> Option<(Note<'_>, &str)> {
    let (inside, rest) = text.trim_start().strip_prefix(opening)?.split_once(closing)?;
    Some((Note { opening, inside }, rest))
}

fn trailing(text: &str, (opening, closing): Delimiters) -> Option<(Note<'_>, &str)> {
    let (rest, inside) = text.trim_end().strip_suffix(closing)?.rsplit_once(opening)?;
    let is_note = rest.ends_with('\n') && !inside.contains(closing);
    is_note.then_some((Note { opening, inside }, rest))
}
