//! Which files hold keys and passwords.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::os::files::{self, MIB};

const NAME_STARTS: [&str; 8] = [".env.", ".env-", ".env_", ".dev.vars", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
const NAME_ENDS: [&str; 30] = [
    ".env",
    ".envrc",
    ".pem",
    ".key",
    ".p8",
    ".p12",
    ".pfx",
    ".ppk",
    ".jks",
    ".netrc",
    "npmrc",
    ".pypirc",
    ".pgpass",
    ".htpasswd",
    ".bash_history",
    ".zsh_history",
    ".tfstate",
    ".tfvars",
    ".tfvars.json",
    "credentials",
    "credentials.json",
    "credentials.toml",
    "secrets.json",
    "secrets.toml",
    "secrets.yaml",
    "secrets.yml",
    "service-account.json",
    "service_account.json",
    "client_secret.json",
    "kubeconfig",
];
/// Other files are called so too, so these count only if they hold a private key.
const KEY_ENDS: [&str; 5] = ["_key", "-key", "_rsa", "_ecdsa", "_ed25519"];
const COPY_ENDS: [&str; 8] = ["~", ".swp", ".swo", ".bak", ".backup", ".old", ".orig", ".save"];
const SAMPLE_ENDS: [&str; 8] = ["example", "sample", "template", ".dist", ".tmpl", ".tpl", ".j2", ".pub"];
const FOLDERS: [&str; 5] = [".ssh", ".gnupg", ".aws", ".kube", ".password-store"];
/// Far more than a bundle of every public certificate authority.
const LARGEST_PUBLIC_FILE: u64 = 4 * MIB;

static SECRET_SETTING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)(_auth|token|password|secret|extraheader|(\b|_|api)key|\bpass)\w*\s*=").expect("a valid pattern")
});
static CREDENTIAL_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i:(key|token|secret|pass(word|wd|phrase)?|_pwd)s?)([^a-zA-Z]|[A-Z][a-z]|$)")
        .expect("a valid pattern")
});
/// As in `TOKEN_URL`, which says where a token is to be had.
static NAME_OF_SETTING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)[_.-](url|uri|endpoint|path|file|dir|prefix|name|header|ttl|expiry|ms|seconds)$")
        .expect("a valid pattern")
});
static LOGIN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)(https?://)[^/\s]+@|(://)[^/\s:]+:[^/\s]+@").expect("a valid pattern"));

/// In lower case, and as it was before an editor or a user made a copy.
fn original_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    COPY_ENDS.iter().find_map(|end| name.strip_suffix(end)).map(Into::into).unwrap_or(name)
}

fn ends_with_any(name: &str, ends: &[&str]) -> bool {
    ends.iter().any(|end| name.ends_with(end))
}

fn is_of_secret_kind(name: &str) -> bool {
    NAME_STARTS.iter().any(|start| name.starts_with(start)) || ends_with_any(name, &NAME_ENDS)
}

pub fn has_secret_name(path: &Path) -> bool {
    let name = original_name(path);
    (is_of_secret_kind(&name) || ends_with_any(&name, &KEY_ENDS)) && !ends_with_any(&name, &SAMPLE_ENDS)
}

pub fn is_in_secret_folder(path: &Path) -> bool {
    path.iter().any(|part| FOLDERS.iter().any(|folder| part == *folder))
}

/// The same names as git's patterns: those of secrets, and those of the samples among them.
pub fn git_patterns() -> (Vec<String>, Vec<String>) {
    let in_any_case = |text: &str| -> String {
        text.chars()
            .map(|c| if c.is_ascii_lowercase() { format!("[{c}{}]", c.to_ascii_uppercase()) } else { c.into() })
            .collect()
    };
    let mut secrets: Vec<String> = NAME_STARTS.map(|start| format!("{}*", in_any_case(start))).into();
    for end in NAME_ENDS.iter().chain(&KEY_ENDS) {
        secrets.extend([""].iter().chain(&COPY_ENDS).map(|copy| format!("*{}{copy}", in_any_case(end))));
    }
    secrets.extend(FOLDERS.map(|folder| format!("**/{folder}/**")));
    (secrets, SAMPLE_ENDS.map(|end| format!("*{end}")).into())
}

