//! The grammar is made for editors, and forgives or splits some text differently from bash.
//! A tree is believed only if none of that is in it.

use tree_sitter::Node;

/// Text in which bash substitutes nothing.
const LITERAL: [&str; 3] = ["raw_string", "ansi_c_string", "comment"];
/// Their parts follow one another without a space.
const SINGLE_WORDS: [&str; 5] = ["concatenation", "command_name", "variable_assignment", "simple_expansion", "string"];
const OPERATOR_CHARACTERS: &str = ";&|<>()";

/// `nodes` are all the nodes of the tree, in the order of the text.
pub fn agrees_with_bash(nodes: &[Node], line: &str) -> bool {
    let mut covered_to = 0;
    for node in nodes {
        if node.start_byte() < covered_to {
            continue;
        }
        let is_token = node.child_count() == 0 || node.kind() == "heredoc_body";
        if !is_token {
            if !has_sound_spacing(*node, line) {
                return false;
            }
            continue;
        }
        let gap = &line[covered_to..node.start_byte()];
        // The grammar drops the dash of `python3 - <<END`, which says only what the redirection does.
        let is_dash_before_document = gap == " - " && node.kind().starts_with("<<");
        if !(is_blank(gap) || is_dash_before_document) || !is_sound_token(*node, line) {
            return false;
        }
        covered_to = node.end_byte();
    }
    is_blank(&line[covered_to..])
}

/// The grammar also skips an escaped space, a carriage return, and a line continuation inside a word.
fn is_blank(gap: &str) -> bool {
    gap.replace(" \\\n", " ").replace("\\\n ", " ").chars().all(|c| " \t\n".contains(c))
}

/// A command's words stand apart and on one line, and a word's parts stand together.
fn has_sound_spacing(node: Node, line: &str) -> bool {
    let children: Vec<Node> = node.children(&mut node.walk()).collect();
    let is_sound = |pair: &[Node]| {
        let gap = line[pair[0].end_byte()..pair[1].start_byte()].replace("\\\n", "");
        let is_operator_next = line[pair[1].start_byte()..].starts_with(['<', '>', '&']);
        match node.kind() {
            "command" | "declaration_command" | "unset_command" | "redirected_statement" => {
                !gap.contains('\n') && (!gap.is_empty() || is_operator_next)
            }
            "file_redirect" | "herestring_redirect" | "test_command" => !gap.contains('\n'),
            "string" => true,
            kind => gap.is_empty() || !SINGLE_WORDS.contains(&kind),
        }
    };
    children.windows(2).all(is_sound)
}

fn is_sound_token(node: Node, line: &str) -> bool {
    let text = &line[node.byte_range()];
    let starts_word = line[..node.start_byte()].chars().next_back().is_none_or(|c| " \t\n;&|(".contains(c));
    match node.kind() {
        "comment" => starts_word,
        "heredoc_body" => is_sound_document(node, line),
        "heredoc_start" => text.chars().all(|c| c.is_ascii_alphanumeric() || "_-'\"".contains(c)),
        "heredoc_end" => line[node.end_byte()..].chars().next().is_none_or(|c| c == '\n'),
        // Inside backquotes, bash takes off backslashes and ignores quotes before it looks for the end.
        "`" => node.parent().is_some_and(|whole| {
            !line[whole.byte_range()].contains(['\\', '#', '\n']) && line[whole.byte_range()].matches('`').count() == 2
        }),
        "``" => false,
        // With anything else after it, it is the start of a program's name.
        "{" if node.parent().is_some_and(|group| group.kind() == "compound_statement") => {
            line[node.end_byte()..].starts_with([' ', '\t', '\n', '('])
        }
        kind if LITERAL.contains(&kind) => !is_in_expansion(node) || !has_substitution(text),
        "word" if !is_in_expansion(node) => {
            !has_substitution(text) && is_one_word(text) && !(starts_word && text.starts_with('#'))
        }
        _ if !node.is_named() => !text.contains([' ', '\t', '\n', '\r']) || text.trim().is_empty(),
        _ => !has_substitution(text),
    }
}

fn is_in_expansion(node: Node) -> bool {
    let parent =
        node.parent().and_then(|parent| if parent.kind() == "concatenation" { parent.parent() } else { Some(parent) });
    parent.is_some_and(|parent| parent.kind() == "expansion")
}

fn without_escapes(text: &str) -> String {
    let mut rest = String::new();
    let mut characters = text.chars();
    while let Some(c) = characters.next() {
        if c == '\\' {
            characters.next();
        } else {
            rest.push(c);
        }
    }
    rest
}

fn has_substitution(text: &str) -> bool {
    let text = without_escapes(text);
    text.contains('`') || text.contains("$(")
}

fn is_one_word(text: &str) -> bool {
    !without_escapes(text).contains(|c: char| " \t\n'\"".contains(c) || OPERATOR_CHARACTERS.contains(c))
}

/// The grammar misses some substitutions in a here-document, and can take the wrong line for its end.
fn is_sound_document(body: Node, line: &str) -> bool {
    let Some(redirect) = body.parent() else { return false };
    let parts: Vec<Node> = redirect.children(&mut redirect.walk()).collect();
    let part = |kind: &str| parts.iter().find(|part| part.kind() == kind);
    let Some(start) = part("heredoc_start") else { return false };
    let Some(end) = part("heredoc_end") else { return false };
    let opening = &line[start.byte_range()];
    let delimiter = opening.replace(['\'', '"'], "");
    let Some((_, text)) = line[start.end_byte()..end.end_byte()].split_once('\n') else { return false };
    let is_end = |text: &str| (if part("<<-").is_some() { text.trim_start_matches('\t') } else { text }) == delimiter;
    let ends_at_first_chance = text.split('\n').position(is_end) == Some(text.matches('\n').count());
    let is_expanded = opening == delimiter;
    ends_at_first_chance && !(is_expanded && (has_substitution(text) || text.contains("\\\n")))
}
