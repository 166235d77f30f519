//! Finds the commands in a shell line, for the rules to judge one by one.

use std::time::Duration;

use brush_parser::ast::{
    AndOr, Command, CommandPrefixOrSuffixItem, CompoundCommand, CompoundList, IoFileRedirectTarget, IoRedirect,
    RedirectList, SimpleCommand,
};
use brush_parser::word::{self, WordPiece, WordPieceWithSource};
use brush_parser::{Parser, ParserOptions};

use super::guesses::{self, Word};
use crate::tool::subject::{CommandSubject, Guess};

/// The kernel passes no longer argument to the shell.
pub const LONGEST_LINE: usize = 128 << 10;
/// The parser recurses at each bracket and keyword, and the longest line must not overflow this. Unused pages cost nothing.
const PARSER_STACK: usize = 1 << 30;
/// The parser backtracks, and deep nesting can keep it busy for hours.
const PARSER_PATIENCE: Duration = Duration::from_secs(2);

/// A line that cannot be parsed counts as one command that could be anything.
pub async fn commands(line: &str) -> Vec<CommandSubject> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let text = line.to_owned();
    let parsing = std::thread::Builder::new().stack_size(PARSER_STACK).spawn(move || sender.send(parse(&text)));
    let found = crate::time_limit::within(PARSER_PATIENCE, receiver).await;
    match (parsing, found) {
        (Ok(_), Ok(Ok(found))) if !found.is_empty() => found,
        _ => vec![unknown(line)],
    }
}

pub(super) fn parse(line: &str) -> Vec<CommandSubject> {
    let mut finder = Finder::default();
    finder.line(line);
    finder.found
}

fn unknown(text: &str) -> CommandSubject {
    CommandSubject { text: text.trim().into(), may_run: vec![Guess::ANYTHING], ..CommandSubject::default() }
}

/// As `bash -c` starts out.
fn options() -> ParserOptions {
    ParserOptions { enable_extended_globbing: false, ..ParserOptions::default() }
}

#[derive(Default)]
struct Finder {
    found: Vec<CommandSubject>,
}

impl Finder {
    fn line(&mut self, line: &str) {
        match Parser::new(line.as_bytes(), &options()).parse_program() {
            Ok(program) => self.lists(&program.complete_commands),
            Err(_) => self.found.push(unknown(line)),
        }
    }

