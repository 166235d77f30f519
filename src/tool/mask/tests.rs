use super::*;
use crate::os::paths::Paths;

fn mask_with(files: &[(&str, &str)], variables: &[(&str, &str)], permissions: &str) -> Mask {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("project");
    std::fs::create_dir_all(root.join(".git")).unwrap();
    for (name, text) in files {
        std::fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        std::fs::write(root.join(name), text).unwrap();
    }
    let paths = Paths::under(&folder.path().join("home"), root);
    let workspace = Workspace::new(&paths, &variables.iter().copied().collect(), None);
    Mask::new(Redactor::default(), &workspace, &Rules::for_test(permissions).unwrap(), ScanDepth::Quick).unwrap()
}

fn starred(mask: &Mask, text: &str) -> String {
    mask.apply(text.into()).replace(KEY_REMOVED, "*")
}

#[test]
fn values_come_from_names_that_say_so_in_secret_files_and_the_environment() {
    let files = [
        (
            ".env",
            "export API_KEY=masked-01 # note\r\nDB_PASSWORD='masked 02'\nPORT=shown-001\nSECRET=onlyletters\nTOKEN=sh0rt",
        ),
        ("deep/prod.tfvars.json", r#"{"region":"shown-002","db":{"clientSecret":"masked-03","password":"masked-04"}}"#),
        ("secrets.yaml", "keyboard: shown-003\ndb:\n  url: postgres://app:masked-05@db/app"),
        (".npmrc", "//registry.example/:_authToken=masked-06"),
        (".netrc", "machine example login me password masked-07"),
        ("config/master.key", "masked0123456789abcdef08\n"),
        (".env.example", "API_KEY=shown-004"),
        ("node_modules/x/.env", "API_KEY=shown-005"),
    ];
    let mask =
        mask_with(&files, &[("GITHUB_TOKEN", "masked-09"), ("TOKENIZERS", "shown-006"), ("KEY_FILE", "/dev/null")], "");
    let masked =
        "masked-01|masked 02|masked-03|masked-04|masked-05|masked-06|masked-07|masked0123456789abcdef08|masked-09";
    assert_eq!(starred(&mask, masked), "*|*|*|*|*|*|*|*|*");
    let shown = "shown-001 shown-002 shown-003 shown-004 shown-005 shown-006 onlyletters sh0rt /dev/null";
    assert_eq!(starred(&mask, shown), shown);
}

#[test]
fn tokens_logins_and_private_keys_are_known_by_their_form() {
    let mask = mask_with(&[], &[], "");
    let (token, line) = (format!("ghp_{}", "a1".repeat(18)), "MIIE".repeat(16));
    let (begin, end) = ("-----BEGIN RSA PRIVATE KEY-----", "-----END RSA PRIVATE KEY-----");
    let cases = [
        (format!("t = '{token}';"), "t = '*';".into()),
        ("url = https://me:hunter2@host/x, redis://:p@ss@db".into(), "url = https://me:*@host/x, redis://:*@db".into()),
        (format!("https://{}@host", "a1".repeat(20)), "https://*@host".into()),
        ("extraheader = AUTHORIZATION: basic eC1hY2Nlc3M=".into(), "extraheader = AUTHORIZATION: basic *".into()),
        (format!("+{begin}\n {line}\n {line}\n Ag==\n {end}\n{line}"), format!("+{begin}\n *\n *\n *\n {end}\n{line}")),
        (format!("a:1:{begin}\na:2:{line}"), format!("a:1:{begin}\na:2:*")),
        (format!(r#""{begin}\n{line}\nAg==\n{end}""#), format!(r#""{begin}\*\*\n{end}""#)),
    ];
    for (text, expected) in cases {
        assert_eq!(starred(&mask, &text), expected);
    }
    let ordinary = [
        format!("if line == \"{begin}\" {{ read_until(\"{end}\") }}"),
        format!("task-{}", "a1".repeat(20)),
        "ssh://git@github.com/a https://user:password@host postgres://app:${PASS}@db postgres://pg:pg@db".into(),
        "http://localhost:8080/@scope http://host:80?to=a@b.c".into(),
    ];
    for text in ordinary {
        assert_eq!(starred(&mask, &text), text);
    }
}

#[test]
fn a_secret_that_a_cut_splits_is_masked_on_both_sides() {
    let mask = mask_with(&[], &[("TOKEN", "12345678")], "");
    let halves = [0..6, 6..12].map(|half| mask.apply_within("a 12345678 b", half).replace(KEY_REMOVED, "*"));
    assert_eq!(halves, ["a *", "* b"]);
}

#[test]
fn nothing_of_an_allowed_secret_file_is_masked() {
    let files = [(".env", "KEY=allowed-01\nURL=https://me:allowed2@host"), (".env.prod", "KEY=masked-01")];
    let mask = mask_with(&files, &[], "allow = ['read(.env)']");
    assert_eq!(starred(&mask, &format!("{} masked-01", files[0].1)), format!("{} *", files[0].1));
}
