//! One request of each shape, for scripts/check_requests.py to validate against the providers' SDKs.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::Value;

use super::Request;

fn add_paths(value: &Value, path: &str, paths: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| add_paths(item, path, paths)),
        Value::Object(fields) => {
            let kind = [&value["type"], &value["role"]].map(|tag| tag.as_str().unwrap_or_default()).concat();
            fields.iter().for_each(|(name, field)| add_paths(field, &format!("{path}/{kind}/{name}"), paths));
        }
        _ => drop(paths.insert(format!("{path} {}", value.is_null()))),
    }
}

/// Does nothing unless `DIGRESS_TEST_SAMPLES` names a folder.
pub fn keep(request: &Request) {
    let Some(folder) = std::env::var_os("DIGRESS_TEST_SAMPLES").map(PathBuf::from) else { return };
    let is_ollamas_own = request.path.contains("/api/");
    if request.body.is_empty() || is_ollamas_own {
        return;
    }
    let mut paths = BTreeSet::new();
    add_paths(request.json(), "", &mut paths);
    let file = folder.join(format!("{:?}-{}.json", request.api(), digress::internals::digest(paths)));
    if let Ok(mut file) = std::fs::File::create_new(file) {
        std::io::Write::write_all(&mut file, request.body.as_bytes()).unwrap();
    }
}
