//! Which module may import which.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::support::*;

type Graph = BTreeMap<String, BTreeSet<String>>;

/// What runs sessions. A view knows it only by the protocol.
const ENGINES_INSIDES: [&str; 7] = ["engine", "attach", "store", "provider", "tool", "project", "config"];

/// The first names in the paths that follow `start`, as `a` and `b` in `crate::{a::X, b}`.
fn names_after(start: &str, code: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for found in Regex::new(&format!(r"(?:^|[^:\w]){start}::")).unwrap().find_iter(code) {
        let rest = &code[found.end()..];
        let first_word =
            |text: &str| text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap().to_owned();
        names.insert(first_word(rest));
        let mut depth = 0;
        for (index, c) in rest.char_indices().take_while(|_| rest.starts_with('{')) {
            depth += i32::from(c == '{') - i32::from(c == '}');
            if depth == 0 {
                break;
            }
            if depth == 1 && "{,".contains(c) {
                names.insert(first_word(&rest[index + 1..]));
            }
        }
    }
    names
}

/// Each source file's module path, and its code without comments and tests.
fn modules() -> Vec<(Vec<String>, String)> {
    let files = ignore::Walk::new(source("src")).map(|file| file.unwrap().into_path());
    let module = |file: &Path| {
        let inside = file.strip_prefix(source("src")).unwrap().with_extension("");
        let path: Vec<String> =
            inside.iter().map(|part| part.to_str().unwrap().into()).filter(|part| part != "mod").collect();
        let whole = std::fs::read_to_string(file).unwrap();
        let code = whole.split("#[cfg(test)]\nmod tests").next().unwrap().lines();
        (path, code.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n"))
    };
    files.filter(|file| file.extension().is_some_and(|ending| ending == "rs")).map(|file| module(&file)).collect()
}

/// By each name that `parent` re-exports, the module directly in it that the name comes from.
fn re_exports(parent: &[String], modules: &[(Vec<String>, String)]) -> BTreeMap<String, String> {
    static USE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\buse (?:self::)?(\w+)::([^;]+);").unwrap());
    static LAST_NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(\w+)\s*(?:[,}]|$)").unwrap());
    static PUBLIC_ITEM: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^pub\S* (?:(?:async|const) fn|fn|struct|enum|trait|type|const|static) (\w+)").unwrap()
    });
    let code_of = |wanted: &[String]| modules.iter().find(|(path, _)| path == wanted).map(|(_, code)| code.as_str());
    let root = ["lib".to_owned()];
    let mut origins = BTreeMap::new();
    for found in USE.captures_iter(code_of(if parent.is_empty() { &root } else { parent }).unwrap_or_default()) {
        let (_, [child, names]) = found.extract();
        let Some(code) = code_of(&[parent, &[child.into()]].concat()) else { continue };
        let names = if names == "*" { PUBLIC_ITEM.captures_iter(code) } else { LAST_NAME.captures_iter(names) };
        origins.extend(names.map(|name| (name[1].to_owned(), child.to_owned())));
    }
    // A function may share its name with a module.
    origins.retain(|name, _| code_of(&[parent, std::slice::from_ref(name)].concat()).is_none());
    origins
}

/// Which of the modules directly in `parent` name which others, by their own names or by what they export.
fn graph_in(parent: &[String], modules: &[(Vec<String>, String)]) -> Graph {
    let origins = re_exports(parent, modules);
    let mut graph = Graph::new();
    for (path, code) in modules.iter().filter(|(path, _)| path.len() > parent.len() && path.starts_with(parent)) {
        let from_root = ["crate"].into_iter().chain(parent.iter().map(String::as_str)).collect::<Vec<_>>().join("::");
        let upwards = vec!["super"; path.len() - parent.len()].join("::");
        let own = &path[parent.len()];
        let named = names_after(&from_root, code).into_iter().chain(names_after(&upwards, code));
        let named = named.map(|name| origins.get(&name).cloned().unwrap_or(name));
        graph.entry(own.clone()).or_default().extend(named.filter(|name| name != own));
    }
    graph
}

/// The modules that are in a circle or lead into one.
fn circles(mut graph: Graph) -> Vec<String> {
    loop {
        let known: BTreeSet<String> = graph.keys().cloned().collect();
        graph.retain(|_, imports| !imports.is_disjoint(&known));
        if graph.len() == known.len() {
            return graph.into_keys().collect();
        }
    }
}

#[test]
fn no_modules_import_each_other() {
    let modules = modules();
    let parents: BTreeSet<&[String]> = modules.iter().map(|(path, _)| &path[..path.len() - 1]).collect();
    for parent in parents {
        assert_eq!(circles(graph_in(parent, &modules)), [""; 0], "in {parent:?}");
    }
}

#[test]
fn each_layer_keeps_to_its_own() {
    let graph = graph_in(&[], &modules());
    assert!(graph["view"].contains("protocol") && graph["engine"].contains("store"));
    for layer in ["view", "render", "protocol", "session", "command", "config"] {
        let forbidden: Vec<_> = ENGINES_INSIDES.iter().filter(|name| graph[layer].contains(**name)).collect();
        assert!(forbidden.is_empty(), "{layer} imports {forbidden:?}");
    }
}

#[test]
fn imports_and_circles_are_found_however_they_are_written() {
    let code = "use crate::{a::{X, Y},\n b};\nfn f() { crate::c::g(super::super::d) }";
    assert_eq!(Vec::from_iter(names_after("crate", code)), ["", "a", "b", "c"]);
    let graph =
        |pairs: &[(&str, &str)]| pairs.iter().map(|(from, to)| (from.to_string(), [to.to_string()].into())).collect();
    assert_eq!(circles(graph(&[("a", "b"), ("b", "c"), ("c", "a"), ("d", "e")])), ["a", "b", "c"]);
}

#[test]
fn a_circle_is_found_through_re_exports() {
    let files = [
        ("top", "pub use a::{A, Old as New};\npub use b::*;\npub(crate) use c::deep::C;"),
        ("top/a", "use super::{B, unknown};"),
        ("top/b", "use crate::top::C;\npub struct B;"),
        ("top/c", "fn f() { super::New::g() }"),
        ("top/d", "pub struct D;"),
    ];
    let modules = files.map(|(path, code)| (path.split('/').map(String::from).collect(), code.to_owned()));
    assert_eq!(circles(graph_in(&["top".into()], &modules)), ["a", "b", "c"]);
}
