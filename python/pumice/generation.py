"""The settings of generating, and the pieces of text that it gives."""

import json
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Self, TypeAlias, TypedDict

from ._handles import Handle
from ._library import CData, call, desc, fetch, ffi, lib, string, text
from .errors import ArgumentError
from .text import ChatOptions, Tokenizer, refuse_unknown

Stop: TypeAlias = Literal["end", "string", "max_tokens", "context_full"]

_STOPS: dict[int, Stop] = {
    lib.PUMICE_STOP_END: "end",
    lib.PUMICE_STOP_STRING: "string",
    lib.PUMICE_STOP_MAX_TOKENS: "max_tokens",
    lib.PUMICE_STOP_CONTEXT_FULL: "context_full",
}


class Sampling(TypedDict, total=False):
    """What is not given is as the model's files recommend, or else off. With no temperature, choices are greedy."""

    max_tokens: int | None  # new ones
    max_new_tokens: int | None  # the same, by transformers' name
    do_sample: bool  # False for greedy choices; True for a temperature of 1 where nothing sets one
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    repetition_penalty: float
    repetition_window: int
    presence_penalty: float
    frequency_penalty: float
    logit_bias: Mapping[int, float]
    seed: int | None  # random by default
    stop: str | Sequence[str]
    ignore_end: bool
    logprobs: int  # report log-probabilities, with this many of the likeliest tokens
    json_schema: Mapping[str, Any]  # the text is JSON that fits it


class ChatSampling(Sampling, ChatOptions, total=False):
    """Both sets of options."""


class Piece(str):
    """The text that one token completes, which may be empty."""

    token: int | None = None
    logprob: float | None = None
    top_logprobs: Mapping[int, float] | None = None
    stop: Stop | None = None


def read_piece(piece: CData, with_logprobs: bool) -> Piece:
    read = Piece(text(piece.text, piece.size))
    if piece.token >= 0:
        read.token = piece.token
        if with_logprobs:
            read.logprob = piece.log_probability
            others = (piece.alternatives[index] for index in range(piece.alternative_count))
            read.top_logprobs = {other.token: other.log_probability for other in others}
    read.stop = _STOPS.get(piece.stop)
    return read


class Generation:
    """An iterator of pieces, each made when it is asked for. Its properties, and `str`, run it to the end."""

    def __init__(self, source: Iterator[Piece]) -> None:
        self._source = source
        self._pieces: list[Piece] = []

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Piece:
        self._pieces.append(next(self._source))
        return self._pieces[-1]

    @property
    def pieces(self) -> list[Piece]:
        """All of them, from the first."""
        self._pieces.extend(self._source)
        return self._pieces

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    @property
    def tokens(self) -> list[int]:
        return [piece.token for piece in self.pieces if piece.token is not None]

    @property
    def stop(self) -> Stop | None:
        """Why it ended; None if an exception ended it."""
        return self.pieces[-1].stop if self.pieces else None

    def __str__(self) -> str:
        return self.text


def start(
    model: Handle, session: Handle, tokenizer: Tokenizer | None, sampling: Sampling, *, is_answer: bool
) -> object:
    """Has the session generate. Keep the result for as long as it does."""
    refuse_unknown(sampling, Sampling)
    given: dict[str, Any] = {name: value for name, value in sampling.items() if value is not None}
    if "max_new_tokens" in given:
        given["max_tokens"] = given.pop("max_new_tokens")
    do_sample = given.pop("do_sample", None)
    if given.get("max_tokens", 1) < 1:
        raise ArgumentError(f"max_tokens is {given['max_tokens']}; it must be at least 1, or None")
    if given.get("top_p") == 0:  # the tightest limit, which the library would read as none
        given["top_k"] = 1
    stop = given.pop("stop", ())
    stops = [string(word) for word in ([stop] if isinstance(stop, str) else stop)]
    biases = list(given.pop("logit_bias", {}).items())
    logprobs, schema, matcher = given.pop("logprobs", None), given.pop("json_schema", None), None
    if schema is not None:
        if tokenizer is None:
            raise ArgumentError("json_schema needs a model with a tokenizer")
        index, source = tokenizer._index, string(json.dumps(schema))
        pointer = fetch(
            lib.pumice_matcher_create, index.pointer, ffi.new("pumice_rule *", (lib.PUMICE_RULE_JSON, source))
        )
        matcher = Handle(pointer, lib.pumice_matcher_destroy, index)
    options = desc(
        "generate_desc",
        seed=secrets.randbits(64),
        stop_strings=ffi.new("char *[]", stops),
        stop_count=len(stops),
        biases=ffi.new("pumice_bias[]", biases),
        bias_count=len(biases),
        log_probabilities=logprobs is not None,
        alternatives=logprobs,
        matcher=matcher and matcher.pointer,
        starts_text=is_answer,
    )
    call(lib.pumice_model_get_sampling, model.pointer, options)
    for name, value in given.items():
        setattr(options, name, value)
    if do_sample is not None:
        options.temperature = given.get("temperature", options.temperature or 1) if do_sample else 0
    call(lib.pumice_session_start, session.pointer, tokenizer._handle.pointer if tokenizer else ffi.NULL, options)
    return matcher
