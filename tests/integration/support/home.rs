//! A scratch home and project, and the real binary run in them with a cleared environment.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::TempDir;

use super::{Request, Response, Server, assert_has, parrot};

pub const BINARY: &str = env!("CARGO_BIN_EXE_digress");

/// The address of a server whose list of models is empty.
static NO_MODELS: LazyLock<String> = LazyLock::new(|| {
    let server = Box::leak(Box::new(Server::lenient(|_| Response::json(200, &serde_json::json!({"data": []})))));
    format!("{}/v1", server.url)
});

pub struct Home {
    root: Root,
    pub server: Server,
    pub variables: Vec<(&'static str, String)>,
}

struct Root(TempDir);

/// No desk outlives its test.
impl Drop for Root {
    fn drop(&mut self) {
        super::desk::sockets_in(&self.0.path().join("data")).iter().for_each(|socket| super::desk::stop(socket));
    }
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Ran {
    /// Standard output, of a run that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}\n{}", self.out, self.err);
        self.out
    }

    #[track_caller]
    pub fn fails(self, cause: &str) -> Self {
        assert_eq!(self.code, Some(1), "{}\n{}", self.out, self.err);
        assert_has(&self.err, cause);
        self
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }
}

pub fn finish(command: &mut Command, input: impl AsRef<[u8]>) -> Ran {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut pipe, input) = (child.stdin.take().unwrap(), input.as_ref().to_owned());
    std::thread::spawn(move || pipe.write_all(&input));
    let output = child.wait_with_output().unwrap();
    let ran = Ran {
        code: output.status.code(),
        out: String::from_utf8(output.stdout).unwrap(),
        err: String::from_utf8(output.stderr).unwrap(),
    };
    assert!(!ran.err.contains("panicked") && !ran.err.contains("strict:"), "{}", ran.err);
    ran
}

impl Home {
    pub fn new() -> Self {
        Self::answering(parrot)
    }

    pub fn configured(more: &str) -> Self {
        let home = Self::new();
        home.configure(more);
        home
    }

    pub fn answering(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::with(Server::strict(handler))
    }

    pub fn with(server: Server) -> Self {
        Self::under(&std::env::temp_dir(), server)
    }

    pub fn under(folder: &Path, server: Server) -> Self {
        let home = Self { root: Root(tempfile::tempdir_in(folder).unwrap()), server, variables: Vec::new() };
        ["data", "user", "temporary", "project/.git"]
            .iter()
            .for_each(|folder| std::fs::create_dir_all(home.outside(folder)).unwrap());
        home.configure("");
        home
    }

    /// Writes the config: `more`, with a provider for each API and `chat:a` as the default model.
    pub fn configure(&self, more: &str) {
        let apis =
            [("chat", "openai-chat"), ("responses", "openai-responses"), ("claude", "anthropic"), ("gem", "gemini")];
        let providers: String = apis
            .map(|(name, api)| format!("[providers.{name}]\napi = '{api}'\nbase_url = '{}/v1'\n", self.server.url))
            .concat();
        let model = if more.starts_with("model") { "" } else { "model = 'chat:a'\n" };
        self.write_config(&format!("{model}{more}\n{providers}"));
    }

    /// digress looks for local servers by itself, so their addresses are always the test's own.
    pub fn write_config(&self, text: &str) {
        let mut text = text.to_owned();
        if !text.contains("[providers.llamacpp]") {
            text += &format!("\n[providers.llamacpp]\nbase_url = '{}'\n", *NO_MODELS);
        }
        std::fs::write(self.data("config.toml"), text).unwrap();
    }

    /// A path beside the project.
    pub fn outside(&self, name: &str) -> PathBuf {
        self.root.0.path().canonicalize().unwrap().join(name)
    }

    pub fn data(&self, name: &str) -> PathBuf {
        self.outside("data").join(name)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.outside("project").join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.file(name).parent().unwrap()).unwrap();
        std::fs::write(self.file(name), content).unwrap();
    }

    /// Writes a shell script that can be run.
    pub fn write_program(&self, name: &str, lines: &str) {
        self.write(name, format!("#!/bin/sh\n{lines}\n"));
        std::fs::set_permissions(self.file(name), std::fs::Permissions::from_mode(0o755)).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.file(name)).unwrap()
    }

    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("TERM", "xterm-256color");
        command.env("HOME", self.outside("user")).env("DIGRESS_HOME", self.outside("data"));
        command.env("TMPDIR", self.outside("temporary")).env("OLLAMA_HOST", &*NO_MODELS);
        // Keeps `/copy` from the real clipboard of a Mac.
        command.env("SSH_CONNECTION", "none");
        command.envs(self.variables.clone()).current_dir(self.outside("project"));
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(BINARY);
        command.args(arguments);
        command
    }

    /// A line for `sh`, in which `digress` is the program under test.
    pub fn shell(&self, line: &str) -> Command {
        let mut command = self.program("sh");
        command.args(["-c", &format!("digress() {{ '{BINARY}' \"$@\"; }}; {line}")]);
        command
    }

    pub fn run(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Ran {
        finish(&mut self.command(arguments), input)
    }

    pub fn cli(&self, arguments: &[&str]) -> Ran {
        self.run(arguments, "")
    }

    pub fn script(&self, lines: &str) -> Ran {
        self.run(&[], lines)
    }

    /// Runs a script under `-c`.
    pub fn resume(&self, lines: &str) -> Ran {
        self.run(&["-c"], lines)
    }

    /// The history that the script's last request carried.
    #[track_caller]
    pub fn sent(&self, lines: &str) -> Vec<String> {
        self.script(lines).ok();
        self.server.last().said()
    }

    pub fn journals(&self) -> Vec<PathBuf> {
        let files = self.data("sessions").read_dir().into_iter().flatten().map(|file| file.unwrap().path());
        files.filter(|path| path.extension().is_some_and(|ending| ending == "jsonl")).collect()
    }

    /// The text of the only journal.
    #[track_caller]
    pub fn journal(&self) -> String {
        let [path] = &self.journals()[..] else { panic!("there are {} journals", self.journals().len()) };
        std::fs::read_to_string(path).unwrap()
    }

    /// Every byte under the data folder.
    pub fn stored(&self) -> String {
        let files = ignore::WalkBuilder::new(self.data("")).standard_filters(false).build().flatten();
        files
            .filter_map(|file| std::fs::read(file.path()).ok())
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .collect()
    }

    /// The names that `digress session ARGUMENTS --json` lists.
    #[track_caller]
    pub fn names(&self, arguments: &[&str]) -> Vec<String> {
        let rows = self.cli(&[&["session"], arguments, &["--json"]].concat()).json();
        rows.as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap().into()).collect()
    }
}
