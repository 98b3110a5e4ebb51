"""Token ids and decoded text against the tokenizers and sentencepiece packages."""

import json
import random

import pytest
import tiny_tokenizers as tiny
from text_driver import ERR_FORMAT, ERR_UNSUPPORTED, RefusedError
from tokenizers import AddedToken, Regex, Tokenizer, normalizers, pre_tokenizers, processors

PLAIN = tiny.TEXTS + tiny.random_texts(300)
WITH_TOKENS = tiny.random_texts(200, ["</s>", "<|user|>", "<|user", " <|stop|> ", "<think>", "<thin", "\n"])


def assert_same_ids(pumice, reference, texts=PLAIN + WITH_TOKENS):
    for text in texts:
        assert pumice.encode(text) == reference.encode(text).ids, repr(text)


@pytest.mark.parametrize("family", tiny.FAMILIES)
@pytest.mark.parametrize("form", ["pairs", "strings", "gguf"])
def test_byte_level_families(pumice, tmp_path, family, form):
    def merges_as_strings(description):
        description["model"]["merges"] = [" ".join(pair) for pair in description["model"]["merges"]]

    reference = tiny.byte_level_family(family)
    if form == "gguf":
        pumice.open(tiny.write_gguf(tmp_path, **tiny.byte_level_metadata(reference, family)))
    else:
        pumice.open(tiny.write_folder(tmp_path, reference, merges_as_strings if form == "strings" else None))
    assert_same_ids(pumice, reference)
    for text in tiny.TEXTS + WITH_TOKENS[:30]:
        ids = pumice.encode(text)
        assert pumice.decode(ids) == reference.decode(ids)


def test_the_texts_tell_the_families_apart():
    ids = {
        str([tiny.byte_level_family(name).encode(text, add_special_tokens=False).ids for text in tiny.TEXTS])
        for name in tiny.FAMILIES
    }
    assert len(ids) == len(tiny.FAMILIES)


@pytest.mark.parametrize("scheme", ["legacy", "first", "always", "never"])
@pytest.mark.parametrize("crosses_words", [False, True])
def test_metaspace(pumice, tmp_path, scheme, crosses_words):
    reference = tiny.metaspace(scheme, crosses_words)
    pumice.open(tiny.write_folder(tmp_path, reference))
    assert_same_ids(pumice, reference)
    assert pumice.decode(pumice.encode("Zażółć  한국어\n😀")) == "Zażółć  한국어\n😀"


@pytest.mark.parametrize(
    "options", [{}, {"split_by_whitespace": False}, {"add_dummy_prefix": False}, {"byte_fallback": False}], ids=str
)
def test_sentencepiece(pumice, tmp_path, options):
    reference = tiny.train_sentencepiece(**options)
    metadata = tiny.sentencepiece_metadata(reference)
    pumice.open(tiny.write_gguf(tmp_path, add_space_prefix=options.get("add_dummy_prefix"), **metadata))
    for text in PLAIN:
        ids = pumice.encode(text)
        assert ids == reference.encode(text, add_bos=True), repr(text)
        if options.get("byte_fallback", True):
            assert pumice.decode(ids) == text.replace("▁", " ")


@pytest.mark.parametrize("unknown", [None, "<unk>"])
@pytest.mark.parametrize("fuses", [False, True])
def test_characters_without_a_piece(pumice, tmp_path, unknown, fuses):
    def edit(description):
        description["model"].update(byte_fallback=False, unk_token=unknown, fuse_unk=fuses)

    pumice.open(tiny.write_folder(tmp_path, tiny.metaspace("first"), edit))
    assert_same_ids(pumice, Tokenizer.from_file(str(tmp_path / "tokenizer.json")), [*PLAIN, "Hel😀한lo 😀 😀"])


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD"])
def test_normal_forms(pumice, tmp_path, form):
    reference = tiny.byte_level_family("gpt-2")
    reference.normalizer = getattr(normalizers, form)()
    pumice.open(tiny.write_folder(tmp_path, reference))
    marks = [
        "\u0301",
        "\u0323",
        "\u0338",
        "\u05b0",
        "\u0f73",
        "\u1161",
        "\u11a7",
        "\u11a8",
        "가",
        "\ufdfa",
        "\u0958",
        "e",
    ]
    assert_same_ids(pumice, reference, PLAIN + tiny.random_texts(400, marks) + ["".join(marks), "가\u11a7"])


