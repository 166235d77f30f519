"""A chat bot with one lasting session for each thread.

Usage: python3 examples/thread_bot.py [PATH_TO_DIGRESS]

It reads lines of `THREAD: TEXT`, which stand for a chat service's messages, and
prints each reply as `THREAD: REPLY`. Threads are answered side by side, and each
keeps its history when the bot is started again.
"""

import contextlib
import json
import subprocess
import sys
import threading
from typing import IO


def ask(requests: IO[str], request_id: str | None, method: str, **params: object) -> None:
    request = {"jsonrpc": "2.0", "method": method, "params": params}
    requests.write(json.dumps(request | ({"id": request_id} if request_id else {})) + "\n")
    requests.flush()


def send_messages(requests: IO[str]) -> None:
    for number, line in enumerate(sys.stdin):
        thread, _, text = line.partition(":")
        # The id comes back with the reply, so it can say where that belongs.
        ask(requests, f"{number}:{thread}", "send", channel=thread, text=text.strip())
    requests.close()


def post_replies(messages: IO[str], requests: IO[str]) -> None:
    for message in map(json.loads, messages):
        if "id" in message:
            thread = message["id"].partition(":")[2]
            failure = message.get("error")
            reply = f"(failed: {failure['message']})" if failure else message["result"]["text"]
            print("".join(c for c in f"{thread}: {reply}" if c.isprintable() or c == "\n"))
        elif message["params"]["type"] == "question":
            # Once its input is closed, digress denies by itself.
            with contextlib.suppress(ValueError):
                ask(requests, None, "answer", question=message["params"]["question"], answer="deny")


def main() -> None:
    program = sys.argv[1] if len(sys.argv) > 1 else "digress"
    pipe = subprocess.PIPE
    # Strangers write these prompts. Give new sessions no tool that they should not use.
    with subprocess.Popen([program, "rpc"], stdin=pipe, stdout=pipe, encoding="utf-8") as server:
        assert server.stdin and server.stdout
        threading.Thread(target=send_messages, args=[server.stdin], daemon=True).start()
        post_replies(server.stdout, server.stdin)


if __name__ == "__main__":
    main()
