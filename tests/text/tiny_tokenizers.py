"""Small tokenizers of each family, trained by the reference packages, and texts that tell tokenizers apart."""

import functools
import io
import json
import random

import gguf
import sentencepiece
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

TEXTS = [
    "",
    " ",
    "Hello world",
    " Hello  world ",
    "48151+6234=54385, 3.14159 and 1,000,000 ٣٤٥ ½ Ⅷ x²",
    "SHE'LL say it's they'RE we'd I'M 'ſ",
    "one\r\ntwo\r\n\r\nthree\n\n\n  four  \n \n\t",
    "trailing spaces   ",
    "def f(x):\n    return {'a': x[0] ** 2}  # done\n\n\tif (a<=b && c) { y /= 2; }\n//\n/ path/to/file",
    "cafe\u0301 caf\u00e9 a\u0323\u0307 a\u0307\u0323 \u212b \ufb01 \u1100\u1161\u11a8 \u0301start >\u0338",
    "😀 👩‍👩‍👧‍👦 🇵🇱 ❤️ 👍🏽",
    "中文分词测试，日本語のテキスト。한국어 문장",
    "Zażółć gęślą jaźń\n안녕하세요",
    "ภาษาไทย हिन्दी العربية Ελληνικά ǅ camelCaseHTTPServer",
    "a\u00a0b\u2003c\u3000 d\u180e \u180ee\u0085f\u2028g\u200bh\x0b\x0c\x1c\x1f i\ufeff",
    "nul\0byte \x7f \u00ad \ufffd",
    "▁already ▁▁spelled▁",
    "a" * 70 + " " * 40 + "!" * 33 + "7" * 20,
]
INVALID_TEXTS = ["中".encode()[:2], b"\xff", b"a \xc0\xaf b", b"\xed\xa0\x80", b"ok\xf0\x9f\x98", b"\x80 \xf5\x80e\xcc"]


def random_texts(count, extra=()):
    """Seeded mixtures of scraps of the texts above and of `extra`."""
    generator = random.Random(count)

    def scrap():
        if extra and generator.random() < 0.3:
            return generator.choice(extra)
        text = generator.choice(TEXTS[1:])
        start = generator.randrange(len(text))
        return text[start : start + generator.randint(1, 8)]

    return ["".join(scrap() for _ in range(generator.randint(1, 12))) for _ in range(count)]


CONTROL = ["<s>", "</s>", "<|user|>", "<|assistant|>", "<|system|>", "<|stop|>"]
BOS, EOS, STOP = 0, 1, 5

WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+"
REST = r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
TEKKEN = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|"
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|"
    r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def byte_level(*before, use_regex=False, add_prefix_space=False):
    steps = [pre_tokenizers.Split(Regex(step), "isolated") if isinstance(step, str) else step for step in before]
    return pre_tokenizers.Sequence([*steps, pre_tokenizers.ByteLevel(add_prefix_space, use_regex=use_regex)])


# By their names in GGUF.
FAMILIES = {
    "default": byte_level(r"[\p{P}\$\+<=>\^~\|]+", GPT2, r"\p{N}+", "[0-9][0-9][0-9]"),
    "gpt-2": byte_level(use_regex=True),
    "smollm": byte_level(pre_tokenizers.Digits(individual_digits=True), use_regex=True),
    "llama-bpe": byte_level(WORDS + r"|\p{N}{1,3}|" + REST),
    "qwen2": byte_level(WORDS + r"|\p{N}|" + REST),
    "tekken": byte_level(TEKKEN),
}


def train(pre_tokenizer, alphabet, size, **model_options):
    tokenizer = Tokenizer(models.BPE(**model_options))
    tokenizer.pre_tokenizer = pre_tokenizer
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=CONTROL, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(TEXTS * 3 + random_texts(300), trainer)
    return tokenizer


def add_start_token(tokenizer):
    start = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", BOS)])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), start])