@pytest.mark.parametrize("behavior", ["isolated", "removed", "merged_with_previous", "merged_with_next", "contiguous"])
@pytest.mark.parametrize("invert", [False, True])
def test_split_behaviors(pumice, tmp_path, behavior, invert):
    reference = tiny.byte_level_family("gpt-2")
    for pattern in [" ", ".", Regex(r"\p{Han}|\d|\s+$"), Regex(r"(?=\p{Lu})")]:
        reference.pre_tokenizer = tiny.byte_level(pre_tokenizers.Split(pattern, behavior, invert))
        pumice.open(tiny.write_folder(tmp_path, reference))
        assert_same_ids(pumice, reference, PLAIN[:100])


def test_prefix_space_after_whole_numbers(pumice, tmp_path):
    reference = tiny.byte_level_family("gpt-2")
    reference.pre_tokenizer = tiny.byte_level(pre_tokenizers.Digits(), use_regex=True, add_prefix_space=True)
    pumice.open(tiny.write_folder(tmp_path, reference))
    assert_same_ids(pumice, reference)


@pytest.mark.parametrize("make", [lambda: tiny.byte_level_family("qwen2"), lambda: tiny.metaspace("legacy")])
def test_added_token_flags(pumice, tmp_path, make):
    reference = make()
    reference.add_special_tokens(
        [AddedToken("<L>", lstrip=True), AddedToken("<R>", rstrip=True), AddedToken("<N>", normalized=True)]
    )
    reference.add_tokens(["<a>", "<a><b>", AddedToken("<b><L", normalized=False), "\u00e9!"])
    pumice.open(tiny.write_folder(tmp_path, reference))
    pieces = ["<L>", "<R>", "<N>", " <N>", "<a>", "<b>", " ", "\n\u3000", "e\u0301!"]
    assert_same_ids(pumice, reference, tiny.random_texts(600, pieces))


def test_start_and_end_tokens(pumice, tmp_path):
    reference = tiny.byte_level_family("gpt-2")
    reference.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 1)])
    metadata = tiny.byte_level_metadata(reference, "gpt-2")
    plain = reference.encode("Hello", add_special_tokens=False).ids
    for path in (
        tiny.write_folder(tmp_path, reference),
        tiny.write_gguf(tmp_path, add_bos_token=True, add_eos_token=True, **metadata),
    ):
        pumice.open(path)
        assert pumice.encode("Hello", add_start=False) == plain
        assert pumice.encode("Hello") == pumice.encode("<s>Hello") == [tiny.BOS, *plain, tiny.EOS]


def test_control_tokens_stay_text_unless_parsed(pumice, tmp_path):
    reference = tiny.byte_level_family("llama-bpe")
    reference.encode_special_tokens = True
    pumice.open(tiny.write_folder(tmp_path, reference))
    for text in WITH_TOKENS:
        assert pumice.encode(text, parse_control=False) == reference.encode(text).ids


def test_merging_never_makes_a_control_token(pumice, tmp_path):
    tokens = ["<unk>", "<s>", "</s>", "<", "s", ">", "<s"]
    metadata = {"model": "llama", "tokens": tokens, "token_type": [2, 3, 3, 1, 1, 1, 1], "add_space_prefix": False}
    pumice.open(tiny.write_gguf(tmp_path, **metadata))
    assert pumice.encode("<s>", add_start=False, parse_control=False) == [6, 5]
    metadata |= {"model": "gpt2", "pre": "llama-bpe", "merges": ["< >"], "tokens": ["<unk>", "<>", *tokens[2:]]}
    pumice.open(tiny.write_gguf(tmp_path, **metadata))
    assert pumice.encode("<>", add_start=False, parse_control=False) == [3, 5]


