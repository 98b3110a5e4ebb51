"""Writes tokenizers with templates and conversations into the folder given, for the fuzzer to start from."""

import itertools
import json
import sys
from pathlib import Path

import tiny_tokenizers as tiny
from test_chat import TEMPLATES, WITH_TOOLS, tool_use
from test_jinja import EXPRESSIONS, STATEMENTS


def shrunk(tokenizer):
    """With few pieces, so that most mutations land elsewhere."""
    description = json.loads(tokenizer.to_str())
    pieces = ["<s>", "<unk>", "a", "b", "▁", "Ġ", "ab", "▁a", "<0x0A>"]
    description["model"] |= {"vocab": {piece: pieces.index(piece) for piece in pieces}, "merges": ["a b", ["▁", "a"]]}
    description["added_tokens"] = description["added_tokens"][:1]
    return json.dumps(description, separators=(",", ":"))


def main(folder):
    tokenizers = [*map(tiny.byte_level_family, tiny.FAMILIES), *map(tiny.metaspace, ["legacy", "first", "always"])]
    expressions = ["{{ [" + line.replace(" ; ", ", ") + "] }}" for line in EXPRESSIONS.strip().splitlines()]
    messages, options = tool_use("ab e\u0301<s>")
    folder.mkdir(parents=True, exist_ok=True)
    templates = [WITH_TOOLS] * len(tokenizers) + [*TEMPLATES.values(), *STATEMENTS, *expressions]
    for index, (template, tokenizer) in enumerate(zip(templates, itertools.cycle(map(shrunk, tokenizers)))):
        chat = (messages, options["tools"]) if template == WITH_TOOLS else (messages[:2], [])
        (folder / str(index)).write_text("\f".join([tokenizer, template, *map(json.dumps, chat)]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
