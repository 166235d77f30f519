//! Which files hold keys and passwords.

use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::files::{self, MIB};

const NAME_STARTS: [&str; 5] = [".env.", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
const NAME_ENDS: [&str; 16] = [
    ".env",
    ".envrc",
    ".pem",
    ".key",
    ".p12",
    ".pfx",
    ".ppk",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".bash_history",
    ".zsh_history",
    "credentials",
    "credentials.json",
    "credentials.toml",
];
const SAMPLE_ENDS: [&str; 4] = [".example", ".sample", ".template", ".pub"];
const FOLDERS: [&str; 5] = [".ssh", ".gnupg", ".aws", ".kube", ".password-store"];
/// Far more than a bundle of every public certificate authority.
const LARGEST_PUBLIC_FILE: u64 = 4 * MIB;

fn lowercase_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub fn has_secret_name(path: &Path) -> bool {
    let name = lowercase_name(path);
    let is_named =
        NAME_STARTS.iter().any(|start| name.starts_with(start)) || NAME_ENDS.iter().any(|end| name.ends_with(end));
    is_named && !SAMPLE_ENDS.iter().any(|end| name.ends_with(end))
}

pub fn is_in_secret_folder(path: &Path) -> bool {
    path.iter().any(|part| FOLDERS.iter().any(|folder| part == *folder))
}

/// `named` is the path that leads to `file`, from the project's root if it is inside.
pub fn is_secret(named: &Path, file: &Path) -> bool {
    is_in_secret_folder(named) || has_secret_name(named) && !file.is_dir() && !is_plainly_public(named, file)
}

/// Certificates and npm's settings share their names with secrets, and ordinary commands need them.
fn is_plainly_public(named: &Path, file: &Path) -> bool {
    let name = lowercase_name(named);
    let read = || files::read(file, LARGEST_PUBLIC_FILE).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if name.ends_with(".pem") {
        let is_public = |text: String| {
            let has_public_part = text.contains("-----BEGIN CERTIFICATE") || text.contains("-----BEGIN PUBLIC KEY");
            (has_public_part || name == "cacert.pem") && !text.contains("PRIVATE KEY")
        };
        return read().is_ok_and(is_public);
    }
    let is_setting = |line: &str| line.trim().is_empty() || line.starts_with(['#', ';']) || line.contains('=');
    name == ".npmrc" && read().is_ok_and(|text| text.lines().all(is_setting)) && !holds_credentials(file)
}

/// Whether a file of settings has a token, a password or an address with a login in it.
pub fn holds_credentials(file: &Path) -> bool {
    static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
        let setting = r"(_auth|token|password|secret|extraheader|\bkey|\bpass)\w*\s*=";
        let login = r"https?://[^/\s]+@";
        Regex::new(&format!("(?i-u){setting}|{login}")).expect("a valid pattern")
    });
    files::read(file, LARGEST_PUBLIC_FILE).map_or(true, |bytes| CREDENTIAL.is_match(&bytes))
}