def test_start_and_end_tokens_listed_as_normal_pieces_are_control_tokens(pumice, tmp_path):
    metadata = tiny.byte_level_metadata(tiny.byte_level_family("gpt-2"), "gpt-2") | {"token_type": None}
    pumice.open(tiny.write_gguf(tmp_path, eot_token_id=tiny.STOP, **metadata))
    assert pumice.encode("<s><|stop|></s>") == [tiny.BOS, tiny.STOP, tiny.EOS]
    assert pumice.decode([tiny.BOS, tiny.STOP, tiny.EOS]) == ""


@pytest.mark.parametrize(
    "save",
    [
        lambda description: json.dumps(description, separators=(",", ":"), ensure_ascii=False),
        lambda description: "\ufeff" + json.dumps(description, indent="\t").replace("\n", "\r\n") + "\r\n",
        lambda description: json.dumps(description, sort_keys=True),
    ],
    ids=["compact", "notepad", "merges first"],
)
def test_tokenizer_json_however_it_is_saved(pumice, tmp_path, save):
    reference = tiny.metaspace("first")
    reference.add_tokens(['"model": {"vocab": \\', "]}"])
    (tmp_path / "tokenizer.json").write_bytes(save(json.loads(reference.to_str())).encode())
    pumice.open(tmp_path)
    assert_same_ids(pumice, reference, [*tiny.TEXTS, 'a \\ "b" ]}'])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: text.index(b'"vocab"') + 500], r"line \d+"),
        (lambda text: text[:-40], r"line \d+"),
        (lambda text: text.replace(b'"a": ', b'"a" '), '"vocab" is damaged'),
        (lambda text: text.replace(b'"a": ', b'"\\q": '), '"vocab" is damaged'),
        (lambda text: text.replace(b'"a": ', b'"\xe9": '), "not UTF-8"),
        (lambda text: text.decode().encode("utf-16"), "UTF-8"),
        (lambda text: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "LFS"),
    ],
)
def test_a_damaged_tokenizer_json_is_refused(pumice, tmp_path, damage, cause):
    (tmp_path / "tokenizer.json").write_bytes(damage(tiny.byte_level_family("gpt-2").to_str(pretty=True).encode()))
    with pytest.raises(RefusedError, match=rf"tokenizer\.json.*{cause}") as refusal:
        pumice.open(tmp_path)
    assert refusal.value.status == ERR_FORMAT


def test_mutated_tokenizer_files_work_or_are_refused(pumice, tmp_path):
    generator, outcomes = random.Random(3), set()
    text = tiny.metaspace("always").to_str().encode()
    for _ in range(400):
        cut, start = generator.randrange(generator.choice([1500, len(text)])), generator.randrange(len(text))
        mutated = text[:cut] + text[start : start + generator.randrange(4)] + text[cut + generator.randrange(4) :]
        (tmp_path / "tokenizer.json").write_bytes(mutated)
        try:
            count = pumice.call("open", path=str(tmp_path))["tokens"]
        except RefusedError as refusal:
            outcomes.add(refusal.status)
        else:
            assert max(pumice.encode(" ".join(tiny.TEXTS))) < count
            outcomes.add(0)
    assert outcomes == {0, ERR_FORMAT, ERR_UNSUPPORTED}


@pytest.mark.parametrize("marker", ["<start_of_turn>", "[INST]", "<|turn|>", "<｜User｜>"])
@pytest.mark.parametrize("form", ["folder", "user-defined", "normal"])
def test_turn_markers_are_control_tokens_whatever_their_file_says(pumice, tmp_path, marker, form):
    if form == "folder":
        reference = tiny.byte_level_family("gpt-2")
        reference.add_tokens([marker])
        pumice.open(tiny.write_folder(tmp_path, reference))
    else:
        types = [2, 3, 3, 1, 4 if form == "user-defined" else 1]
        tokens = ["<unk>", "<s>", "</s>", "a", marker]
        pumice.open(tiny.write_gguf(tmp_path, model="llama", tokens=tokens, token_type=types))
    token, kind, _ = pumice.token(name=marker)
    assert kind == "control"
    assert pumice.encode(marker, add_start=False) == [token]
    assert token not in pumice.encode(marker, parse_control=False)


