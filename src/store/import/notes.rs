//! Separates what a person typed from the notes that a tool put around it.

/// How a note opens and closes.
pub type Delimiters = (&'static str, &'static str);

pub struct Note<'a> {
    pub opening: &'static str,
    pub inside: &'a str,
}

/// A block of a prompt, without its notes.
pub struct TypedText {
    pub text: String,
    pub notes: usize,
}

/// For tools that add no notes.
pub fn keep_all(text: &str) -> TypedText {
    TypedText { text: text.into(), notes: 0 }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_notes_at_either_end_are_taken() {
        let cases: [(&str, &str, &[&str]); 6] = [
            ("<n>a</n> <n>b</n>\ntyped", "typed", &["a", "b"]),
            ("typed\n<n>a</n>\n", "typed", &["a"]),
            ("<n>a</n>", "", &["a"]),
            ("what is <n>a</n>", "what is <n>a</n>", &[]),
            ("one\n<n>a</n>\ntwo", "one\n<n>a</n>\ntwo", &[]),
            ("<n>never closed", "<n>never closed", &[]),
        ];
        for (text, typed, insides) in cases {
            let (rest, notes) = split(text, &[("<n>", "</n>")]);
            assert_eq!(rest, typed);
            assert_eq!(notes.iter().map(|note| note.inside).collect::<Vec<_>>(), insides);
        }
    }
}
