//! `--host`: a desk of another machine, which is a second scratch home here.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::desks::writing;
use crate::protocol::pausing;
use crate::support::*;

const LAB: [&str; 2] = ["--host", "lab"];

pub fn install_digress(host: &Home) {
    std::fs::create_dir_all(host.outside("user/.cargo/bin")).unwrap();
    std::os::unix::fs::symlink(BINARY, host.outside("user/.cargo/bin/digress")).unwrap();
}

fn variables_of(host: &Home) -> String {
    let command = host.program("sh");
    let variables = command.get_envs().filter(|(name, _)| *name != "PATH");
    let variables = variables.map(|(name, value)| format!("{}={}", name.display(), value.unwrap().display()));
    variables.collect::<Vec<_>>().join(" ") + " PATH=/usr/bin:/bin"
}

/// Its `ssh` notes its own id, fails while the file `down` exists, and prints a login's noise.
pub fn reaching(host: &Home, folder: &Path) -> Home {
    let here = Home::new();
    let ssh = format!(
        "echo $$ > ssh-id; [ -e down ] && echo 'No route to host' >&2 && exit 255; echo Welcome; printf noise; \
         cd /; exec env -i {} sh -c \"exec $0\"",
        variables_of(host)
    );
    here.configure(&format!("[hosts.lab]\nssh = {}\nfolder = {}", json!(["sh", "-c", ssh]), json!(folder)));
    here
}

pub fn ssh_of(here: &Home) -> Option<Pid> {
    Pid::from_raw(std::fs::read_to_string(here.file("ssh-id")).ok()?.trim().parse().ok()?)
}

fn kill_ssh(here: &Home) {
    kill_process(ssh_of(here).unwrap(), Signal::KILL).unwrap();
}

#[test]
fn files_commands_and_sessions_are_the_hosts_and_the_user_is_told() {
    let host = Home::new();
    install_digress(&host);
    host.write("notes.txt", "of the host");
    let here = reaching(&host, &host.file(""));
    here.write("notes.txt", "of this machine");
    let mut repl = here.repl(&LAB);
    repl.shows("At desk main on lab").shows("clipboard");
    repl.enter("read @notes.txt").shows("re: read");
    assert_has(&host.server.last().last(), "of the host");
    repl.enter("!!touch made")
        .enter("/save saved.jsonl")
        .shows("(on lab)")
        .enter("/config edit")
        .shows("is on the host");
    repl.enter("/copy").shows("terminal's clipboard").enter("/quit");
    assert_eq!(repl.exit_code(), Some(0));
    repl.shows("`digress --host lab --desk main` comes back");
    assert!(host.file("made").exists() && host.file("saved.jsonl").exists());
    assert!(here.journals().is_empty() && here.server.requests().is_empty());

    here.repl(&LAB).press("\x1b[A\x1b[A").prompts("main:1> /copy");
    assert_eq!(here.cli(&["run", "--host", "lab", "-q", "once more"]).ok(), "re: once more\n");
    assert_eq!(here.cli(&["--host", "lab", "desk", "list", "--json"]).json()[0]["running"], true);
    assert_eq!(here.cli(&["--host", "lab", "desk", "stop", "main"]).ok(), "Stopped desk main.\n");
}

#[test]
fn a_dropped_link_comes_back_and_nothing_is_shown_or_sent_twice() {
    let host = pausing("The first half, ".into(), "and the second.");
    install_digress(&host);
    let here = reaching(&host, &host.file(""));
    let repl = here.repl(&LAB);
    repl.enter("go").shows("The first half,");
    here.write("down", "");
    kill_ssh(&here);
    repl.shows("reconnecting").enter("not now").shows("Not sent").prompts("main:1> not now");
    host.server.release();
    eventually("the turn's end", || host.journal().contains("and the second."));
    std::fs::remove_file(here.file("down")).unwrap();
    repl.shows("nothing was missed").shows("The first half, and the second.").loses("reconnecting");
    assert_eq!(repl.text().matches("The first half").count(), 1);
    assert_eq!(host.server.requests().len(), 1);

    host.kill_desk();
    repl.shows("Reconnected.").enter("").shows("main:1> not now");
    host.server.await_requests(2);
}

#[test]
fn one_can_leave_while_the_link_is_down() {
    let host = Home::new();
    install_digress(&host);
    let here = reaching(&host, &host.file(""));
    let mut repl = here.repl(&LAB);
    here.write("down", "");
    kill_ssh(&here);
    repl.shows("reconnecting").enter("/quit");
    assert_eq!(repl.exit_code(), Some(0));
}

#[test]
fn a_silent_link_is_shown_and_what_it_swallowed_is_not_lost_without_a_word() {
    let host = Home::new();
    install_digress(&host);
    let here = reaching(&host, &host.file(""));
    let mut repl = here.repl(&LAB);
    repl.enter("hold one").shows("re: hold one").enter("two").enter("three").shows("queued: three");
    let ssh = ssh_of(&here).unwrap();
    kill_process(ssh, Signal::STOP).unwrap();
    host.server.release();
    eventually("the last reply", || host.journal().contains("re: three"));
    repl.enter("swallowed").shows("no answer from the desk").press("\x04");
    assert_eq!(repl.exit_code(), Some(1));
    repl.shows("may not have arrived:\nswallowed");
    here.repl(&LAB).shows("re: two").shows("re: three");
}