def test_phi3s_markers_swallow_the_white_space_after_them(pumice, tmp_path):
    tokens = ["<unk>", "<s>", "</s>", "▁", "\n", "a", "<|user|>"]
    for architecture, ids in ("phi3", [6, 3, 5]), ("llama", [6, 3, 4, 5]):
        metadata = {"model": "llama", "tokens": tokens, "token_type": [2, 3, 3, 1, 1, 1, 3]}
        pumice.open(tiny.write_gguf(tmp_path, architecture=architecture, **metadata))
        assert pumice.encode("<|user|>\na", add_start=False) == ids


@pytest.mark.parametrize("make", [lambda: tiny.byte_level_family("llama-bpe"), lambda: tiny.metaspace("legacy")])
def test_each_token_has_bytes_and_a_kind(pumice, tmp_path, make):
    count = pumice.open(tiny.write_folder(tmp_path, make()))["tokens"]
    text = "Zażółć 한국어\n😀"
    ids = pumice.encode(text, add_start=False)
    assert {pumice.token(id=token)[1] for token in ids} == {"text"}
    assert b"".join(pumice.token(id=token)[2] for token in ids).removeprefix(b" ") == text.encode()
    assert pumice.token(name="<|user|>") == (2, "control", b"<|user|>")
    assert pumice.token(name="</s>") == (tiny.EOS, "end", b"</s>")
    assert pumice.token(name="<|absent|>") == (-1, "unused", b"")
    assert pumice.token(id=count) == (count, "unused", b"")
    assert pumice.decode([*ids, 2, tiny.EOS, count], control=True) == text + "<|user|></s>"
    with pytest.raises(RefusedError, match="token 1 has the negative id -1"):
        pumice.decode([2, -1])


def test_every_end_token_is_known(pumice, tmp_path):
    reference = tiny.byte_level_family("gpt-2")
    reference.add_special_tokens(["<|eot_id|>"])
    turn_end = reference.token_to_id("<|eot_id|>")
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": [tiny.STOP, 77]}))
    (tmp_path / "config.json").write_text(json.dumps({"eos_token_id": 99}))
    (tmp_path / "special_tokens_map.json").write_text(json.dumps({"eos_token": {"content": "<|system|>"}}))
    assert pumice.open(tiny.write_folder(tmp_path, reference, eos_token=None))["ids"] == [1, 4, 5, 77, 99, turn_end]
    path = tiny.write_gguf(tmp_path, eot_token_id=3, eom_token_id=4, **tiny.byte_level_metadata(reference, "gpt-2"))
    assert pumice.open(path)["ids"] == [1, 3, 4, turn_end]


@pytest.fixture(params=["byte-level", "sentencepiece"])
def byte_ids(request, pumice, tmp_path):
    """Opens a tokenizer, and gives the id of each byte."""
    if request.param == "sentencepiece":
        reference = tiny.train_sentencepiece(add_dummy_prefix=False)
        pumice.open(tiny.write_gguf(tmp_path, add_space_prefix=False, **tiny.sentencepiece_metadata(reference)))
        return [reference.piece_to_id(f"<0x{byte:02X}>") for byte in range(256)]
    pumice.open(tiny.write_folder(tmp_path, tiny.byte_level_family("qwen2")))
    return [pumice.encode(bytes([byte]))[0] for byte in range(256)]


def test_a_character_waits_for_its_last_byte(pumice, byte_ids):
    emoji = [byte_ids[byte] for byte in "😀".encode()]
    assert pumice.stream(emoji) == ["", "", "", "😀", ""]
    assert pumice.stream(emoji[:2]) == ["", "", "\ufffd"]
    assert pumice.stream([emoji[0], -1, 10**6, tiny.EOS, *emoji[1:]])[-2] == "😀"


