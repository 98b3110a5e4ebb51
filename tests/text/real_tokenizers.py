"""Each family's published vocabulary, as a tokenizer.json in that family's layout and as GGUF metadata.

The vocabularies come from llama.cpp's tests and from Mistral's own package. As a program, this writes a folder for
each family: PYTHONPATH=tests python tests/text/real_tokenizers.py OUT"""

import base64
import functools
import json
import struct
import sys
from pathlib import Path

import published
import sentencepiece
import tiny_tokenizers as tiny
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)


def vocabulary_file(name):
    return published.llama_cpp() / "models" / f"ggml-vocab-{name}.gguf"


def mistral_file(name):
    return published.package("mistral-common", "1.13.1") / "mistral_common" / "data" / name


def read_metadata(name):
    """What a file has under tokenizer.ggml. The gguf package takes 20 times as long over such arrays."""
    with vocabulary_file(name).open("rb") as file:

        def read(kind):
            if kind == 8:
                return file.read(read(10)).decode()
            if kind == 9:
                item_kind = read(4)
                return [read(item_kind) for _ in range(read(10))]
            layout = "<" + "BbHhIif?..Qqd"[kind]
            return struct.unpack(layout, file.read(struct.calcsize(layout)))[0]

        file.seek(16)
        entries = {read(8): read(read(4)) for _ in range(read(10))}
    prefix = "tokenizer.ggml."
    return {key.removeprefix(prefix): value for key, value in entries.items() if key.startswith(prefix)}


def merges_by_rank(ranks):
    """Every way to make each piece from two others, as transformers converts SentencePiece's and tiktoken's files."""
    pairs = [(piece[:cut], piece[cut:]) for piece in ranks for cut in range(1, len(piece))]
    pairs = [(left, right) for left, right in pairs if left in ranks and right in ranks]
    return sorted(pairs, key=lambda pair: (ranks["".join(pair)], -len(pair[0]), -len(pair[1])))


def listed_merges(metadata):
    return [(line[: line.index(" ", 1)], line[line.index(" ", 1) + 1 :]) for line in metadata["merges"]]


def build(metadata, merges, adds_start, strips_after=lambda token: False, **options):
    tokens = metadata["tokens"]
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, merges, **options))
    tokenizer.add_tokens(
        [
            AddedToken(token, special=kind != USER_DEFINED, normalized=False, rstrip=strips_after(token))
            for token, kind in zip(tokens, metadata["token_type"], strict=True)
            if kind in (UNKNOWN, CONTROL, USER_DEFINED)
        ]
    )
    if adds_start:
        start = tokens[metadata["bos_token_id"]], metadata["bos_token_id"]
        tokenizer.post_processor = processors.TemplateProcessing(f"{start[0]} $A", special_tokens=[start])
    return tokenizer


def byte_level(metadata):
    family = metadata["pre"]
    like_tiktoken = family in ("llama-bpe", "tekken")
    tokenizer = build(metadata, listed_merges(metadata), like_tiktoken, ignore_merges=like_tiktoken)
    tokenizer.pre_tokenizer, tokenizer.decoder = tiny.FAMILIES[family], decoders.ByteLevel()
    if family == "qwen2":
        tokenizer.normalizer = normalizers.NFC()
    return tokenizer, metadata


def metaspace(metadata, merges=None, **options):
    if merges is None:
        entries = zip(metadata["tokens"], metadata["scores"], metadata["token_type"], strict=True)
        merges = merges_by_rank({token: -score for token, score, kind in entries if kind == NORMAL})
    tokenizer = build(metadata, merges, True, byte_fallback=True, fuse_unk=True, unk_token="<unk>", **options)
    prefix = [normalizers.Prepend("▁")] if metadata.get("add_space_prefix", True) else []
    tokenizer.normalizer = normalizers.Sequence([*prefix, normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", len(prefix))]
    tokenizer.decoder = decoders.Sequence(steps)
    return tokenizer, metadata


def phi3():
    return metaspace(read_metadata("phi-3"), strips_after=lambda token: token not in ("<unk>", "<s>", "<|endoftext|>"))


def mistral(name):
    processor = sentencepiece.SentencePieceProcessor(str(mistral_file(name)))
    return metaspace(tiny.sentencepiece_metadata(processor) | {"bos_token_id": 1, "eos_token_id": 2})


def gemma():
    """Gemma 4's vocabulary, which is Gemma 3's but for some control tokens, in the layouts of Gemma 1 to 3."""
    metadata = read_metadata("gemma-4")
    merges, tokens = listed_merges(metadata), metadata["tokens"]
    tokens[105:107] = "<start_of_turn>", "<end_of_turn>"
    ranks = {left + right: rank for rank, (left, right) in reversed(list(enumerate(merges)))}
    metadata |= {"model": "llama", "merges": None, "scores": [-float(ranks.get(token, 1e9)) for token in tokens]}
    tokenizer, _ = metaspace(metadata, merges)
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    return tokenizer, metadata


def tekken():
    source = json.loads(mistral_file("tekken_240718.json").read_text())
    assert source["config"]["pattern"] == tiny.TEKKEN
    control = ["<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]"]
    control += ["[TOOL_RESULTS]", "[/TOOL_RESULTS]", "[TOOL_CALLS]"]
    control += [f"<SPECIAL_{index}>" for index in range(len(control), source["config"]["default_num_special_tokens"])]
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    unprintable = iter(letter for letter in alphabet if ord(letter) > 255)
    letters = [chr(byte) if chr(byte) in alphabet else next(unprintable) for byte in range(256)]
    entries = source["vocab"][: source["config"]["default_vocab_size"] - len(control)]
    pieces = ["".join(letters[byte] for byte in base64.b64decode(entry["token_bytes"])) for entry in entries]
    merges = merges_by_rank({piece: rank for rank, piece in enumerate(pieces)})
    return byte_level(
        {
            "model": "gpt2",
            "pre": "tekken",
            "tokens": control + pieces,
            "token_type": [CONTROL] * len(control) + [NORMAL] * len(pieces),
            "merges": [" ".join(pair) for pair in merges],
            "bos_token_id": 1,
            "eos_token_id": 2,
        }
    )


# Code Llama extends Llama 2's vocabulary, Mixtral has Mistral's first, and Qwen2.5 and Qwen3 have Qwen2's.
FAMILIES = {
    "llama2": lambda: metaspace(read_metadata("llama-spm")),
    "llama3": lambda: byte_level(read_metadata("llama-bpe")),
    "mistral-v1": lambda: mistral("tokenizer.model.v1"),
    "mistral-v3": lambda: mistral("mistral_instruct_tokenizer_240323.model.v3"),
    "tekken": tekken,
    "qwen2": lambda: byte_level(read_metadata("qwen2")),
    "gemma": gemma,
    "phi3": phi3,
}


@functools.lru_cache(1)
def family(name):
    """The `tokenizers` package's tokenizer, and the same one's GGUF metadata."""
    return FAMILIES[name]()


def write_folder(folder, name):
    """As the `tokenizers` package saves it: indented, with merges as pairs."""
    tokenizer, metadata = family(name)
    tokenizer.save(str(folder / "tokenizer.json"))
    roles = {f"{role}_token": metadata["tokens"][metadata[f"{role}_token_id"]] for role in ("bos", "eos")}
    (folder / "tokenizer_config.json").write_text(json.dumps(roles))
    return folder


if __name__ == "__main__":
    for family_name in FAMILIES:
        Path(sys.argv[1], family_name).mkdir(parents=True, exist_ok=True)
        write_folder(Path(sys.argv[1], family_name), family_name)
