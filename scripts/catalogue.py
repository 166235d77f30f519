#!/usr/bin/env python3
"""Write src/provider/catalogue.tsv from a LiteLLM wheel.

pip download --no-deps litellm
python3 scripts/catalogue.py litellm-*.whl > src/provider/catalogue.tsv
"""

import json
import re
import sys
import zipfile
from pathlib import Path
from typing import Any

Entry = dict[str, Any]

PROVIDERS = ("anthropic", "openai", "gemini", "deepseek", "groq", "openrouter")
NOT_CHAT = re.compile(r"audio|realtime|image|tts|transcribe|search|container|live|guard|lyria|robotics|^ft:|/$")
PRICES = (
    "input_cost_per_token",
    "output_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
)
COLUMNS = "id context output flags input output cache_read cache_write long_from input output cache_read cache_write"


def prices(entry: Entry, suffix: str = "") -> list[str]:
    """Dollars per million tokens; empty where the entry has no price."""
    found = (entry.get(key + suffix) for key in PRICES)
    return ["" if price is None else f"{price * 1e6:.6g}" for price in found]


def long_prices(entry: Entry) -> list[str]:
    for key in entry:
        if tier := re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key):
            return [f"{tier[2]}000", *prices(entry, tier[1])]
    return []


def row(provider: str, name: str, entry: Entry) -> str:
    has_levels = entry.get("supports_adaptive_thinking") or (provider == "gemini" and re.match(r"gemini-[^12]", name))
    flags = {"v": entry.get("supports_vision"), "r": entry.get("supports_reasoning"), "a": has_levels}
    limits = [str(entry.get(key) or "") for key in ("max_input_tokens", "max_output_tokens")]
    marks = "".join(flag for flag, is_set in flags.items() if is_set)
    return "\t".join([f"{provider}:{name}", *limits, marks, *prices(entry), *long_prices(entry)]).rstrip("\t")


def main(wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        entries: dict[str, Entry] = json.loads(archive.read("litellm/model_prices_and_context_window_backup.json"))
    rows: dict[tuple[str, str], str] = {}
    for key, entry in entries.items():
        provider = entry.get("litellm_provider", "")
        name = key.removeprefix(f"{provider}/")
        is_chat = entry.get("mode") in ("chat", "responses") and not NOT_CHAT.search(name)
        if provider in PROVIDERS and is_chat and PRICES[0] in entry:
            rows[provider, name] = row(provider, name, entry)
    print(f"# From LiteLLM {wheel.name.split('-')[1]} (MIT licence, copyright Berri AI), by scripts/catalogue.py.")
    print("# Prices are US dollars per million tokens. Flags: v sees images, r reasons, a takes effort levels.")
    print("# " + COLUMNS.replace(" ", "\t"))
    print("\n".join(rows[key] for key in sorted(rows)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
