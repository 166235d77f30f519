//! Cuts a table's lines into cells, without losing a `|` that is part of one.

use super::literal::{Literals, is_formula};

#[derive(Clone, Copy)]
pub enum Alignment {
    Left,
    Centre,
    Right,
}

pub struct Table {
    /// One for each column. No row has more cells.
    pub alignments: Vec<Alignment>,
    /// The heading comes first.
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// `lines` are the heading, the rule and the rows.
    pub fn read(lines: &[String]) -> Self {
        let mut alignments: Vec<_> = rule_cells(&lines[1]).map(alignment).collect();
        let heading = TableLine::new(&lines[0]);
        let columns = alignments.len().max(heading.borders(alignments.len()).len() + 1);
        alignments.resize(columns, Alignment::Left);
        let mut rows = vec![heading.cells(columns)];
        rows.extend(lines[2..].iter().map(|line| TableLine::new(line).cells(columns)));
        Self { alignments, rows }
    }
}

/// Whether `line` is the row of dashes under a table's heading.
pub fn is_rule(line: &str) -> bool {
    line.contains('|') && rule_cells(line).all(|cell| cell.contains('-') && cell.trim_matches(['-', ':']).is_empty())
}

fn alignment(dashes: &str) -> Alignment {
    if !dashes.ends_with(':') {
        Alignment::Left
    } else if dashes.starts_with(':') {
        Alignment::Centre
    } else {
        Alignment::Right
    }
}

fn rule_cells(line: &str) -> impl Iterator<Item = &str> {
    without_outer_borders(line).split('|').map(str::trim)
}

fn without_outer_borders(line: &str) -> &str {
    let line = line.trim();
    let line = line.strip_prefix('|').unwrap_or(line);
    line.strip_suffix('|').filter(|rest| !rest.ends_with('\\')).unwrap_or(line)
}

struct TableLine<'a> {
    text: &'a str,
    literals: Literals<'a>,
}

impl<'a> TableLine<'a> {
    fn new(line: &'a str) -> Self {
        let text = without_outer_borders(line);
        Self { text, literals: Literals::find(text) }
    }

    /// Where the cells part. The number of columns tells whether a doubtful `|` is a border.
    fn borders(&self, columns: usize) -> Vec<usize> {
        let text = self.text;
        let is_padded = |at: usize| text[..at].ends_with(' ') && text[at + 1..].starts_with(' ');
        let pipes = text.match_indices('|').map(|(at, _)| at);
        let unescaped: Vec<_> = pipes.filter(|&at| !text[..at].ends_with('\\')).collect();
        let outside_literals: Vec<_> = unescaped.iter().copied().filter(|&at| self.literals.at(at).is_none()).collect();
        if outside_literals.len() + 1 == columns {
            return outside_literals;
        }
        let padded: Vec<_> = unescaped.iter().copied().filter(|&at| is_padded(at)).collect();
        [padded, unescaped].into_iter().find(|borders| borders.len() + 1 == columns).unwrap_or(outside_literals)
    }

    /// What is beyond the last column stays in it, as it was written.
    fn cells(&self, columns: usize) -> Vec<String> {
        let mut cells = Vec::new();
        let mut start = 0;
        for end in self.borders(columns).into_iter().take(columns - 1).chain([self.text.len()]) {
            cells.push(unescape_pipes(self.text[start..end].trim()));
            start = end + 1;
        }
        cells
    }
}

/// In a formula, `\|` is a symbol of its own.
fn unescape_pipes(cell: &str) -> String {
    if !cell.contains("\\|") {
        return cell.into();
    }
    let literals = Literals::find(cell);
    let is_escape = |at: usize| cell[at..].starts_with("\\|") && !literals.at(at).is_some_and(is_formula);
    cell.char_indices().filter(|(at, _)| !is_escape(*at)).map(|(_, c)| c).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_keeps_its_pipes() {
        let cases: [(&str, &[&str]); 9] = [
            ("a | b", &["a", "b"]),
            ("| a |", &["a"]),
            ("| `a|b` | c |", &["`a|b`", "c"]),
            (r"| `a\|b` | c \| d |", &["`a|b`", "c | d"]),
            (r"| a | b \|", &["a", "b |"]),
            (r"| $|x|$ | $\|y\|$ |", &["$|x|$", r"$\|y\|$"]),
            ("| P(A|B) | c |", &["P(A|B)", "c"]),
            ("| $$ | $$ |", &["$$", "$$"]),
            ("| a | b | c |", &["a", "b | c"]),
        ];
        for (line, cells) in cases {
            assert_eq!(Table::read(&["|h|i|", "|-|-|", line].map(String::from)).rows[1], cells);
        }
    }

    #[test]
    fn a_heading_may_have_more_cells_than_the_rule() {
        assert_eq!(Table::read(&["|a|b|c|", "|-|-|"].map(String::from)).rows, [["a", "b", "c"]]);
    }

    #[test]
    fn a_rule_has_dashes_in_every_cell() {
        for (line, expected) in [("|-|", true), (":-- | --:", true), ("---", false), ("|-|:|", false), ("-|a", false)] {
            assert_eq!(is_rule(line), expected, "{line}");
        }
    }
}
