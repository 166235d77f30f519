//! `/copy`, against stand-ins for the programs that reach a clipboard.

use crate::support::*;

#[test]
fn it_tries_the_system_then_tmux_then_the_terminal_and_says_which() {
    let cases: [(&[&str], &str, &str); 6] = [
        (&[], "pbcopy", "Copied 5 characters to the clipboard."),
        (&["SSH_CONNECTION", "WAYLAND_DISPLAY", "DISPLAY", "TMUX"], "wl-copy", "to the clipboard."),
        (&["DISPLAY", "TMUX"], "xsel", "to the clipboard."),
        (&["DISPLAY", "TMUX"], "tmux", "to tmux's paste buffer."),
        (&["SSH_CONNECTION"], "pbcopy", "Some terminals ignore that."),
        (&["DISPLAY", "TMUX"], "", "Some terminals ignore that."),
    ];
    for (variables, working, message) in cases {
        let mut home = Home::new();
        for program in ["pbcopy", "wl-copy", "xclip", "xsel", "tmux"] {
            home.write_program(
                &format!("../bin/{program}"),
                if program == working { "cat > copied" } else { "exit 1" },
            );
        }
        home.variables.push(("PATH", format!("{}:/usr/bin:/bin", home.outside("bin").display())));
        home.variables.push(("SSH_CONNECTION", String::new()));
        home.variables.extend(variables.iter().map(|name| (*name, "set".into())));
        let pty = home.repl(&[]);
        pty.enter("a").shows("5 out").enter("/copy");
        pty.until(message, |pty| pty.text().replace('\n', " ").contains(message));
        let is_offered = message.contains("terminals");
        assert_eq!(pty.raw().contains("\x1b]52;c;cmU6IGE=\x07"), is_offered);
        assert_eq!(std::fs::read_to_string(home.file("copied")).ok().as_deref(), (!is_offered).then_some("re: a"));
    }
}
