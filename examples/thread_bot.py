"""A chat bot with one lasting session for each thread.

Usage: python3 examples/thread_bot.py [PATH_TO_DIGRESS]

It reads lines of `THREAD: TEXT`, which stand for a chat service's messages, and
prints each reply as `THREAD: REPLY`. Threads are answered side by side, and each
keeps its history when the bot is started again.
"""

import json
import subprocess
import sys
import threading
from typing import IO


def send_messages(requests: IO[str]) -> None:
    for number, line in enumerate(sys.stdin):
        thread, _, text = line.partition(":")
        # The id comes back with the reply, so it can say where that belongs.
        request = {"jsonrpc": "2.0", "id": f"{number}:{thread}", "method": "send"}
        params = {"channel": thread, "text": text.strip()}
        print(json.dumps(request | {"params": params}), file=requests, flush=True)
    requests.close()


def post_replies(messages: IO[str]) -> None:
    for message in map(json.loads, messages):
        if "id" not in message:
            continue
        thread = message["id"].partition(":")[2]
        failure = message.get("error")
        reply = f"(failed: {failure['message']})" if failure else message["result"]["text"]
        print("".join(c for c in f"{thread}: {reply}" if c.isprintable() or c == "\n"))


def main() -> None:
    program = sys.argv[1] if len(sys.argv) > 1 else "digress"
    pipe = subprocess.PIPE
    # Strangers write these prompts. Nothing that the config gives a new session may be more than they should have.
    with subprocess.Popen([program, "rpc"], stdin=pipe, stdout=pipe, encoding="utf-8") as server:
        assert server.stdin and server.stdout
        threading.Thread(target=send_messages, args=[server.stdin], daemon=True).start()
        post_replies(server.stdout)


if __name__ == "__main__":
    main()
