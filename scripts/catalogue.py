#!/usr/bin/env python3
"""Write src/provider/catalogue.tsv from a LiteLLM wheel.

pip download --no-deps litellm
python3 scripts/catalogue.py litellm-*.whl > src/provider/catalogue.tsv
"""

import datetime
import json
import re
import sys
import zipfile
from pathlib import Path
from typing import Any

Entry = dict[str, Any]

PROVIDERS = ("anthropic", "openai", "gemini", "deepseek", "groq", "openrouter", "azure")
NOT_CHAT = re.compile(r"audio|realtime|image|tts|transcribe|search|container|live|guard|lyria|robotics|^ft:|/$")
CHAT_ENDPOINTS = {"/v1/chat/completions", "/v1/responses"}
PRICES = (
    "input_cost_per_token",
    "output_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
)
COLUMNS = (
    "id from context output flags levels input output cache_read cache_write "
    "long_from input output cache_read cache_write"
)
LEGEND = """\
# Prices are US dollars per million tokens. A row with `from` holds from that time on. Without levels, a model takes any.
# Flags: v sees images, r reasons, a takes effort levels, d thinks by default, b stops thinking with `between_tools`,
# t refuses a temperature, T does so while it thinks, c takes tools on Chat Completions only without thinking,
# k takes cache breakpoints, s takes a later system message, u takes later tools and effort."""
FIRST_GPT_WITHOUT_THINKING_ON_CHAT = 5.4
FIRST_GPT_WITH_UPDATES = 6


def prices(entry: Entry, suffix: str = "") -> list[str]:
    """Dollars per million tokens; empty where the entry has no price."""
    found = (entry.get(key + suffix) for key in PRICES)
    return ["" if price is None else f"{price * 1e6:.6g}" for price in found]


def long_prices(entry: Entry) -> list[str]:
    for key in entry:
        if tier := re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key):
            return [f"{tier[2]}000", *prices(entry, tier[1])]
    return []


def takes_effort(provider: str, name: str, entry: Entry) -> bool:
    is_recent_gemini = provider == "gemini" and re.match(r"gemini-([3-9]|.*latest)", name)
    return bool(entry.get("supports_adaptive_thinking") or is_recent_gemini)


def levels(provider: str, name: str, entry: Entry) -> list[str]:
    """Empty where any is taken: budgets of tokens, and servers that round a level themselves."""
    if declared := entry.get("reasoning_effort_levels"):
        return [level.replace("none", "off") for level in declared]
    is_of_openai = provider == "openai" or "gpt-oss" in name
    if not entry.get("supports_reasoning") or not (is_of_openai or takes_effort(provider, name, entry)):
        return []
    can_stop = entry.get("supports_none_reasoning_effort")
    if provider == "anthropic":
        can_stop = entry.get("supports_between_tools_thinking") or not entry.get("thinking_always_on")
    is_taken = {
        "off": can_stop,
        "minimal": entry.get("supports_minimal_reasoning_effort"),
        "low": entry.get("supports_low_reasoning_effort", True),
        "medium": True,
        "high": True,
        "xhigh": entry.get("supports_xhigh_reasoning_effort"),
        "max": entry.get("supports_max_reasoning_effort"),
    }
    return [level for level, taken in is_taken.items() if taken]


def flags(provider: str, name: str, entry: Entry) -> str:
    gpt = re.match(r"gpt-(\d+(?:\.\d+)?)", name) if provider == "openai" else None
    is_set = {
        "v": entry.get("supports_vision"),
        "r": entry.get("supports_reasoning"),
        "a": takes_effort(provider, name, entry),
        "d": entry.get("thinking_on_by_default") or entry.get("thinking_always_on"),
        "b": entry.get("supports_between_tools_thinking"),
        "t": entry.get("supports_sampling_params") is False,
        "T": provider == "openai" and entry.get("supports_reasoning"),
        "c": gpt and float(gpt[1]) >= FIRST_GPT_WITHOUT_THINKING_ON_CHAT,
        "k": entry.get("supports_prompt_cache_breakpoint"),
        "s": provider == "openai" or entry.get("supports_mid_conversation_system"),
        "u": gpt and float(gpt[1]) >= FIRST_GPT_WITH_UPDATES,
    }
    return "".join(flag for flag, holds in is_set.items() if holds)


def rows_of(provider: str, name: str, entry: Entry, at_maker: Entry) -> list[str]:
    """One for each price that the model has or will have, the newest first."""
    maker = "openai" if provider == "azure" else provider
    limits = [str(entry.get(key) or "") for key in ("max_input_tokens", "max_output_tokens")]
    abilities = [flags(maker, name, at_maker), ",".join(levels(maker, name, at_maker))]
    scheduled = sorted(entry.get("scheduled_pricing", []), key=lambda change: change["effective_at"])
    rows: list[list[str]] = []
    changes: list[Entry] = [{}, *scheduled]
    for change in changes:
        entry = entry | change
        cells = [*limits, *abilities, *prices(entry), *long_prices(entry)]
        if not rows or rows[-1][2:] != cells:
            rows.append([f"{provider}:{name}", change.get("effective_at", ""), *cells])
    return ["\t".join(row).rstrip("\t") for row in reversed(rows)]


def is_for_chat(name: str, entry: Entry) -> bool:
    has_endpoint = not CHAT_ENDPOINTS.isdisjoint(entry.get("supported_endpoints", CHAT_ENDPOINTS))
    return entry.get("mode") in ("chat", "responses") and has_endpoint and not NOT_CHAT.search(name)


def main(wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        entries: dict[str, Entry] = json.loads(archive.read("litellm/model_prices_and_context_window_backup.json"))
    today = datetime.datetime.now(datetime.UTC).date().isoformat()
    rows: dict[tuple[str, str], list[str]] = {}
    for key, entry in entries.items():
        provider = entry.get("litellm_provider", "")
        name = key.removeprefix(f"{provider}/")
        is_retired = entry.get("deprecation_date", today) < today
        # LiteLLM describes OpenAI's own entries more fully than Azure's copies.
        at_maker = entries.get(name) if provider == "azure" else entry
        if provider == "azure" and (at_maker or {}).get("litellm_provider") != "openai":
            continue
        if provider in PROVIDERS and at_maker and is_for_chat(name, entry) and PRICES[0] in entry and not is_retired:
            rows[provider, name] = rows_of(provider, name, entry, at_maker)
    print(f"# From LiteLLM {wheel.name.split('-')[1]} (MIT licence, copyright Berri AI), by scripts/catalogue.py.")
    print(LEGEND)
    print("# " + COLUMNS.replace(" ", "\t"))
    print("\n".join(row for key in sorted(rows) for row in rows[key]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
