#!/usr/bin/env python3
"""Validate the requests that the tests sent against the types of the providers' own SDKs.

pip install openai anthropic google-genai
mkdir samples && DIGRESS_TEST_SAMPLES=$PWD/samples cargo test
python3 scripts/check_requests.py samples
"""

import json
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from anthropic.types.message_create_params import MessageCreateParamsStreaming
from google.genai import types as gemini
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import BaseModel, TypeAdapter, ValidationError

Body = dict[str, Any]

# What DeepSeek, Ollama, OpenRouter and Gemini add to Chat Completions. OpenAI is never sent these.
OF_IMITATORS = {"reasoning_content", "reasoning", "reasoning_details", "thinking", "cache_control", "extra_content"}
# What the tests of the setting `body` add.
OF_CONFIG = {"top_k", "more", "also", "auth"}
SHOWN_ERRORS = 5


class GeminiRequest(BaseModel):
    """The SDK has a type for each field of the REST body, but none for the body."""

    contents: list[gemini.Content]
    tools: list[gemini.Tool] | None = None
    systemInstruction: gemini.Content | None = None
    generationConfig: gemini.GenerationConfig
    continuationToken: str | None = None


def exhaust(value: object) -> None:
    """Pydantic validates an Iterable only as it is read."""
    if isinstance(value, dict):
        exhaust(value.values())
    elif isinstance(value, Iterable) and not isinstance(value, str | bytes | BaseModel):
        for item in value:
            exhaust(item)


def without(names: set[str], value: object) -> object:
    if isinstance(value, dict):
        return {name: without(names, field) for name, field in value.items() if name not in names}
    return [without(names, item) for item in value] if isinstance(value, list) else value


def checker(kind: type, extensions: set[str]) -> Callable[[Body], None]:
    adapter: TypeAdapter[Any] = TypeAdapter(kind)
    return lambda body: exhaust(adapter.validate_python(without(extensions, body), extra="forbid"))


def main(folder: Path) -> int:
    checkers = {
        "Anthropic": checker(MessageCreateParamsStreaming, set()),
        "Chat": checker(CompletionCreateParamsStreaming, OF_IMITATORS | OF_CONFIG),
        "Gemini": checker(GeminiRequest, set()),
        "Responses": checker(ResponseCreateParamsStreaming, set()),
    }
    valid: Counter[str] = Counter()
    invalid = 0
    for sample in sorted(folder.glob("*.json")):
        api = sample.name.split("-")[0]
        try:
            checkers[api](json.loads(sample.read_text()))
            valid[api] += 1
        except ValidationError as error:
            invalid += 1
            print(sample)
            for detail in error.errors()[:SHOWN_ERRORS]:
                print("   ", ".".join(map(str, detail["loc"]))[-100:], detail["msg"])
    print(f"Valid shapes of request: {dict(valid)}. Invalid: {invalid}.")
    return 0 if invalid == 0 and valid.keys() == checkers.keys() else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