#[test]
fn ctrl_c_stops_a_runs_turn_though_it_ends_ssh_too() {
    let host = Home::new();
    install_digress(&host);
    let here = reaching(&host, &host.file(""));
    let mut run = Pty::spawn(here.command(&["run", "--host", "lab", "hold it"]), 80, 24);
    run.shows("re: hold it").press("\x03");
    assert_eq!(run.exit_code(), Some(130));
    eventually("the turn's end", || host.journal().contains("interrupted"));
}

#[test]
fn names_and_folders_stay_text() {
    let host = Home::new();
    install_digress(&host);
    let odd = "a b'; touch $HOME/ran; '$(touch $HOME/ran)`touch $HOME/ran`\"";
    std::fs::create_dir_all(host.outside("user").join(odd)).unwrap();
    let here = reaching(&host, &Path::new("~").join(odd));
    here.run(&["--host", "lab", "--desk", odd], "hi").ok();
    assert_eq!(here.cli(&["--host", "lab", "desk", "list", "--json"]).json()[0]["name"], odd);
    assert!(!host.outside("user/ran").exists());
}

#[test]
fn what_goes_wrong_on_the_way_is_said_plainly() {
    let host = Home::new();
    let here = reaching(&host, Path::new("/no/such/folder"));
    here.run(&LAB, "").fails("digress is not installed on lab");
    install_digress(&host);
    here.run(&LAB, "").fails("on lab: cannot enter /no/such/folder");
    here.write("down", "");
    here.run(&LAB, "").fails("cannot reach lab: No route to host");
    here.configure("[hosts.lab]\nssh = ['no-such-ssh']");
    here.run(&LAB, "").fails("cannot start no-such-ssh");
    let answer = host.run(&["desk", "relay"], "{\"version\": \"9/9\", \"task\": {\"unheard_of\": 1}}\n").ok();
    assert_has(&answer, "9/9 here; upgrade the older one");
}

struct Sshd(Child);

impl Drop for Sshd {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

/// On loopback, with keys made for it. Returns the words that reach it.
fn start_sshd(host: &Home) -> (Sshd, Vec<String>) {
    let path = |name: &str| host.outside(name).display().to_string();
    for key in ["host-key", "user-key"] {
        finish(host.program("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f", &path(key)]), "").ok();
    }
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let settings = format!(
        "ListenAddress 127.0.0.1:{port}\nHostKey {}\nAuthorizedKeysFile {}\nPidFile none\nUsePAM no\nStrictModes no\n\
         PasswordAuthentication no\nPermitUserRC no\nSetEnv {}\n",
        path("host-key"),
        path("user-key.pub"),
        variables_of(host)
    );
    std::fs::write(path("sshd-config"), settings).unwrap();
    let known = format!("[127.0.0.1]:{port} {}", std::fs::read_to_string(path("host-key.pub")).unwrap());
    std::fs::write(path("known-hosts"), known).unwrap();
    let sshd = Sshd(
        host.program("/usr/sbin/sshd").args(["-D", "-f", &path("sshd-config")]).stdin(Stdio::null()).spawn().unwrap(),
    );
    eventually("a listening sshd", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    let options = format!(
        "ssh -F /dev/null -T -p {port} -i {} -o IdentitiesOnly=yes -o UserKnownHostsFile={} 127.0.0.1",
        path("user-key"),
        path("known-hosts")
    );
    (sshd, options.split(' ').map(Into::into).collect())
}

#[test]
#[ignore = "needs OpenSSH's server and client"]
fn a_waiting_call_is_approved_through_a_real_sshd() {
    let host = Home::configured("toolsets = ['edit']");
    let (_sshd, ssh) = start_sshd(&host);
    let here = Home::new();
    let noting_its_id = ["sh", "-c", "echo $$ > ssh-id; exec \"$@\"", "sh"].map(String::from);
    let words = json!([&noting_its_id[..], &ssh].concat());
    here.configure(&format!("[hosts.lab]\nssh = {words}\nfolder = {}", json!(host.file(""))));
    here.run(&LAB, "").fails("digress is not installed on lab");
    install_digress(&host);

    host.repl(&["--desk", "work"]).enter(&writing("a")).shows("Allow write_file?");
    let repl = here.repl(&["--host", "lab", "--desk", "work"]);
    repl.shows("Allow write_file?").shows("Answer y");
    kill_ssh(&here);
    repl.shows("nothing was missed").enter("y").shows("Wrote a").shows("done");
    assert_eq!(host.read("a"), "x");

    std::fs::write(host.outside("user-key.pub"), "").unwrap();
    kill_ssh(&here);
    repl.shows("Permission denied");
}
