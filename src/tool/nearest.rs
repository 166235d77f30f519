//! The lines of a file that are most like those which a model thought it held.

use std::collections::HashMap;

use super::clip::start_of;
use crate::provider::KEY_REMOVED;

const MOST_SHOWN: usize = 30;
/// In bytes.
const LONGEST_LINE: usize = 200;
/// A line that occurs more often, such as a closing brace, says nothing about a place.
const MOST_OCCURRENCES: usize = 100;
/// From 0 to 1. A line that is less alike would mislead.
const LEAST_LIKENESS: f64 = 0.4;

/// A sentence or two for the model, with the lines numbered.
pub fn describe(lines: &[&str], wanted: &[&str]) -> String {
    if wanted.iter().any(|line| line.contains(KEY_REMOVED)) {
        return format!("`{KEY_REMOVED}` stands for a secret that you cannot see; match only the text beside it");
    }
    let Some(start) = by_shared_lines(lines, wanted).or_else(|| by_likeness(lines, wanted)) else {
        return "Nothing in the file is much like it; read the file again".into();
    };
    let mut text = String::from("The nearest lines in the file are:");
    let numbered = (1..).zip(lines).skip(start.saturating_sub(1));
    for (number, line) in numbered.take((wanted.len() + 2).min(MOST_SHOWN)) {
        text += &format!("\n{number}\t{}", start_of(line.trim_end_matches(['\r', '\n']), LONGEST_LINE));
    }
    text + "\n"
}

/// Where `wanted` would start if most of its text were in its place.
fn by_shared_lines(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let mut places = HashMap::<&str, Vec<usize>>::new();
    for (index, line) in lines.iter().enumerate() {
        places.entry(line.trim()).or_default().push(index);
    }
    let mut bytes_in_place = HashMap::<usize, usize>::new();
    for (offset, line) in wanted.iter().map(|line| line.trim()).enumerate() {
        let found = places.get(line).filter(|found| line.len() > 1 && found.len() <= MOST_OCCURRENCES);
        for index in found.into_iter().flatten() {
            *bytes_in_place.entry(index.saturating_sub(offset)).or_default() += line.len();
        }
    }
    let best = bytes_in_place.into_iter().max_by_key(|(start, bytes)| (*bytes, std::cmp::Reverse(*start)));
    best.map(|(start, _)| start)
}

/// Goes by the longest of the wanted lines.
fn by_likeness(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let (offset, longest) = wanted.iter().enumerate().max_by_key(|(_, line)| line.trim().len())?;
    let longest = start_of(longest.trim(), LONGEST_LINE);
    let likeness = |line: &str| strsim::sorensen_dice(start_of(line.trim(), LONGEST_LINE), longest);
    let scores = lines.iter().map(|line| likeness(line)).enumerate();
    let (index, best) = scores.rev().max_by(|one, other| one.1.total_cmp(&other.1))?;
    (best >= LEAST_LIKENESS).then(|| index.saturating_sub(offset))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_lines_are_found_by_a_shared_line_or_a_like_one() {
        let lines = ["fn one() {", "    first();", "}", "fn two() {", "    second(1);", "}", "// end"];
        let cases: [(&[&str], &str); 3] = [
            (&["fn two() {", "    other();"], "3\t}\n4\tfn two() {\n5\t    second(1);\n6\t}\n"),
            (&["second(2);"], "4\tfn two() {\n5\t    second(1);\n6\t}\n"),
            (&["zzzz"], "read the file again"),
        ];
        for (wanted, ending) in cases {
            let text = describe(&lines, wanted);
            assert!(text.ends_with(ending), "{text}");
        }
    }
}
