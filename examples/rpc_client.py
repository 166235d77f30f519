"""Drives `digress rpc`: a question, a digression, and the history that is left.

Usage: python3 examples/rpc_client.py [PATH_TO_DIGRESS]
"""

import json
import subprocess
import sys
from typing import IO, Any


class Client:
    def __init__(self, requests: IO[str], messages: IO[str]) -> None:
        self.requests = requests
        self.messages = messages
        self.last_id = 0

    def ask(self, method: str, **params: object) -> int:
        self.last_id += 1
        request = {"jsonrpc": "2.0", "id": self.last_id, "method": method}
        print(json.dumps(request | {"params": params}), file=self.requests, flush=True)
        return self.last_id

    def call(self, method: str, **params: object) -> Any:
        """Returns the result, and handles the events that come before it."""
        wanted = self.ask(method, **params)
        for message in map(json.loads, self.messages):
            if message.get("method") == "event":
                self.handle(message["params"])
            elif message["id"] == wanted and "error" in message:
                raise RuntimeError(message["error"]["message"])
            elif message["id"] == wanted:
                return message["result"]
        raise EOFError("digress has ended")

    def handle(self, event: dict[str, Any]) -> None:
        if event["type"] == "text":
            text = "".join(c for c in event["text"] if c.isprintable() or c in "\n\t")
            print(text, end="", flush=True)
        elif event["type"] == "ended":
            print()
        elif event["type"] == "question":
            self.ask("answer", question=event["question"], answer="deny")


def main() -> None:
    program = sys.argv[1] if len(sys.argv) > 1 else "digress"
    pipe = subprocess.PIPE
    command = [program, "rpc", "--no-save"]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, encoding="utf-8") as server:
        assert server.stdin and server.stdout
        client = Client(server.stdin, server.stdout)
        client.call("send", text="Name a planet.")
        client.call("push")
        client.call("send", text="How many moons does it have?")
        client.call("pop", retain="none")
        print(len(client.call("history")), "messages are left.")
        client.call("quit")


if __name__ == "__main__":
    main()
