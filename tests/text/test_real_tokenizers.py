"""Published vocabularies: ids against llama.cpp's tests, and against the tokenizers and sentencepiece packages."""

import pytest
import real_tokenizers as real
import sentencepiece
import tiny_tokenizers as tiny
from huggingface_hub import snapshot_download
from text_driver import ERR_UNSUPPORTED, RefusedError
from tokenizers import Tokenizer

pytestmark = pytest.mark.long
TEXTS = tiny.TEXTS + tiny.random_texts(1500, ["> </", "<b> </b>", " the", "    ", "\n\n", "ing"])


def published_cases(name):
    path = real.vocabulary_file(name)
    separator = "\n__ggml_vocab_test__\n"
    texts = path.with_suffix(".gguf.inp").read_bytes().decode().removesuffix(separator).split(separator)
    lines = path.with_suffix(".gguf.out").read_text().splitlines()
    assert len(texts) > 40
    return [(text, [int(word) for word in line.split()]) for text, line in zip(texts, lines, strict=True)]


def assert_published_ids(pumice, name):
    for text, ids in published_cases(name):
        assert pumice.encode(text, add_start=False, parse_control=False) == ids, repr(text)


@pytest.mark.parametrize("name", ["llama-spm", "llama-bpe", "qwen2", "phi-3", "gpt-2", "starcoder", "refact"])
def test_llama_cpps_vocabulary_tests(pumice, name):
    pumice.open(real.vocabulary_file(name))
    assert_published_ids(pumice, name)


@pytest.mark.parametrize("name", ["bert-bge", "command-r", "deepseek-coder", "falcon", "gemma-4", "gpt-neox", "qwen35"])
def test_other_families_are_refused(pumice, name):
    with pytest.raises(RefusedError, match=r"is not supported|is missing") as refusal:
        pumice.open(real.vocabulary_file(name))
    assert refusal.value.status == ERR_UNSUPPORTED


@pytest.mark.parametrize("name", real.FAMILIES)
def test_ids_equal_the_tokenizers_packages(pumice, tmp_path, name):
    reference, metadata = real.family(name)
    added = [token.content for token in reference.get_added_tokens_decoder().values()][:14]
    texts = TEXTS + tiny.random_texts(500, [*added, " ", "\n"])
    expected = [encoding.ids for encoding in reference.encode_batch(texts, add_special_tokens=False)]
    test_name = {"llama2": "llama-spm", "llama3": "llama-bpe", "qwen2": "qwen2", "gemma": "gemma-4", "phi3": "phi-3"}
    as_published = name in test_name and name != "gemma"
    gguf = real.vocabulary_file(test_name[name]) if as_published else tiny.write_gguf(tmp_path, **metadata)
    for path in real.write_folder(tmp_path, name), gguf:
        pumice.open(path)
        assert pumice.encode("Hello") == reference.encode("Hello").ids
        for text, ids in zip(texts, expected, strict=True):
            assert pumice.encode(text, add_start=False) == ids, (path, text)
        for ids in expected[:300]:
            assert pumice.decode(ids) == reference.decode(ids)
        if name in test_name:
            assert_published_ids(pumice, test_name[name])


@pytest.mark.parametrize("name", ["tokenizer.model.v1", "mistral_instruct_tokenizer_241114.model.v7"])
@pytest.mark.parametrize("has_scores", [True, False])
def test_ids_equal_sentencepieces(pumice, tmp_path, name, has_scores):
    reference = sentencepiece.SentencePieceProcessor(str(real.mistral_file(name)))
    metadata = tiny.sentencepiece_metadata(reference)
    if not has_scores:
        metadata["scores"] = [-1000.0] * len(metadata["tokens"])
    pumice.open(tiny.write_gguf(tmp_path, **metadata))
    for text in TEXTS:
        assert pumice.encode(text) == reference.encode(text, add_bos=True), repr(text)


def test_phi2(pumice, tmp_path):
    """Phi-1.5 has the same tokenizer, which lists runs of spaces and tabs as added tokens."""
    folder = snapshot_download("microsoft/phi-1_5", allow_patterns=["tokenizer*.json", "special_tokens_map.json"])
    reference = Tokenizer.from_file(f"{folder}/tokenizer.json")
    metadata = tiny.byte_level_metadata(reference, None) | {"bos_token_id": 50256, "eos_token_id": 50256}
    for path in folder, tiny.write_gguf(tmp_path, architecture="phi2", **metadata):
        assert pumice.open(path)["ids"] == [50256]
        for text in [*TEXTS, "\t" * 12 + "x" + " " * 70]:
            assert pumice.encode(text) == reference.encode(text).ids, repr(text)
