//! One word of a shell command, and how much of it can be known before it runs.

use tree_sitter::Node;

/// A word without its quotes. An expansion stands in it as it was written.
#[derive(Clone, Debug, Default)]
pub struct Word {
    pub text: String,
    /// Where the part begins that only the running shell knows.
    pub unknown_from: Option<usize>,
    /// That part is more than a pattern for file names.
    pub has_expansion: bool,
}

/// The text of `"$(cat <<'END' … END)"`, which is how models write a message of several lines. Nothing in it is expanded.
fn quoted_document(source: &str) -> Option<&str> {
    let (delimiter, rest) = source.strip_prefix("\"$(cat <<'")?.split_once("'\n")?;
    let (text, after) = rest.split_once(&format!("\n{delimiter}"))?;
    let is_name = !delimiter.is_empty() && delimiter.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let is_closed = after.strip_prefix('\n').is_some_and(|end| end.trim_start_matches(' ') == ")\"");
    (is_name && is_closed && !text.starts_with(delimiter)).then_some(text)
}

pub fn is_quoted_document(source: &str) -> bool {
    quoted_document(source).is_some()
}

impl Word {
    pub fn read(node: Node, line: &str) -> Self {
        let mut word = Self::default();
        word.add(node, line, &line[node.byte_range()]);
        word
    }

    /// `whole` is the word that `node` is part of, as it was written.
    fn add(&mut self, node: Node, line: &str, whole: &str) {
        let source = &line[node.byte_range()];
        match node.kind() {
            "command_name" | "concatenation" | "variable_assignment" => {
                for part in node.children(&mut node.walk()) {
                    self.add(part, line, whole);
                }
            }
            "word" | "number" | "variable_name" | "=" | "==" if node.child_count() == 0 => {
                self.add_unquoted(source, whole)
            }
            "raw_string" => self.text.push_str(source.trim_matches('\'')),
            "string" if is_quoted_document(source) => self.text.push_str(quoted_document(source).unwrap_or_default()),
            "string" => self.add_double_quoted(source.get(1..source.len() - 1).unwrap_or_default()),
            _ => self.add_expansion(source),
        }
    }

    fn add_expansion(&mut self, source: &str) {
        self.unknown_from.get_or_insert(self.text.len());
        self.has_expansion = true;
        self.text.push_str(source);
    }

    fn add_unquoted(&mut self, source: &str, whole: &str) {
        let has_braces = whole.contains('}') && (whole.contains(',') || whole.contains(".."));
        let mut characters = source.chars();
        while let Some(c) = characters.next() {
            match c {
                '\\' => self.text.extend(characters.next().filter(|escaped| *escaped != '\n')),
                '$' | '`' => self.add_expansion(&c.to_string()),
                '{' if has_braces => self.add_expansion("{"),
                _ => {
                    if c == '*' || c == '?' || c == '[' && whole.contains(']') {
                        self.unknown_from.get_or_insert(self.text.len());
                    }
                    self.text.push(c);
                }
            }
        }
    }

    fn add_double_quoted(&mut self, content: &str) {
        let mut characters = content.chars().peekable();
        while let Some(c) = characters.next() {
            match c {
                '\\' => match characters.next_if(|next| "$`\"\\\n".contains(*next)) {
                    Some('\n') => {}
                    escaped => self.text.push(escaped.unwrap_or('\\')),
                },
                '$' | '`' => self.add_expansion(&c.to_string()),
                _ => self.text.push(c),
            }
        }
    }
}
