"""Language models and their sessions."""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._handles import Handle, Resource
from ._library import (
    Progress,
    StrPath,
    call,
    constant,
    desc,
    exception_for,
    fetch,
    ffi,
    keeping,
    lib,
    reporter,
    string,
    view,
)
from .device import DeviceLike, get_device
from .errors import ArgumentError, UnsupportedError
from .generation import ChatSampling, Generation, Piece, Sampling, read_piece, start
from .hub import resolve
from .text import ChatOptions, Messages, Tokenizer, c_tokens, refuse_unknown


def _split(options: ChatSampling) -> tuple[Any, Any]:
    """Into ChatOptions and Sampling."""
    refuse_unknown(options, ChatSampling)
    layout = {name: value for name, value in options.items() if name in ChatOptions.__annotations__}
    return layout, {name: value for name, value in options.items() if name not in layout}


class Model(Resource):
    """A language model from a GGUF file, a Hugging Face folder or a hub name. Threads may share it.

    `context` is the most tokens in a sequence, and `batch_size` the most sequences that a batch runs at once.
    `quant` quantises the matrices while loading.
    """

    def __init__(
        self,
        model: StrPath,
        *,
        device: DeviceLike = None,
        context: int | None = None,
        batch_size: int | None = None,
        precision: Literal["default", "f32"] = "default",
        quant: Literal["q8_0", "q4_0", "q4tp"] | None = None,
        progress: Progress | None = None,
    ) -> None:
        self._settings = {"context": context, "precision": constant("PRECISION", precision)}
        self._batch_size = batch_size
        weight_type = constant("WEIGHTS", quant) if quant else None
        self.device = get_device(device)
        self.path = resolve(model, progress, check=lib.pumice_model_check)
        options = desc("model_desc", progress=reporter(progress), quant=weight_type, **self._settings)
        pointer = fetch(lib.pumice_model_open, self.device._handle.pointer, string(self.path), options)
        self._handle = Handle(keeping(pointer, options), lib.pumice_model_close, self.device._handle)
        self.vocab_size: int = lib.pumice_model_get_info(pointer).vocabulary
        self._idle: list[Handle] = []

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.path)

    @functools.cached_property
    def _tokenizer_if_any(self) -> Tokenizer | None:
        try:
            return self.tokenizer
        except UnsupportedError:
            return None

    def _encode(self, prompt: str | ArrayLike) -> ArrayLike:
        return self.tokenizer.encode(prompt) if isinstance(prompt, str) else prompt

    def _new_session(self, **settings: object) -> Handle:
        options = desc("session_desc", progress=reporter(), **self._settings | settings)
        pointer = fetch(lib.pumice_session_create, self._handle.pointer, options)
        return Handle(pointer, lib.pumice_session_destroy, self._handle)

    @contextlib.contextmanager
    def _borrow_session(self) -> Iterator[Handle]:
        """The one that was used last, which may have read the start of the next prompt."""
        with self._handle.lock:
            session = self._idle.pop() if self._idle else self._new_session()
        try:
            yield session
        finally:
            self._idle.append(session)

    def _pieces(self, tokens: ArrayLike, sampling: Sampling, is_answer: bool) -> Iterator[Piece]:
        with self._borrow_session() as session:
            call(lib.pumice_session_assign, session.pointer, *c_tokens(tokens))
            tokenizer, with_logprobs = self._tokenizer_if_any, sampling.get("logprobs") is not None
            _matcher = start(self._handle, session, tokenizer, sampling, is_answer=is_answer)
            yield Piece()
            found = ffi.new("pumice_piece **")
            while True:
                if tokenizer and tokenizer.closed:
                    raise ArgumentError("the model's tokenizer is closed")
                with session.lock:
                    call(lib.pumice_session_next, session.pointer, found)
                    piece = read_piece(found[0], with_logprobs)
                if piece.stop:
                    break
                yield piece
        yield piece

    def _generate(self, tokens: ArrayLike, sampling: Sampling, is_answer: bool) -> Generation:
        pieces = self._pieces(tokens, sampling, is_answer)
        next(pieces)  # so that wrong arguments raise here
        return Generation(pieces)

    def generate(self, prompt: str | ArrayLike, **sampling: Unpack[Sampling]) -> Generation:
        """Continues a text, or a sequence of token ids."""
        return self._generate(self._encode(prompt), sampling, is_answer=False)

    def chat(self, messages: Messages, **options: Unpack[ChatSampling]) -> Generation:
        """Answers a conversation, or one message. What it shares with the last one is not read again."""
        layout, sampling = _split(options)
        return self._generate(self.tokenizer.encode_chat(messages, **layout), sampling, is_answer=True)

    @functools.cached_property
    def _batch(self) -> Handle:
        options = desc("batch_desc", sequences=self._batch_size, **self._settings)
        return Handle(
            fetch(lib.pumice_batch_create, self._handle.pointer, options), lib.pumice_batch_destroy, self._handle
        )

    def _generate_together(self, prompts: list[ArrayLike], sampling: Sampling, is_answer: bool) -> list[Generation]:
        batch, with_logprobs = self._batch, sampling.get("logprobs") is not None
        answers: dict[object, list[Piece]] = {}
        matchers = []
        with batch.lock, contextlib.ExitStack() as sessions:
            for tokens in prompts:
                session = Handle(fetch(lib.pumice_batch_add_session, batch.pointer), lib.pumice_session_destroy, batch)
                sessions.callback(session.close)
                call(lib.pumice_session_assign, session.pointer, *c_tokens(tokens))
                matchers.append(start(self._handle, session, self._tokenizer_if_any, sampling, is_answer=is_answer))
                answers[session.pointer] = []
            pieces, unfinished = ffi.new("pumice_piece ***"), len(answers)
            while unfinished:
                for index in range(fetch(lib.pumice_batch_step, batch.pointer, pieces)):
                    piece = pieces[0][index]
                    if piece.stop == lib.PUMICE_STOP_FAILED:
                        raise exception_for(piece.error)
                    answers[piece.session].append(read_piece(piece, with_logprobs))
                    unfinished -= piece.stop != lib.PUMICE_STOP_NONE
        return [Generation(iter(answer)) for answer in answers.values()]

    def generate_batch(self, prompts: Iterable[str | ArrayLike], **sampling: Unpack[Sampling]) -> list[Generation]:
        """As `generate` for each prompt, but in shared steps. It returns when all are done."""
        return self._generate_together([self._encode(prompt) for prompt in _many(prompts)], sampling, is_answer=False)

    def chat_batch(self, conversations: Iterable[Messages], **options: Unpack[ChatSampling]) -> list[Generation]:
        """The same for `chat`."""
        layout, sampling = _split(options)
        prompts: list[ArrayLike] = [self.tokenizer.encode_chat(messages, **layout) for messages in _many(conversations)]
        return self._generate_together(prompts, sampling, is_answer=True)