def test_any_bytes_stream_as_python_decodes_them(pumice, byte_ids):
    generator = random.Random(1)
    telling = b"a \x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xe1\xed\xef\xf0\xf1\xf4\xf5\xff"
    for _ in range(300):
        data = bytes(generator.choices(telling, k=12))
        assert pumice.decode([byte_ids[byte] for byte in data]) == data.decode(errors="replace")


def test_invalid_utf8_keeps_its_bytes(pumice, byte_ids):
    assert pumice.encode(b"\xff\xfe", add_start=False) == [byte_ids[0xFF], byte_ids[0xFE]]
    for data in tiny.INVALID_TEXTS:
        assert pumice.decode(pumice.encode(data)) == data.decode(errors="replace")
    halves = pumice.encode("中".encode()[:2]) + pumice.encode("中".encode()[2:], add_start=False)
    assert pumice.decode(halves) == "中"


def test_the_leading_space_is_dropped_only_at_the_start(pumice, tmp_path):
    pumice.open(tiny.write_gguf(tmp_path, **tiny.sentencepiece_metadata(tiny.train_sentencepiece())))
    ids = pumice.encode(" two words")
    assert pumice.decode(ids) == " two words"
    assert pumice.decode(ids, continues=True) == "  two words"


@pytest.mark.parametrize("unit", ["a", " ", "7", "中", "A", " \n", "\u0301\u0323", "<|use"], ids=ascii)
def test_a_megabyte_without_a_break(pumice, tmp_path, unit):
    text = unit * (2**20 // len(unit.encode()))
    reference = tiny.byte_level_family("tekken")
    reference.normalizer = normalizers.NFD()
    pumice.open(tiny.write_folder(tmp_path, reference))
    ids = pumice.encode(text)
    assert reference.decode(ids) == reference.normalizer.normalize_str(text)


def set_part(key, **value):
    return lambda description: description.update({key: value})


def set_model(**values):
    return lambda description: description["model"].update(values)


def split_on(pattern):
    return set_part("pre_tokenizer", type="Split", pattern={"Regex": pattern}, behavior="Isolated")


@pytest.mark.parametrize(
    ("edit", "status", "cause"),
    [
        (set_part("normalizer", type="Precompiled"), ERR_UNSUPPORTED, 'normalizer "Precompiled"'),
        (set_part("normalizer", type="Replace", pattern={"Regex": " {2,}"}), ERR_UNSUPPORTED, "Replace"),
        (
            set_part("normalizer", type="Replace", pattern={"String": "a"}, content="a" * 129),
            ERR_UNSUPPORTED,
            "128 times",
        ),
        (set_part("normalizer", type="Sequence", normalizers=[{"type": "Prepend"}] * 17), ERR_UNSUPPORTED, "16 steps"),
        (set_part("normalizer", type="Sequence", normalizers=[{"type": "NFKD"}] * 3), ERR_UNSUPPORTED, "128 times"),
        (
            set_part("pre_tokenizer", type="Sequence", pretokenizers=[{"type": "ByteLevel"}] * 8),
            ERR_UNSUPPORTED,
            "128 times",
        ),
        (set_part("pre_tokenizer", type="Whitespace"), ERR_UNSUPPORTED, 'pre-tokenizer "Whitespace"'),
        (set_part("pre_tokenizer", type="Metaspace", replacement="_"), ERR_UNSUPPORTED, 'replacement "_"'),
        (set_part("post_processor", type="BertProcessing"), ERR_UNSUPPORTED, "BertProcessing"),
        (split_on(r"\w+"), ERR_UNSUPPORTED, r'at "\w"'),
        (split_on(r"[a-z&&[^b]]"), ERR_UNSUPPORTED, 'at "&&"'),
        (split_on("(a"), ERR_UNSUPPORTED, "missing closing parenthesis"),
        (set_model(type="Unigram"), ERR_UNSUPPORTED, 'model "Unigram"'),
        (set_model(dropout=0.1), ERR_UNSUPPORTED, "dropout"),
        (set_model(end_of_word_suffix="</w>"), ERR_UNSUPPORTED, "end_of_word_suffix"),
        (set_model(vocab={"a": 2**30}), ERR_UNSUPPORTED, "beyond the limit"),
        (set_model(vocab={"a": -4}), ERR_FORMAT, '"a" has no valid id'),
        (set_model(vocab={"a": "1"}), ERR_FORMAT, '"a" has no valid id'),
        (set_model(vocab={}), ERR_FORMAT, "vocab is empty"),
        (set_model(merges=[["a", "b", "c"]]), ERR_FORMAT, '"merges" is damaged near entry 0'),
        (set_model(merges=[7]), ERR_FORMAT, '"merges" is damaged'),
        (set_model(merges=["ab"]), ERR_FORMAT, "two parts"),
        (set_model(merges=[["q", "qq"]]), ERR_FORMAT, "gives no token"),
        (lambda description: description["added_tokens"][0].update(single_word=True), ERR_UNSUPPORTED, "single_word"),
        (dict.clear, ERR_FORMAT, "no BPE model"),
    ],
)
def test_folder_refusals(pumice, tmp_path, edit, status, cause):
    with pytest.raises(RefusedError, match=r"tokenizer\.json") as refusal:
        pumice.open(tiny.write_folder(tmp_path, tiny.byte_level_family("gpt-2"), edit))
    assert (refusal.value.status, cause in str(refusal.value)) == (status, True), refusal.value


@pytest.mark.parametrize(
    ("change", "status", "cause"),
    [
        ({"pre": "novel"}, ERR_UNSUPPORTED, 'pre-tokenizer "novel"'),
        ({"pre": None}, ERR_UNSUPPORTED, "tokenizer.ggml.pre is missing"),
        ({"model": "bert"}, ERR_UNSUPPORTED, 'tokenizer "bert"'),
        ({"model": "llama", "remove_extra_whitespaces": True}, ERR_UNSUPPORTED, "remove_extra_whitespaces"),
        ({"model": "llama", "precompiled_charsmap": [1]}, ERR_UNSUPPORTED, "precompiled_charsmap"),
        ({"merges": None}, ERR_FORMAT, "merges is missing"),
        ({"tokens": None}, ERR_FORMAT, "tokens is missing"),
        ({"token_type": [1, 1]}, ERR_FORMAT, "2 types"),
        ({"eos_token_id": 70000}, ERR_FORMAT, "eos_token_id is 70000"),
    ],
)
def test_gguf_refusals(pumice, tmp_path, change, status, cause):
    metadata = tiny.byte_level_metadata(tiny.byte_level_family("gpt-2"), "gpt-2")
    with pytest.raises(RefusedError, match=r"tokenizer\.gguf") as refusal:
        pumice.open(tiny.write_gguf(tmp_path, **metadata | change))
    assert (refusal.value.status, cause in str(refusal.value)) == (status, True), refusal.value


def test_an_end_id_written_as_text_is_refused(pumice, tmp_path):
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": [1, "5"]}')
    with pytest.raises(RefusedError, match=r"generation_config\.json: eos_token_id must be a number"):
        pumice.open(tiny.write_folder(tmp_path, tiny.byte_level_family("gpt-2")))


def test_a_pattern_that_backtracks_without_end_is_stopped(pumice, tmp_path):
    pumice.open(tiny.write_folder(tmp_path, tiny.byte_level_family("gpt-2"), split_on("(a+)+$")))
    with pytest.raises(RefusedError, match="backtracks"):
        pumice.encode("a" * 60 + "b")


def test_models_without_a_tokenizer(pumice, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    for write in lambda: tmp_path, lambda: tiny.write_gguf(tmp_path), lambda: tiny.write_gguf(tmp_path, model="none"):
        with pytest.raises(RefusedError, match="the model has no tokenizer"):
            pumice.open(write())
    (tmp_path / "tokenizer.model").write_bytes(b"\n")
    with pytest.raises(RefusedError, match=r"tokenizer\.model but no tokenizer\.json"):
        pumice.open(tmp_path)
