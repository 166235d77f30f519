//! Names of tools and calls that every API accepts.

pub const LONGEST_NAME: usize = 64;

pub fn tool_name(name: &str) -> String {
    let name: String = name.chars().map(|c| if is_name_character(c) { c } else { '_' }).take(LONGEST_NAME).collect();
    if name.is_empty() { "unnamed".into() } else { name }
}

pub fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}
