use tempfile::TempDir;

use super::*;
use crate::os::environment::Environment;
use crate::os::paths::Paths;

struct Project {
    folder: TempDir,
    workspace: Workspace,
}

impl Project {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("project");
        std::fs::create_dir_all(root.join(".git")).unwrap();
        let workspace = Workspace::new(&Paths::under(&folder.path().join("home"), root), &Environment::default(), None);
        let project = Self { folder, workspace };
        files.iter().for_each(|(name, text)| project.write(name, text));
        project
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.workspace.root.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    /// With whatever a transaction has left behind.
    fn files(&self) -> String {
        let root = open_folder(self.folder.path()).unwrap();
        let mut paths = [version::all_at(&root, "project".as_ref()), version::all_at(&root, "home".as_ref())].concat();
        paths.sort();
        let line = |path: &PathBuf| {
            let bytes = Version::read(&root, path).unwrap().unwrap().bytes;
            format!("{}={}", path.strip_prefix("project").unwrap_or(path).display(), String::from_utf8_lossy(&bytes))
        };
        paths.iter().map(line).collect::<Vec<_>>().join(" ")
    }

    fn prepare(&self, changes: &[(&str, Option<&str>, Option<&str>)]) -> Result<Transaction> {
        let version = |text: &Option<&str>| text.map(|text| Version::of_file(text.into(), None));
        let changes = changes.iter().map(|(path, before, after)| FileChange {
            path: path.into(),
            before: version(before),
            after: version(after),
        });
        Transaction::prepare_in(&self.workspace.root, &self.workspace.redo_log, changes.collect())
    }
}

#[test]
fn an_unrelated_edit_is_merged_and_one_of_the_same_lines_is_a_conflict() {
    let change = [("a", Some("1\n2\n3\n"), Some("one\n2\n3\n")), ("new", None, Some("n"))];
    let project = Project::with(&[("a", "1\n2\nthree\n")]);
    project.prepare(&change).unwrap().replace_all_or_none().unwrap();
    assert_eq!(project.files(), "a=one\n2\nthree\n new=n");

    let project = Project::with(&[("a", "uno\n2\n3\n")]);
    let error = project.prepare(&change).err().unwrap();
    assert_eq!(error.downcast::<Conflicts>().unwrap().paths(), ["a"]);
    assert_eq!(project.files(), "a=uno\n2\n3\n");
}

#[test]
fn a_file_that_changes_at_the_last_moment_takes_the_others_back() {
    let project = Project::with(&[("a", "a"), ("gone", "g"), ("z", "z")]);
    let changes =
        [("a", Some("a"), Some("A")), ("gone", Some("g"), None), ("n", None, Some("n")), ("z", Some("z"), Some("Z"))];
    let mut transaction = project.prepare(&changes).unwrap();
    transaction.commit(None).unwrap();
    project.write("z", "mine");
    assert!(transaction.replace_all_or_none().is_err());
    drop(transaction);
    assert_eq!(project.files(), "a=a gone=g z=mine");
}

#[test]
fn a_file_and_a_folder_can_change_places_unless_the_folder_holds_more() {
    let changes =
        [("d", None, Some("file")), ("d/e/x", Some("x"), None), ("f", Some("f"), None), ("f/y", None, Some("y"))];
    let project = Project::with(&[("d/e/x", "x"), ("f", "f")]);
    project.prepare(&changes).unwrap().replace_all_or_none().unwrap();
    assert_eq!(project.files(), "d=file f/y=y");

    let project = Project::with(&[("d/e/x", "x"), ("d/mine", "m"), ("f", "f")]);
    assert!(project.prepare(&changes).is_err());
    assert_eq!(project.files(), "d/e/x=x d/mine=m f=f");
}

#[test]
fn nothing_is_written_through_a_link() {
    let project = Project::with(&[]);
    std::os::unix::fs::symlink(".git", project.workspace.root.join("docs")).unwrap();
    assert!(project.prepare(&[("docs/config", None, Some("x"))]).is_err());
    assert_eq!(project.files(), "docs=.git");
}

#[test]
fn recovery_finishes_what_was_committed_and_spares_later_edits() {
    let lines = "1\n2\n3\n";
    let changes = ["a", "b", "c"].map(|name| (name, Some(lines), Some("one\n2\n3\n")));
    for is_due in [true, false] {
        let project = Project::with(&[("a", lines), ("b", lines), ("c", lines)]);
        project.prepare(&changes).unwrap().commit(None).unwrap();
        project.write("b", "1\n2\nthree\n");
        project.write("c", "uno\n");
        let recovery = recover(&project.workspace, |_| is_due).unwrap();
        let first = if is_due { "one" } else { "1" };
        assert_eq!(project.files(), format!("a={first}\n2\n3\n b={first}\n2\nthree\n c=uno\n"));
        let report = recovery.map(|recovery| (recovery.changed, recovery.conflicts.paths()));
        assert_eq!(report, is_due.then(|| (2, vec!["c".into()])));
    }
}