    fn lists<'a>(&mut self, lists: impl IntoIterator<Item = &'a CompoundList>) {
        for item in lists.into_iter().flat_map(|list| &list.0) {
            let later = item.0.additional.iter().map(|(AndOr::And(pipeline) | AndOr::Or(pipeline))| pipeline);
            for command in [&item.0.first].into_iter().chain(later).flat_map(|pipeline| &pipeline.seq) {
                self.command(command);
            }
        }
    }

    fn command(&mut self, command: &Command) {
        match command {
            Command::Simple(simple) => self.simple(simple),
            Command::Compound(compound, redirects) => {
                self.compound(compound);
                self.redirects(redirects.as_ref());
            }
            Command::Function(function) => {
                self.other_syntax(&function.fname.value);
                self.compound(&function.body.0);
                self.redirects(function.body.1.as_ref());
            }
            Command::ExtendedTest(test, redirects) => {
                self.other_syntax(&test.to_string());
                self.redirects(redirects.as_ref());
            }
        }
    }

    fn compound(&mut self, compound: &CompoundCommand) {
        match compound {
            CompoundCommand::BraceGroup(group) => self.lists([&group.list]),
            CompoundCommand::Subshell(subshell) => self.lists([&subshell.list]),
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.lists([&clause.0, &clause.1.list]);
            }
            CompoundCommand::IfClause(clause) => {
                self.lists([&clause.condition, &clause.then]);
                for branch in clause.elses.iter().flatten() {
                    self.lists(branch.condition.iter().chain([&branch.body]));
                }
            }
            CompoundCommand::ForClause(clause) => {
                // It sets a variable, which could be PATH.
                self.other_syntax(&format!("for {}", clause.variable_name));
                for value in clause.values.iter().flatten() {
                    self.word(&value.value);
                }
                self.lists([&clause.body.list]);
            }
            CompoundCommand::CaseClause(clause) => {
                self.other_syntax(&format!("case {}", clause.value.value));
                for case in &clause.cases {
                    for pattern in &case.patterns {
                        self.word(&pattern.value);
                    }
                    self.lists(&case.cmd);
                }
            }
            CompoundCommand::ArithmeticForClause(clause) => {
                let parts = [&clause.initializer, &clause.condition, &clause.updater];
                let parts: Vec<&str> = parts.into_iter().flatten().map(|part| part.value.as_str()).collect();
                self.other_syntax(&format!("for (({}))", parts.join("; ")));
                self.lists([&clause.body.list]);
            }
            CompoundCommand::Arithmetic(sum) => self.other_syntax(&sum.to_string()),
            CompoundCommand::Coprocess(_) => self.found.push(unknown(&compound.to_string())),
        }
    }

    /// Syntax that no pattern can allow. It runs no command, unless one is substituted into it.
    fn other_syntax(&mut self, text: &str) {
        let has_substitution = ["$(", "`", "<(", ">("].iter().any(|opening| text.contains(opening));
        let subject = CommandSubject { text: text.into(), ..CommandSubject::default() };
        self.found.push(if has_substitution { unknown(text) } else { subject });
    }

    fn simple(&mut self, simple: &SimpleCommand) {
        let mut parts = SimpleParts::default();
        for item in simple.prefix.iter().flat_map(|prefix| &prefix.0) {
            self.item(item, &mut parts);
        }
        let assignments = parts.words.len();
        parts.words.extend(simple.word_or_name.as_ref().map(|name| self.word(&name.value)));
        for item in simple.suffix.iter().flat_map(|suffix| &suffix.0) {
            self.item(item, &mut parts);
        }
        self.found.push(guesses::subject(&parts.words, assignments, &parts.file_redirects));
    }

    fn item(&mut self, item: &CommandPrefixOrSuffixItem, parts: &mut SimpleParts) {
        match item {
            CommandPrefixOrSuffixItem::Word(word) | CommandPrefixOrSuffixItem::AssignmentWord(_, word) => {
                parts.words.push(self.word(&word.value));
            }
            CommandPrefixOrSuffixItem::IoRedirect(redirect) => {
                if self.reaches_a_file(redirect) {
                    parts.file_redirects.push(redirect.to_string());
                }
            }
            CommandPrefixOrSuffixItem::ProcessSubstitution(_, subshell) => {
                self.lists([&subshell.list]);
                parts.words.push(Word::expanded(&item.to_string()));
            }
        }
    }

    fn redirects(&mut self, redirects: Option<&RedirectList>) {
        for redirect in redirects.iter().flat_map(|list| &list.0) {
            if self.reaches_a_file(redirect) {
                self.found.push(CommandSubject { text: redirect.to_string(), ..CommandSubject::default() });
            }
        }
    }

    /// False for one that only joins two streams or throws one away.
    fn reaches_a_file(&mut self, redirect: &IoRedirect) -> bool {
        let target = match redirect {
            IoRedirect::File(_, _, IoFileRedirectTarget::Fd(_)) => return false,
            IoRedirect::File(_, _, IoFileRedirectTarget::Duplicate(target)) => {
                if target.value == "-" || target.value.bytes().all(|byte| byte.is_ascii_digit()) {
                    return false;
                }
                target
            }
            IoRedirect::File(_, _, IoFileRedirectTarget::Filename(target)) | IoRedirect::OutputAndError(target, _) => {
                target
            }
            IoRedirect::File(_, _, IoFileRedirectTarget::ProcessSubstitution(_, subshell)) => {
                self.lists([&subshell.list]);
                return true;
            }
            IoRedirect::HereString(_, text) => {
                self.word(&text.value);
                return true;
            }
            IoRedirect::HereDocument(_, document) => {
                if document.requires_expansion {
                    self.parsed_word(&document.doc.value, word::parse_heredoc(&document.doc.value, &options()).ok());
                }
                return true;
            }
        };
        self.word(&target.value);
        target.value != "/dev/null"
    }

    /// Takes the quotes off a word, and finds the commands that are substituted into it.
    fn word(&mut self, source: &str) -> Word {
        self.parsed_word(source, word::parse(source, &options()).ok())
    }

    fn parsed_word(&mut self, source: &str, pieces: Option<Vec<WordPieceWithSource>>) -> Word {
        let Some(pieces) = pieces else {
            self.found.push(unknown(source));
            return Word::expanded(source);
        };
        let mut word = Word::default();
        self.pieces(source, &pieces, false, &mut word);
        word
    }

    fn pieces(&mut self, source: &str, pieces: &[WordPieceWithSource], is_quoted: bool, word: &mut Word) {
        for piece in pieces {
            let raw = source.get(piece.start_index..piece.end_index).unwrap_or(source);
            match &piece.piece {
                WordPiece::Text(text) if is_quoted => word.add_literal(text),
                WordPiece::Text(text) => word.add_unquoted(text, source),
                WordPiece::SingleQuotedText(text) => word.add_literal(text),
                WordPiece::EscapeSequence(escape) => word.add_literal(escape.strip_prefix('\\').unwrap_or(escape)),
                WordPiece::TildeExpansion(_) => word.add_literal(raw),
                WordPiece::DoubleQuotedSequence(inner) | WordPiece::GettextDoubleQuotedSequence(inner) => {
                    self.pieces(source, inner, true, word);
                }
                WordPiece::AnsiCQuotedText(_) => word.add_expansion(raw),
                WordPiece::CommandSubstitution(line) | WordPiece::BackquotedCommandSubstitution(line) => {
                    self.line(line);
                    word.add_expansion(raw);
                }
                WordPiece::ParameterExpansion(_) | WordPiece::ArithmeticExpression(_) => {
                    // Past its own `$`, as in `${x:-$(command)}`.
                    let inside = raw.get(1..).unwrap_or_default();
                    if inside.contains("$(") || inside.contains('`') || inside.contains("@P") {
                        self.found.push(unknown(raw));
                    }
                    word.add_expansion(raw);
                }
            }
        }
    }
}

#[derive(Default)]
struct SimpleParts {
    words: Vec<Word>,
    file_redirects: Vec<String>,
}
