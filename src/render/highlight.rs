//! Colours for code, as places in a 16-colour palette, so that they suit light and dark alike.

use std::sync::LazyLock;

use anstyle::{Ansi256Color, Style};
use syntect::easy::HighlightLines;
use syntect::highlighting::Theme;
use syntect::parsing::SyntaxSet;
use two_face::theme::EmbeddedThemeName;

use super::Look;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);
static THEME: LazyLock<Theme> = LazyLock::new(|| two_face::theme::extra().get(EmbeddedThemeName::Ansi).clone());
/// Some grammars take quadratic time on a line, and a longer one is data rather than code.
const LONGEST_LINE: usize = 1000;

/// Carries its state from line to line.
pub struct Highlighter(Option<HighlightLines<'static>>);

impl Highlighter {
    /// `info` is what follows a fence, such as `rust,ignore`.
    pub fn new(info: &str) -> Self {
        let language = match info.split([' ', ',', ':', '{']).next().unwrap_or_default() {
            "" | "text" | "txt" => return Self(None),
            "shell" | "console" => "sh",
            "golang" => "go",
            "csharp" => "cs",
            other => other,
        };
        Self(SYNTAXES.find_syntax_by_token(language).map(|syntax| HighlightLines::new(syntax, &THEME)))
    }

    pub fn paint(&mut self, line: &str, look: Look, out: &mut String) {
        let style = |colour: Option<u8>| {
            Style::new().fg_color(colour.and_then(|index| Ansi256Color(index).into_ansi()).map(Into::into))
        };
        self.line(line, |colour, run| look.put(out, style(colour), run));
    }

    /// Calls `put` with each run of `line` and its colour.
    pub fn line(&mut self, line: &str, mut put: impl FnMut(Option<u8>, &str)) {
        let ended = format!("{line}\n");
        let lines = self.0.as_mut().filter(|_| line.len() <= LONGEST_LINE);
        let Some(Ok(spans)) = lines.map(|lines| lines.highlight_line(&ended, &SYNTAXES)) else {
            return put(None, line);
        };
        // This theme keeps a palette index in red, and marks it with an alpha of 0.
        let colour = |style: &syntect::highlighting::Style| (style.foreground.a == 0).then_some(style.foreground.r);
        let mut start = 0;
        for run in spans.chunk_by(|one, next| colour(&one.0) == colour(&next.0)) {
            let end = (start + run.iter().map(|(_, text)| text.len()).sum::<usize>()).min(line.len());
            put(colour(&run[0].0), &line[start..end]);
            start = end;
        }
    }
}
