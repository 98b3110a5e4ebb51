"""`pumice chat` from a pipe and on a pseudo-terminal."""

import fcntl
import json
import os
import re
import select
import signal
import subprocess
import termios

import pytest
from cli.test_command import TEMPLATE, TOKENIZER, write_model
from llm.command import BUILD, PUMICE, await_sleep, output_of, pumice, refusal_of

GREEDY = ("--temp", 0, "-n", 8)
# A message that starts with ? makes this template fail with the conversation so far, or with its messages' lengths.
TELLING = (
    "{% if messages[-1].content.startswith('?') %}{% set held = messages[:-1] | map(attribute='content') %}"
    "{% set held = held | map('length') if messages[-1].content == '?lengths' else held %}"
    "{{ raise_exception('held=' ~ held | list | tojson(true) ~ '=held') }}{% endif %}" + TEMPLATE
)
UP, LEFT, CTRL_C, CTRL_D, CTRL_S = "\033[A", "\033[D", "\x03", "\x04", "\x13"
edits_lines = pytest.mark.skipif(
    "PUMICE_LINE_EDITING:BOOL=ON" not in (BUILD / "CMakeCache.txt").read_text(), reason="built without line editing"
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("chat"), TOKENIZER | {"tokenizer.chat_template": TELLING})


def held_in(text):
    return json.loads(re.search("held=(.*)=held", text)[1])


def held_after(model, lines, *options):
    return held_in(pumice("chat", model, *GREEDY, *options, stdin=lines + b"?\n").stderr.decode())


def test_each_answer_follows_the_whole_conversation(model):
    result = pumice("chat", model, "--system", "S", *GREEDY, stdin=b"one\ntwo\nthree")
    assert (result.returncode, result.stderr) == (0, b"")
    text = "system:S;"
    for message, answer in zip(["one", "two", "three"], result.stdout.decode().splitlines(), strict=True):
        assert answer == output_of("run", model, f"{text}user:{message};answer:", "--raw", *GREEDY)
        text += f"user:{message};assistant:{answer};"


def test_earlier_turns_are_not_read_again(model, tmp_path):
    (tmp_path / "template").write_text(TEMPLATE.replace("answer:", "assistant:"))
    options = ("--chat-template", tmp_path / "template", "--logit-bias", f"{3 + ord('x')}=100", "--stats")
    report = pumice("chat", model, *GREEDY, *options, stdin=b"one\ntwo\nsix\n").stderr.decode()
    turns = [list(map(int, row)) for row in re.findall(r"(\d+) reused, (\d+) read, (\d+) generated; (\d+) of", report)]
    new_tokens = len("x;user:two;assistant:")  # an answer's last token was chosen, but not yet read
    assert [turn[:3] for turn in turns[1:]] == [[turn[3] - 1, new_tokens, 8] for turn in turns[:2]]


def test_lines_as_windows_saves_them(model):
    clean = output_of("chat", model, *GREEDY, stdin="żółw\ntwo\n".encode())
    assert output_of("chat", model, *GREEDY, stdin="\ufeffżółw\r\n\r\n \r\ntwo".encode()) == clean
    for encoding in "utf-16", "utf-16-le", "cp1250":
        refusal = refusal_of("chat", model, stdin="żółw\n".encode(encoding))
        assert re.search(r"line 1 of the input: byte \d .* is not UTF-8", refusal)


def test_undo_clear_and_exit(model):
    assert held_after(model, b"one\ntwo\n/undo\n/etc/hosts\n")[::2] == ["one", "/etc/hosts"]
    assert held_after(model, b"one\ntwo\n/clear\n/undo\n", "--system", "S") == ["S"]
    assert len(output_of("chat", model, *GREEDY, stdin=b"one\n/exit\ntwo\n").splitlines()) == 1


def test_a_full_context_ends_a_script(model):
    result = pumice("chat", model, "--context", 32, stdin=b"one\ntwo\nthree\n")
    stopped, refused = result.stderr.decode().splitlines()
    assert (result.returncode, len(result.stdout.splitlines())) == (1, 1)
    assert "the context of 32 tokens is full" in stopped
    assert re.search(r"the context is full: .* \d+ tokens, .* in 32", refused)


def test_a_bad_template_is_found_before_the_device(model, tmp_path):
    bare, template = write_model(tmp_path, TOKENIZER), tmp_path / "template"
    assert "--chat-template" in refusal_of("chat", bare, "--device", "absent")
    left_out = "leave the user's message out"
    for source, cause in ("{{ 1 | novel }}", 'line 1: the filter "novel"'), ("", left_out), ("{{ prompt }}:", left_out):
        template.write_text(source)
        for command in "chat", "run":
            assert cause in refusal_of(command, model, "--chat-template", template, "--device", "absent")
    template.write_text("{{ messages[-1].content }}")
    assert "leave the system message out" in refusal_of(
        "chat", model, "--chat-template", template, "--system", "S", status=2
    )
    template.write_text(TEMPLATE)
    replaced = output_of("chat", bare, "--chat-template", template, *GREEDY, stdin=b"one\n")
    assert replaced == output_of("chat", model, *GREEDY, stdin=b"one\n")


