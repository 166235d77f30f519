//! The credentials that the environment and secret files hold.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::formats;
use crate::os::environment::Environment;
use crate::provider::is_no_placeholder;
use crate::tool::secrets::is_credential_name;

/// For a line that has no name to say what it is, as in a key file.
const SHORTEST_UNNAMED: usize = 20;

/// As dotenv files, YAML, JSON, TOML, Terraform and netrc write them. A bare value ends before a comment.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let name = r#"(?:([\w.-]+)["']?[ \t]*[:=]|\b(password)[ \t])[ \t]*"#;
    Regex::new(&format!(r#"{name}(?:"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'|([^\s{{\[]\S*))"#)).expect("a valid pattern")
});

fn is_credential(value: &str) -> bool {
    let is_reference = value.starts_with("${") || value.starts_with("$(") || value.starts_with("{{");
    // As in `SSH_KEY=~/.ssh/id_rsa`.
    let is_path =
        value.starts_with("~/") || value.starts_with("./") || value.starts_with('/') && Path::new(value).exists();
    let is_word = value.chars().all(char::is_alphabetic);
    is_no_placeholder(value) && !is_word && !is_reference && !is_path
}

fn passwords_in_addresses(text: &str) -> impl Iterator<Item = &str> {
    formats::logins(text).map(|password| &text[password])
}

pub fn in_environment(environment: &Environment) -> Vec<String> {
    let named = environment.texts().filter(|(name, _)| is_credential_name(name)).flat_map(|(_, value)| value.lines());
    let of_addresses = environment.texts().flat_map(|(_, value)| passwords_in_addresses(value));
    named
        .chain(of_addresses)
        .map(str::trim)
        .filter(|value| is_credential(value) && !is_armour(value))
        .map(Into::into)
        .collect()
}

/// The lines around a key, which say what it is.
fn is_armour(line: &str) -> bool {
    line.starts_with("-----")
}

pub fn in_secret_file(text: &str) -> Vec<String> {
    let mut values: Vec<&str> = passwords_in_addresses(text).collect();
    for line in text.trim_start_matches(crate::os::files::BYTE_ORDER_MARK).lines().map(str::trim) {
        let is_encoded = |c: char| c.is_ascii_alphanumeric() || "+/_-".contains(c);
        if line.len() >= SHORTEST_UNNAMED && line.trim_end_matches('=').chars().all(is_encoded) {
            values.push(line);
        }
        let mut rest = line;
        while let Some(assignment) = ASSIGNMENT.captures(rest) {
            let mut parts = assignment.iter().skip(1).flatten();
            let (Some(name), Some(value)) = (parts.next(), parts.next()) else { break };
            if is_credential_name(name.as_str()) {
                values.push(value.as_str().trim_end_matches([',', ';']));
            }
            // The value may be another assignment, as in `//registry/:_authToken=…`.
            rest = &rest[value.start()..];
        }
    }
    values.into_iter().filter(|value| is_credential(value) && !is_armour(value)).map(Into::into).collect()
}
