//! Where a setting stands in the file.

use toml::de::{DeTable, DeValue};

use crate::os::files;

/// The line of the setting that `keys` lead to, or else of the nearest table around it. The last may be an item of a list.
pub fn line_of(text: &str, keys: &[&str]) -> Option<usize> {
    let mut value = &DeValue::Table(DeTable::parse(text).ok()?.into_inner());
    let mut offset = None;
    for key in keys {
        let found = match value {
            DeValue::Table(table) => table.get(*key),
            DeValue::Array(items) => items.iter().find(|item| item.get_ref().as_str() == Some(key)),
            _ => None,
        };
        let Some(found) = found else { break };
        offset = Some(found.span().start);
        value = found.get_ref();
    }
    Some(files::line_at(text, offset?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_found_however_its_table_is_written() {
        let text = "a = 1\nb.c = 2\n\n[d.e]\nf = [\n  'x',\n  'y',\n]\ng = { h = 3 }";
        let cases: [(&[&str], _); 6] = [
            (&["b", "c"], Some(2)),
            (&["d", "e"], Some(4)),
            (&["d", "e", "f", "y"], Some(7)),
            (&["d", "e", "g", "h"], Some(9)),
            (&["d", "e", "missing"], Some(4)),
            (&["missing"], None),
        ];
        for (keys, expected) in cases {
            assert_eq!(line_of(text, keys), expected, "{keys:?}");
        }
    }
}