def _many(prompts: Iterable[Any]) -> Iterable[Any]:
    if isinstance(prompts, str):
        raise TypeError("a batch is a list of prompts, not one string")
    return prompts


class Session(Resource):
    """A sequence of tokens and the model's memory of it, for working with logits."""

    def __init__(self, model: Model, *, all_logits: bool = False) -> None:
        self._model, self._all_logits = model, all_logits
        self._handle = model._new_session(all_logits=all_logits)

    @property
    def tokens(self) -> NDArray[np.int32]:
        with self._handle.lock:
            info = lib.pumice_session_get_info(self._handle.pointer)
            return view(info.tokens, info.length, np.int32).copy()

    def feed(self, tokens: ArrayLike) -> NDArray[np.float32]:
        """Appends token ids, and gives the logits after the last: or with `all_logits`, a row for each."""
        ids, count = c_tokens(tokens)
        vocabulary = self._model.vocab_size
        logits = np.empty((count if self._all_logits else 1, vocabulary), np.float32)
        with self._handle.lock:
            info = lib.pumice_session_get_info(self._handle.pointer)
            length, step = info.length, info.step if self._all_logits else max(count, 1)
            try:
                for first in range(0, max(count, 1), step):
                    got = fetch(lib.pumice_session_feed, self._handle.pointer, ids + first, min(step, count - first))
                    for index, row in enumerate(logits[first : first + got.rows]):
                        row[:] = view(got.values + index * got.pitch, vocabulary, np.float32)
            except BaseException:
                self.rewind(length)
                raise
        return logits if self._all_logits else logits[0]

    def score(self, tokens: ArrayLike) -> NDArray[np.float32]:
        """Appends token ids to a session that holds some, and gives each one's log-probability."""
        ids, count = c_tokens(tokens)
        scores = np.empty(count, np.float32)
        with self._handle.lock:
            call(lib.pumice_session_score, self._handle.pointer, ids, count, ffi.from_buffer("float[]", scores))
        return scores

    def rewind(self, length: int) -> None:
        """Forgets all but the first `length` tokens."""
        with self._handle.lock:
            call(lib.pumice_session_rewind, self._handle.pointer, length)
