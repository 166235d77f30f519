//! Colours from the Sublime Text grammars that syntect runs.

use std::sync::LazyLock;

use anstyle::{Ansi256Color, AnsiColor};
use syntect::easy::HighlightLines;
use syntect::highlighting::{Color, StyleModifier, Theme, ThemeItem};
use syntect::parsing::{ParseState, ScopeStack, SyntaxReference, SyntaxSet};

use super::rules::{ADDED, COMMENT, FUNCTION, KEY, KEYWORD, NUMBER, REMOVED, Run, SPECIAL, STRING, TAG, TYPE};

/// Scope selectors, and the colour of what they select.
const COLOURS: [(&str, AnsiColor); 13] = [
    ("comment, punctuation.definition.comment", COMMENT),
    ("string, constant.other.symbol, entity.other.inherited-class, markup.raw.inline", STRING),
    ("keyword, storage, meta.selector, punctuation.section.embedded, variable.interpolation", KEYWORD),
    ("markup.italic, markup.changed, punctuation.definition.italic", KEYWORD),
    ("constant, keyword.other.unit, entity.other.attribute-name", NUMBER),
    ("entity.name, support.class, markup.bold, markup.quote, meta.link, punctuation.definition.bold", TYPE),
    ("entity.name.function, support.function.any-method, keyword.other.special-method, meta.require", FUNCTION),
    ("meta.mapping.key string.quoted.double, entity.other.attribute-name.id, punctuation.definition.entity", KEY),
    ("markup.heading, entity.name.section", KEY),
    (
        "support.function, variable.parameter, entity.name.label, string.regexp, constant.character.escape, \
         constant.other.color",
        SPECIAL,
    ),
    ("entity.name.tag, string.other.link", TAG),
    ("markup.inserted", ADDED),
    ("markup.deleted", REMOVED),
];

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);
static THEME: LazyLock<Theme> =
    LazyLock::new(|| Theme { scopes: COLOURS.into_iter().map(theme_item).collect(), ..Theme::default() });

/// A theme knows only RGBA. So red holds the place in the palette, and an alpha of 0 says that it does.
fn theme_item((selectors, colour): (&str, AnsiColor)) -> ThemeItem {
    let foreground = Color { r: Ansi256Color::from_ansi(colour).index(), g: 0, b: 0, a: 0 };
    ThemeItem {
        scope: selectors.parse().expect("the selectors are valid"),
        style: StyleModifier { foreground: Some(foreground), ..StyleModifier::default() },
    }
}

fn palette_colour(foreground: Color) -> Option<AnsiColor> {
    if foreground.a == 0 { Ansi256Color(foreground.r).into_ansi() } else { None }
}

/// Carries its state from line to line.
pub struct Grammar {
    syntax: &'static SyntaxReference,
    lines: HighlightLines<'static>,
}

impl Grammar {
    /// `name` is a language's name, or an ending of its files.
    pub fn named(name: &str) -> Option<Self> {
        let syntax = SYNTAXES.find_syntax_by_token(name)?;
        Some(Self { syntax, lines: HighlightLines::new(syntax, &THEME) })
    }

    /// This loads no patterns.
    pub fn exists(name: &str) -> bool {
        SYNTAXES.find_syntax_by_token(name).is_some()
    }

    /// In lower case.
    pub fn name(&self) -> String {
        self.syntax.name.to_ascii_lowercase()
    }

    /// Whether a file that starts with `line` starts with a comment.
    pub fn is_comment(&self, line: &str) -> bool {
        let changes = ParseState::new(self.syntax).parse_line(&format!("{line}\n"), &SYNTAXES).unwrap_or_default();
        let mut scopes = ScopeStack::new();
        for (_, change) in changes.iter().take_while(|(position, _)| *position == 0) {
            if scopes.apply(change).is_err() {
                return false;
            }
        }
        scopes.as_slice().iter().any(|scope| scope.build_string().starts_with("comment"))
    }

    /// `None` if the grammar fails on this line.
    pub fn runs(&mut self, line: &str) -> Option<Vec<Run>> {
        let with_newline = format!("{line}\n");
        let mut runs = Vec::new();
        let mut end = 0;
        for (style, text) in self.lines.highlight_line(&with_newline, &SYNTAXES).ok()? {
            end += text.len();
            runs.push(Run { end: end.min(line.len()), colour: palette_colour(style.foreground) });
        }
        Some(runs)
    }
}
