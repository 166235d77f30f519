//! The argument names and quoted values that models have learnt from other tools. Refusing one would cost a step.

use serde_json::Value;

use super::definition::Arguments;
use super::toolsets::definition;
use crate::session::Call;

/// Each of our names, with its other spellings.
const ALIASES: [(&str, &[&str]); 16] = [
    ("path", &["file_path", "filePath", "file", "filename", "directory", "dir_path"]),
    ("old", &["old_string", "old_str", "oldString", "oldText", "old_text"]),
    ("new", &["new_string", "new_str", "newString", "newText", "new_text"]),
    ("all", &["replace_all", "replaceAll"]),
    ("content", &["contents", "file_text", "text"]),
    ("patch", &["input", "diff"]),
    ("command", &["cmd"]),
    ("workdir", &["cwd", "working_directory"]),
    ("background", &["run_in_background", "is_background"]),
    ("pattern", &["regex", "query"]),
    ("glob", &["include", "pattern"]),
    ("offset", &["start_line"]),
    ("limit", &["head_limit", "max_results"]),
    ("context", &["context_lines", "-C", "-A", "-B"]),
    ("ignore_case", &["-i", "ignoreCase", "case_insensitive"]),
    ("id", &["job_id"]),
];
/// They ask for nothing, or for what is done anyway.
const IGNORED: [&str; 4] = ["description", "explanation", "justification", "-n"];

/// The call as its tool's schema would have it. Any other call stays as it is, and so does whatever is still wrong.
pub fn with_own_argument_names(call: &Call) -> Call {
    let (Some(tool), Ok(given)) = (definition(&call.name), serde_json::from_str::<Arguments>(&call.arguments)) else {
        return call.clone();
    };
    let schema = &(tool.spec)().parameters["properties"];
    let is_known = |name: &str| schema.get(name).is_some() || tool.other_arguments.contains(&name);
    let mut arguments = Arguments::new();
    for (name, value) in given.iter().filter(|(name, _)| is_known(name) || !IGNORED.contains(&name.as_str())) {
        let is_meant = |(own, others): &&(&str, &[&str])| {
            others.contains(&name.as_str()) && is_known(own) && !given.contains_key(*own)
        };
        let own = ALIASES.iter().find(is_meant).filter(|_| !is_known(name)).map_or(name.as_str(), |(own, _)| own);
        arguments.insert(own.into(), converted(own, value, &schema[own]).unwrap_or_else(|| value.clone()));
    }
    if arguments == given {
        call.clone()
    } else {
        Call { arguments: Value::Object(arguments).to_string(), ..call.clone() }
    }
}

fn converted(name: &str, value: &Value, schema: &Value) -> Option<Value> {
    match (schema["type"].as_str()?, value) {
        ("integer", Value::String(text)) => text.trim().parse::<i64>().ok().map(Into::into),
        ("boolean", Value::String(text)) => text.to_lowercase().parse::<bool>().ok().map(Into::into),
        ("string", Value::Array(words)) if name == "command" => {
            shlex::try_join(words.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?).ok().map(Into::into)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_spellings_become_ours_and_the_rest_stays() {
        let cases = [
            (
                "edit_file",
                r#"{"file_path":"a","old_string":"1","new_string":"2"}"#,
                r#"{"path":"a","old":"1","new":"2"}"#,
            ),
            ("read_file", r#"{"path":"a","offset":"2","numbers":"True"}"#, r#"{"path":"a","offset":2,"numbers":true}"#),
            ("shell", r#"{"cmd":["bash","-lc","a b"],"description":"x"}"#, r#"{"command":"bash -lc 'a b'"}"#),
            ("list_files", r#"{"pattern":"*.rs"}"#, r#"{"glob":"*.rs"}"#),
            ("grep", r#"{"pattern":"a","include":"*.rs","-C":"1"}"#, r#"{"pattern":"a","glob":"*.rs","context":1}"#),
            (
                "read_file",
                r#"{"path": "a", "file": "b", "offset": "x"}"#,
                r#"{"path": "a", "file": "b", "offset": "x"}"#,
            ),
            ("server__tool", r#"{"file_path": "a"}"#, r#"{"file_path": "a"}"#),
        ];
        for (name, given, expected) in cases {
            let call = Call { id: String::new(), name: name.into(), arguments: given.into() };
            assert_eq!(with_own_argument_names(&call).arguments, expected);
        }
    }
}