def test_thinking_reaches_the_template(model, tmp_path):
    (tmp_path / "template").write_text("{{ raise_exception(enable_thinking | default('unset')) }}")
    for options, shown in ((), "unset"), (("--thinking", "on"), "True"), (("--thinking", "off"), "False"):
        assert f": {shown}" in refusal_of("chat", model, "--chat-template", tmp_path / "template", *options, status=2)


class Terminal:
    """The command on a pseudo-terminal of its own, in the C locale."""

    def __init__(self, arguments, output):
        self.end, self.device = os.openpty()
        self.output = output or self.device
        termios.tcsetwinsize(self.device, (24, 80))
        self.modes = termios.tcgetattr(self.device)
        self.unread = b""
        self.process = subprocess.Popen(
            [PUMICE, "chat", *map(str, arguments)],
            env=os.environ | {"PUMICE_DEVICE": "cpu", "TERM": "xterm", "LC_ALL": "C", "EDITRC": os.devnull},
            preexec_fn=self.enter,
        )
        self.await_prompt()

    def enter(self):
        output = os.dup(self.output)
        os.login_tty(self.device)
        os.dup2(output, 1)
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    def expect(self, pattern):
        """All that was shown up to the end of the pattern's next match."""
        while not (match := re.search(pattern, self.unread)):
            assert select.select([self.end], [], [], 60)[0], self.unread
            self.unread += os.read(self.end, 65536)
        shown, self.unread = self.unread[: match.end()], self.unread[match.end() :]
        return shown.decode()

    def await_prompt(self):
        shown = self.expect(rb"\n(\033\[\?2004[hl])*> ")
        await_sleep(self.process)
        return shown

    def press(self, keys):
        os.write(self.end, keys.encode())

    def say(self, keys):
        self.press(keys + "\r")
        return self.await_prompt()

    def held(self, what=""):
        return held_in(self.say("?" + what))


@pytest.fixture
def terminal(model):
    started = []

    def start(*options, output=None):
        started.append(Terminal([model, "--temp", 0, *options], output))
        return started[0]

    yield start
    for chat in started:
        try:
            chat.press(CTRL_D)
            assert chat.process.wait(60) == 0
            assert termios.tcgetattr(chat.device) == chat.modes
        finally:
            chat.process.kill()
            os.close(chat.end)
            os.close(chat.device)


def test_ctrl_c_stops_the_answer_and_keeps_the_conversation(terminal):
    chat = terminal("--context", 100_000, "--logit-bias", f"{3 + ord('x')}=100", "--stats", "--threads", 1)
    lengths = []
    for message in "one", "two":
        chat.press(message + "\r")
        chat.expect(rb"xxxx")
        if message == "two":  # while it waits for the terminal to take its text
            chat.press(CTRL_S)
            await_sleep(chat.process)
        chat.press(CTRL_C)
        lengths.append(int(re.search(r"(\d+) generated", chat.await_prompt())[1]))
    assert all(4 <= length < 50_000 for length in lengths)
    assert chat.held("lengths") == [3, lengths[0], 3, lengths[1]]


def test_ctrl_c_just_after_the_answer_spares_the_next_message(terminal):
    reader, writer = os.pipe()
    filled = os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    chat = terminal("-n", 0, "--threads", 1, output=writer)
    chat.press("one\r")
    chat.expect(rb"one.*\n")
    await_sleep(chat.process)  # it cannot end the answer's line
    chat.process.send_signal(signal.SIGINT)
    os.read(reader, filled)
    chat.expect(rb"> ")
    await_sleep(chat.process)
    assert "Ctrl-D" not in chat.say("two")
    assert chat.held() == ["one", "", "two", ""]
    os.close(reader)
    os.close(writer)


def test_ctrl_c_at_the_prompt_drops_the_line(terminal):
    chat = terminal("-n", 4)
    chat.say("one")
    for _ in range(2):
        chat.press("never mind")
        chat.expect(rb"mind")
        await_sleep(chat.process)
        chat.press(CTRL_C)
        assert "Ctrl-D" in chat.await_prompt()
    chat.say("two")
    assert chat.held()[::2] == ["one", "two"]


def test_the_chat_outlives_a_full_context(terminal):
    chat = terminal("--context", 64, "-n", 4)
    chat.say("one")
    assert "the context is full" in chat.say("x" * 64)
    chat.say("two")
    assert chat.held()[::2] == ["one", "two"]


@edits_lines
def test_editing_history_and_several_lines(terminal):
    chat = terminal("-n", 2, "--context", 512)
    chat.say(f"żłw 中{LEFT * 4}ó")
    chat.say(f"{UP}文")
    chat.say("first\033\rsecond")
    chat.say("see \033[200~def f():\r\treturn 1\r\033[201~ok")
    assert chat.held()[::2] == ["żółw 中", "żółw 中文", "first\nsecond", "see def f():\n\treturn 1\nok"]
