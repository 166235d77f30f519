//! Cuts a shell line into the commands that it runs, for the rules to judge one by one.

use super::{Subject, Verdict};

/// Wrappers such as `sudo` put the real command a few words in.
const INNER_WORDS: usize = 32;

pub fn subjects(line: &str) -> Vec<Subject> {
    let line = line.replace(" 2>&1", " ");
    let (mut pieces, mut piece, mut quote, mut is_doubtful) = (Vec::new(), String::new(), None, false);
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => {
                piece.extend(Some(c).into_iter().chain(chars.next()));
                continue;
            }
            (None, '\'' | '"') => quote = Some(c),
            (None, ';' | '&' | '|' | '\n' | '(' | ')' | '`') => {
                is_doubtful |= "()`".contains(c);
                pieces.push(std::mem::take(&mut piece));
                continue;
            }
            // Expansions, redirections and comments: what runs, or what it touches, is not in plain sight.
            (_, '$' | '`') | (None, '<' | '>' | '{' | '#') => is_doubtful = true,
            _ => {}
        }
        piece.push(c);
    }
    pieces.push(piece);
    let subject = |piece: &String| {
        let words = shlex::split(piece);
        let text = words.as_ref().map_or_else(|| piece.trim().to_owned(), |words| words.join(" "));
        let starts = text.match_indices([' ', '/']).take(INNER_WORDS);
        let inner = starts.map(|(index, _)| text[index + 1..].to_owned()).collect();
        Subject { is_doubtful: is_doubtful || words.is_none(), inner, ..Subject::new(&text, Verdict::Ask) }
    };
    pieces.iter().filter(|piece| !piece.trim().is_empty()).map(subject).collect()
}