/// `named` is the path that leads to `file`, from the project's root if it is inside.
pub fn is_secret(named: &Path, file: &Path) -> bool {
    if is_in_secret_folder(named) {
        return true;
    }
    if named.ends_with(".git/config") {
        return file.is_file() && holds_credentials(file);
    }
    has_secret_name(named) && !file.is_dir() && !is_plainly_public(named, file)
}

/// Where the links in `folder` lead that have the name of a secret.
pub fn linked_from(folder: &Path) -> Vec<PathBuf> {
    let links = files::entries(folder).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let secret_links = links.filter(|link| is_secret(link.file_name().as_ref(), &link.path()));
    secret_links.filter_map(|link| link.path().canonicalize().ok()).collect()
}

pub fn read(file: &Path) -> Option<String> {
    files::read(file, LARGEST_PUBLIC_FILE).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// Certificates and npm's settings share their names with secrets, and ordinary commands need them.
fn is_plainly_public(named: &Path, file: &Path) -> bool {
    let name = original_name(named);
    if !is_of_secret_kind(&name) {
        return !read(file).is_some_and(|text| text.starts_with("-----BEGIN") && text.contains("PRIVATE KEY"));
    }
    // As in a Helm chart, where the values come from elsewhere.
    if named.iter().any(|part| part == "templates") {
        return read(file).is_some_and(|text| text.contains("{{"));
    }
    if name.ends_with(".pem") {
        let is_public = |text: String| {
            let has_public_part = text.contains("-----BEGIN CERTIFICATE") || text.contains("-----BEGIN PUBLIC KEY");
            (has_public_part || name == "cacert.pem") && !text.contains("PRIVATE KEY")
        };
        return read(file).is_some_and(is_public);
    }
    let is_setting = |line: &str| line.trim().is_empty() || line.starts_with(['#', ';']) || line.contains('=');
    name.ends_with("npmrc") && read(file).is_some_and(|text| text.lines().all(is_setting)) && !holds_credentials(file)
}

/// Whether a file of settings has a token, a password or an address with a login in it.
pub fn holds_credentials(file: &Path) -> bool {
    read(file).is_none_or(|text| has_credentials(&text))
}

pub fn has_credentials(settings: &str) -> bool {
    SECRET_SETTING.is_match(settings) || LOGIN.is_match(settings)
}

/// That of a variable or a field, in any style. `KEYBOARD` and `tokenizer` are none.
pub fn is_credential_name(name: &str) -> bool {
    CREDENTIAL_NAME.is_match(name) && !NAME_OF_SETTING.is_match(name)
}

/// The text of such a file, less those.
pub fn without_credentials(file: &Path) -> String {
    let text = read(file).unwrap_or_default();
    LOGIN.replace_all(&text, "$1$2").split_inclusive('\n').filter(|line| !SECRET_SETTING.is_match(line)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRIVATE_KEY: &str = "-----BEGIN PRIVATE KEY-----\n";
    const CERTIFICATE: &str = "-----BEGIN CERTIFICATE-----\n";

    #[test]
    fn a_secret_is_known_by_its_name_and_where_that_leaves_doubt_by_its_text() {
        let cases = [
            (".env", "", true),
            ("app/.ENV.production", "", true),
            (".env.bak", "", true),
            ("credentials.json~", "", true),
            (".env.example", "", false),
            ("environment.rs", "", false),
            ("id_ed25519", "", true),
            ("id_ed25519.pub", "", false),
            (".ssh/config", "", true),
            ("my.ssh/config", "", false),
            ("deploy_key", PRIVATE_KEY, true),
            ("primary_key", "id", false),
            ("site.pem", PRIVATE_KEY, true),
            ("site.pem", CERTIFICATE, false),
            ("site.pem", &format!("{CERTIFICATE}{PRIVATE_KEY}"), true),
            (".npmrc", "save-exact=true\n", false),
            (".npmrc", "_authToken=abc\n", true),
            (".git/config", "url = https://example.invalid/a\n", false),
            (".git/config", "url = https://me:abc@example.invalid/a\n", true),
        ];
        let file = tempfile::NamedTempFile::new().unwrap();
        for (name, text, expected) in cases {
            std::fs::write(&file, text).unwrap();
            assert_eq!(is_secret(Path::new(name), file.path()), expected, "{name} holding {text:?}");
        }
    }
}
