//! Adding rules to config.toml, and leaving the rest of it as its owner wrote it.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use toml_edit::{Array, DocumentMut, table, value};

use super::LARGEST_FILE;
use crate::os::files;

pub fn save_allowed(file: &Path, rules: &[String]) -> Result<()> {
    let text = if file.exists() { files::read_text(file, LARGEST_FILE)? } else { String::new() };
    let edited = with_allowed(&text, rules).with_context(|| file.display().to_string())?;
    files::private_folder(files::folder_of(file))?;
    files::write_atomically(file, |out| out.write_all(edited.as_bytes()))
}

fn with_allowed(text: &str, rules: &[String]) -> Result<String> {
    // The parser's own message quotes a line, which might hold a key.
    let mut document: DocumentMut =
        text.parse().map_err(|_| anyhow!("it has a mistake, which /config reload names"))?;
    let permissions = document.entry("permissions").or_insert(table());
    let permissions = permissions.as_table_like_mut().context("`permissions` is no table")?;
    let allowed = permissions.entry("allow").or_insert(value(Array::new()));
    let allowed = allowed.as_array_mut().context("`allow` is no list")?;
    for rule in rules {
        if allowed.iter().all(|known| known.as_str() != Some(rule)) {
            allowed.push(rule);
        }
    }
    let edited = files::with_line_feeds(document.to_string());
    Ok(if text.contains("\r\n") { edited.replace('\n', "\r\n") } else { edited })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_joins_the_list_however_that_is_written() {
        let cases = [
            ("", "[permissions]\nallow = [\"web\"]\n"),
            (
                "# mine\r\nmodel = 'a' # why\r\n",
                "# mine\r\nmodel = 'a' # why\r\n\r\n[permissions]\r\nallow = [\"web\"]\r\n",
            ),
            ("permissions.allow = ['edit']\n", "permissions.allow = ['edit', \"web\"]\n"),
            ("permissions = { allow = ['web'] }\n", "permissions = { allow = ['web'] }\n"),
        ];
        for (before, after) in cases {
            assert_eq!(with_allowed(before, &["web".into()]).unwrap(), after);
        }
    }
}
