#!/usr/bin/env python3
"""List the functions that a start and a first turn run, for build.rs to place side by side. Needs valgrind and nm.

cargo rustc --release --bin digress -- -C strip=none
python3 scripts/start_functions.py target/release/digress > scripts/start-functions.txt
"""

import os
import pty
import re
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

REPLY = b'data: {"choices":[{"delta":{"content":"Hello."},"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n'
CONFIG = "model = 'chat:a'\n[providers.chat]\napi = 'openai-chat'\nbase_url = 'http://127.0.0.1:{port}/v1'\n"


class Provider(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(REPLY)


def read_until(terminal: int, wanted: bytes) -> None:
    shown = b""
    while wanted not in shown:
        shown += os.read(terminal, 1)


def use_terminal(command: list[str], environment: dict[str, str], chats: bool) -> None:
    ours, theirs = pty.openpty()
    repl = subprocess.Popen(command, env=environment, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True)
    os.close(theirs)
    read_until(ours, b"main:1>")
    if chats:
        os.write(ours, b"hi\r")
        read_until(ours, b"Hello.")
        read_until(ours, b"main:1>")
    os.write(ours, b"\x04")
    repl.wait()


def take_profile(home: Path) -> set[str]:
    """The functions that have run since the last call."""
    functions: set[str] = set()
    for path in home.glob("profile.*"):
        functions.update(re.findall(r"^fn=([^'\n]+)", path.read_text(), re.MULTILINE))
        path.unlink()
    return functions


def functions_run(program: Path, home: Path) -> list[set[str]]:
    """Those of a start, of a turn, of a resumed turn, and of a chat in the terminal."""
    server = HTTPServer(("127.0.0.1", 0), Provider)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    (home / "config.toml").write_text(CONFIG.format(port=server.server_port))
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "DIGRESS_HOME": str(home), "TERM": "xterm"}
    command = ["valgrind", "--quiet", "--tool=callgrind", "--demangle=no", "--compress-strings=no"]
    command += [f"--callgrind-out-file={home}/profile.%p", str(program)]
    use_terminal(command, environment, chats=False)
    uses = [take_profile(home)]
    for arguments in (["run", "hi"], ["run", "-c", "hi"]):
        subprocess.run(command + arguments, env=environment, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True)
        uses.append(take_profile(home))
    use_terminal(command, environment, chats=True)
    return [*uses, take_profile(home)]


def without_hash(symbol: str) -> str:
    """The hash at the end of a Rust symbol changes from build to build."""
    return re.sub(r"17h[0-9a-f]{16}E.*", "17h*", symbol)


def main() -> None:
    program = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as home:
        uses = functions_run(program, Path(home))
    defined = subprocess.check_output(["nm", "--defined-only", "--just-symbols", program], text=True).split()
    start, turn, resumed, chat = [{without_hash(symbol) for symbol in run.intersection(defined)} for run in uses]
    # In this order, each use finds its own functions in one stretch, with few of another's among them.
    groups = [start - turn, start & turn, turn - start, resumed - turn - start, chat - resumed - turn - start]
    for group in groups:
        for pattern in sorted(group):
            print(pattern)


if __name__ == "__main__":
    main()
