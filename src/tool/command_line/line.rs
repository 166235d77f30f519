//! Finds the commands in a shell line, for the rules to judge one by one.

use tree_sitter::{Node, Parser};

use super::syntax_check::agrees_with_bash;
use super::word::{Word, is_quoted_document};
use crate::tool::permission::CommandSubject;

/// A command's text holds all that is nested in it, so the work grows with the depth.
const DEEPEST_NESTING: usize = 300;

/// They only join or group other commands.
const GROUPS: [&str; 12] = [
    "program",
    "list",
    "pipeline",
    "subshell",
    "compound_statement",
    "negated_command",
    "redirected_statement",
    "if_statement",
    "elif_clause",
    "else_clause",
    "while_statement",
    "do_group",
];
/// They have a syntax of their own, and are plain while they hold only plain words.
const BUILT_INS: [&str; 4] = ["declaration_command", "unset_command", "test_command", "variable_assignment"];

/// A line that cannot be parsed counts as one command that could be anything.
pub fn commands(line: &str) -> Vec<CommandSubject> {
    let found = read(line);
    if found.is_empty() { vec![opaque(line)] } else { found }
}

/// No pattern can allow it.
fn opaque(text: &str) -> CommandSubject {
    CommandSubject { text: text.trim().into(), ..CommandSubject::default() }
}

fn unknown(text: &str) -> CommandSubject {
    CommandSubject { computed_after: Some(String::new()), ..opaque(text) }
}

/// In the order of the text, or `None` if they nest too deeply.
fn all_nodes(root: Node) -> Option<Vec<Node>> {
    let mut nodes = Vec::new();
    let mut waiting = vec![(root, 0)];
    while let Some((node, depth)) = waiting.pop() {
        if depth > DEEPEST_NESTING {
            return None;
        }
        let children: Vec<Node> = node.children(&mut node.walk()).collect();
        waiting.extend(children.into_iter().rev().map(|child| (child, depth + 1)));
        nodes.push(node);
    }
    Some(nodes)
}

fn read(line: &str) -> Vec<CommandSubject> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).expect("the grammar suits the parser");
    let Some(tree) = parser.parse(line, None) else { return vec![unknown(line)] };
    let Some(nodes) = all_nodes(tree.root_node()) else { return vec![unknown(line)] };
    let mut found = Vec::new();
    if tree.root_node().has_error() || !agrees_with_bash(&nodes, line) {
        found.push(unknown(line));
    }
    let mut plain_text_until = 0;
    for node in nodes {
        if node.kind() == "string" && is_quoted_document(&line[node.byte_range()]) {
            plain_text_until = plain_text_until.max(node.end_byte());
        }
        if node.start_byte() >= plain_text_until {
            visit(node, line, &mut found);
        }
    }
    found
}

/// A node's children get visits of their own.
fn visit(node: Node, line: &str, found: &mut Vec<CommandSubject>) {
    let text = &line[node.byte_range()];
    match node.kind() {
        "command" => found.push(command(node, line)),
        "file_redirect" | "heredoc_redirect" | "herestring_redirect" => found.extend(redirect(node, line)),
        // A sum can set a variable, which could be PATH.
        "compound_statement" if text.starts_with("((") => found.push(opaque(text)),
        kind if GROUPS.contains(&kind) => {
            let statements: Vec<Node> = node.named_children(&mut node.walk()).collect();
            found.extend(statements.into_iter().filter_map(|child| other_statement(child, line)));
        }
        _ => {}
    }
}

fn command(node: Node, line: &str) -> CommandSubject {
    let children: Vec<Node> =
        node.children(&mut node.walk()).filter(|child| !child.kind().ends_with("_redirect")).collect();
    let assignments = children.iter().take_while(|child| child.kind() == "variable_assignment").count();
    let words: Vec<Word> = children.iter().map(|child| Word::read(*child, line)).collect();
    let texts: Vec<String> = words.iter().map(|word| word.text.clone()).collect();
    let Some((program, arguments)) = words[assignments..].split_first() else { return opaque(&texts.join(" ")) };

    // As a rule would spell it: without variables before it, and without its program's folder.
    let mut bare = program.text.rsplit('/').next().unwrap_or_default().to_owned();
    let mut computed_after = program.unknown_from.map(|_| String::new());
    for argument in arguments {
        bare.push(' ');
        computed_after = computed_after.or_else(|| Some(bare.clone() + &argument.text[..argument.unknown_from?]));
        bare += &argument.text;
    }
    let is_program_plain = program.unknown_from.is_none() && !program.text.contains(char::is_whitespace);
    CommandSubject {
        text: texts.join(" "),
        is_plain: is_program_plain && words.iter().all(|word| !word.has_expansion),
        aliases: vec![bare, texts[assignments..].join(" ")],
        words: texts,
        computed_after,
    }
}

fn other_statement(node: Node, line: &str) -> Option<CommandSubject> {
    let kind = node.kind();
    if GROUPS.contains(&kind) || ["command", "comment"].contains(&kind) || kind.ends_with("_redirect") {
        return None;
    }
    let text = &line[node.byte_range()];
    let is_plain = BUILT_INS.contains(&kind) && !text.contains(['$', '`', '<', '>', '(', '\n']);
    Some(CommandSubject { is_plain, ..opaque(text) })
}

/// `None` for one that only joins two streams or throws one away.
fn redirect(node: Node, line: &str) -> Option<CommandSubject> {
    let text = &line[node.byte_range()];
    let targets: Vec<Node> = node.children_by_field_name("destination", &mut node.walk()).collect();
    // The grammar counts the command's later arguments among these, as in `git 2>/dev/null push`.
    if targets.len() > 1 || node.child_by_field_name("argument").is_some() {
        return Some(unknown(text));
    }
    let operation = text.trim_start_matches(|c: char| c.is_ascii_digit()).replace([' ', '\t'], "");
    let joined_to = operation.strip_prefix(">&").or(operation.strip_prefix("<&"));
    let joins_streams =
        joined_to.is_some_and(|stream| stream == "-" || stream.parse::<u8>().is_ok() && !stream.starts_with('+'));
    let discards = [">/dev/null", ">>/dev/null", "&>/dev/null", "</dev/null"].contains(&operation.as_str());
    let statement = node.parent().map(|statement| line[statement.byte_range()].into());
    (!joins_streams && !discards).then(|| CommandSubject { aliases: Vec::from_iter(statement), ..opaque(text) })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A command that no pattern can allow is marked with `?`.
    #[track_caller]
    fn check(line: &str, expected: &[&str]) {
        let describe =
            |command: &CommandSubject| format!("{}{}", if command.is_plain { "" } else { "?" }, command.text);
        assert_eq!(commands(line).iter().map(describe).collect::<Vec<_>>(), expected, "{line}");
    }

    #[test]
    fn a_line_is_split_into_its_commands() {
        let cases: &[(&str, &[&str])] = &[
            ("a; b && c | d", &["a", "b", "c", "d"]),
            ("if a; then (b); fi", &["a", "b"]),
            (r#"a 'b;c'  "d"e\ f"#, &["a b;c de f"]),
            ("a # b; c", &["a"]),
            ("a 2>&1 >/dev/null", &["a"]),
            ("a >b", &["a", "?>b"]),
            ("a $(b c)", &["?a $(b c)", "b c"]),
            ("a *.rs", &["a *.rs"]),
            ("a* b", &["?a* b"]),
            ("# only a comment", &["?# only a comment"]),
        ];
        for (line, expected) in cases {
            check(line, expected);
        }
    }
}