@functools.cache
def unsplit_byte_level():
    """Its merges cross every boundary, so that a wrong split changes the ids. Its last pieces have no merge."""
    description = json.loads(train(byte_level(), pre_tokenizers.ByteLevel.alphabet(), 1500).to_str())
    for word in ["Hello", "Ġworld", "three", "Ġspaces"]:
        description["model"]["vocab"].setdefault(word, len(description["model"]["vocab"]))
    return json.dumps(description)


def byte_level_family(name):
    tokenizer = Tokenizer.from_str(unsplit_byte_level())
    tokenizer.pre_tokenizer = FAMILIES[name]
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_tokens(["<think>"])
    if name == "qwen2":
        tokenizer.normalizer = normalizers.NFC()
    if name in ("llama-bpe", "tekken"):
        tokenizer.model.ignore_merges = True
        add_start_token(tokenizer)
    return tokenizer


@functools.cache
def metaspace_description(crosses_words):
    description = json.loads(train(pre_tokenizers.Metaspace(split=not crosses_words), [], 700).to_str())
    model = description["model"]
    kept = [piece for piece in model["vocab"] if not set(piece) & set("한😀ż\0")]
    kept += ["<unk>"] + [f"<0x{byte:02X}>" for byte in range(256)]
    model["vocab"] = {piece: index for index, piece in enumerate(kept)}
    model["merges"] = [pair for pair in model["merges"] if "".join(pair) in model["vocab"]]
    model.update(byte_fallback=True, fuse_unk=True, unk_token="<unk>")
    return json.dumps(description)


def metaspace(scheme, crosses_words=False):
    """SentencePiece as tokenizer.json has it. The "legacy" scheme is Llama 2's, which uses normalisers."""
    tokenizer = Tokenizer.from_str(metaspace_description(crosses_words))
    if scheme == "legacy":
        tokenizer.pre_tokenizer = None
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=scheme == "always")
    add_start_token(tokenizer)
    return tokenizer


def write_folder(folder, tokenizer, edit=None, **config):
    """`edit` may change tokenizer.json's contents, and `config` goes into tokenizer_config.json."""
    description = json.loads(tokenizer.to_str())
    if edit:
        edit(description)
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>", **config}
    (folder / "tokenizer.json").write_text(json.dumps(description))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def write_gguf(folder, chat_template=None, architecture="llama", **metadata):
    """Writes each value that is not None under tokenizer.ggml."""
    path = folder / "tokenizer.gguf"
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in metadata.items():
        if value is not None:
            writer.add_key_value(f"tokenizer.ggml.{key}", value, gguf.GGUFValueType.get_type(value))
    if chat_template:
        writer.add_chat_template(chat_template)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def byte_level_metadata(tokenizer, pre):
    added = tokenizer.get_added_tokens_decoder()
    types = {index: 3 if token.special else 4 for index, token in added.items()}
    ids = range(tokenizer.get_vocab_size())
    return {
        "model": "gpt2",
        "pre": pre,
        "tokens": [tokenizer.id_to_token(index) for index in ids],
        "token_type": [types.get(index, 1) for index in ids],
        "merges": [" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]],
        "bos_token_id": BOS,
        "eos_token_id": EOS,
    }


def train_sentencepiece(**options):
    model = io.BytesIO()
    options = {"vocab_size": 700, "byte_fallback": True, "character_coverage": 0.98, **options}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(text for text in random_texts(300) if "\0" not in text),
        model_writer=model,
        model_type="bpe",
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def sentencepiece_metadata(processor):
    def type_of(index):
        return (
            2
            if processor.is_unknown(index)
            else 3
            if processor.is_control(index)
            else 6
            if processor.is_byte(index)
            else 1
        )

    ids = range(processor.vocab_size())
    return {
        "model": "llama",
        "tokens": [processor.id_to_piece(index) for index in ids],
        "scores": [processor.get_score(index) for index in ids],
        "token_type": [type_of(index) for index in ids],
    }
