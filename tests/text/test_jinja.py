"""The template interpreter against Jinja as transformers sets it up."""

import random
import time

import jinja2
import pytest
from templates import EXPRESSIONS, STATEMENTS, TYPE_TESTS, VARIABLES
from text_driver import ERR_ARGUMENT, ERR_FORMAT, ERR_UNSUPPORTED, RefusedError
from transformers.utils.chat_template_utils import _compile_jinja_template as compile_reference


def test_expressions(pumice):
    expressions = [item for line in EXPRESSIONS.strip().splitlines() for item in line.split(" ; ")]
    subjects = [
        "missing",
        "nothing",
        "true",
        "false",
        "1",
        "1.5",
        "text",
        "numbers",
        "tool",
        "namespace()",
        "(words | select)",
    ]
    expressions += [f"{subject} is {test}" for subject in subjects for test in TYPE_TESTS.split()]
    for expression in expressions:
        source = "{{ " + expression + " }}"
        assert pumice.render(source, **VARIABLES) == compile_reference(source).render(VARIABLES), expression


@pytest.mark.parametrize("source", STATEMENTS)
def test_statements(pumice, source):
    assert pumice.render(source, **VARIABLES) == compile_reference(source).render(VARIABLES)


def test_whitespace_control(pumice):
    generator = random.Random(1)

    def piece():
        opening, closing = generator.choices(["", "", "-", "+"], k=2)
        tags = [
            f"{{%{opening} set x = 1 {closing}%}}",
            f"{{#{opening} c {closing}#}}",
            f"{{{{{opening} 1 {closing.strip('+')}}}}}",
        ]
        return generator.choice([*tags, " ", "\t ", "\n", "\n", "\r\n", "\u00a0", "a"])

    for _ in range(1500):
        source = "".join(piece() for _ in range(8))
        assert pumice.render(source) == compile_reference(source).render(), repr(source)


@pytest.mark.parametrize("zone", ["UTC0", "AAA-13:45", "EST5EDT,M3.2.0,M11.1.0", "BBB-10CCC,M10.1.0,M4.1.0"])
def test_the_date_is_local(time_zone, pumice):
    source = "{{ strftime_now('%d %b %Y, %A %a %B %-d %e %m %y %j %F %H:%M %I %p %%') }}"
    before, ours, after = compile_reference(source).render(), pumice.render(source), compile_reference(source).render()
    assert ours in (before, after)


@pytest.fixture
def time_zone(zone):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    "expression",
    [
        "'a' + user + 'b' ~ user",
        "('a ' + user + ' ') | trim",
        "('ab' + user)[1:-1] + user[0] + user[::-1] + user[::2]",
        "('a' + user).split('Y') | join('b')",
        "user.replace('Y', 'b') + 'aba' | replace('b', user)",
        "('a' + user) | upper | replace('A', 'a') + user | title | upper",
        "[user, 'a', {user: user}] | tojson + [user] | string",
        "'a{}b'.format(user) + user.format() + strftime_now(user)",
        "user | list | sort | unique | join + user * 2 + (user | indent(first=true))",
        "echo(user) + (keyed | first) + (keyed | dictsort)[0][0]",
    ],
)
def test_marks_follow_the_users_bytes(pumice, expression):
    """The user's bytes are the capitals."""
    source = "{% macro echo(x) %}{% set y %}a{{ x }}{% endset %}{{ y }}b{% endmacro %}{{ own }}{{ " + expression + " }}"
    text, marks = pumice.render_marked(source, {"own": "c"}, {"user": "XYZ", "keyed": {"K": 1}})
    assert any(marks)
    assert list(marks) == [chr(byte).isupper() for byte in text], text


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{{ 1 + }}", "expected a value"),
        ("{{ 'open }}", "string is not closed"),
        ("{{ 1", "not closed"),
        ("{# open", "not closed"),
        ("{{ a ? b }}", 'unexpected "?"'),
        ("{% if x %}", "not closed"),
        ("{% for x in y %}{% endif %}", "expected endfor"),
        ("{% endfor %}", "closes no block"),
        ("{% break %}", "outside a loop"),
        ("{{ missing.name }}", '"missing" is undefined'),
        ("{{ 'a' + missing }}", '"missing" is undefined'),
        ("{{ missing() }}", '"missing" is undefined'),
        ("{{ 'a' + 1 }}", "an integer"),
        ("{{ 1 // 0 }}", "division by zero"),
        ("{{ none | length }}", "none"),
        ("{% for x in 3 %}{% endfor %}", "cannot iterate over an integer"),
        ("{% set a, b = [1] %}", "unpack"),
        ("{% set x = {} %}{% set x.y = 1 %}", "a dict"),
        ("{% macro m() %}{% endmacro %}{{ m(1) }}", "does not take"),
        ("{{ range(10 ** 6) }}", "100000"),
    ],
)
def test_what_jinja_refuses_is_refused_with_its_line(pumice, source, cause):
    with pytest.raises((jinja2.TemplateError, TypeError, ValueError, ArithmeticError, SyntaxError)):
        compile_reference(source).render()
    with pytest.raises(RefusedError, match=r"^line 3: ") as refusal:
        pumice.render("first\r\n{{ 2 }}\n" + source)
    assert (refusal.value.status, cause in str(refusal.value)) == (ERR_FORMAT, True), refusal.value


TEN_THOUSAND = "{% for i in range(10000) %}"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{{ 'a' | wordwrap }}", 'filter "wordwrap"'),
        ("{{ 'a' is escaped }}", 'test "escaped"'),
        ("{{ 'a'.zfill(3) }}", 'method "zfill"'),
        ("{{ [].append(3) }}", 'method "append"'),
        ("{{ 'a' | trim(width=3) }}", "arguments"),
        ("{% include 'other' %}", 'tag "include"'),
        ("{% for x in [] recursive %}{% endfor %}", "recursive"),
        ("{{ '%d' % 1 }}", "formatting"),
        ("{{ range(*[1]) }}", "unpacking"),
        ("{{ 2 ** 70 }}", "out of range"),
        pytest.param("x" * 2**20 + "x", "the limit is", id="source"),
        pytest.param("{{ " + "(" * 5000 + " }}", "levels deep", id="brackets"),
        pytest.param("{{ " + "not " * 5000 + " }}", "levels deep", id="not"),
        pytest.param("{{ 1" + " + 1" * 5000 + " }}", "levels deep", id="sum"),
        pytest.param("{% if 1 %}" * 5000, "levels deep", id="blocks"),
        pytest.param("{% set " + "(" * 5000 + " %}", "levels deep", id="target"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "levels deep"),
        ("{% set n = namespace(x=0) %}" + TEN_THOUSAND + "{% set n.x = [n.x] %}{% endfor %}{{ n.x }}", "levels deep"),
        ("{% set r = range(10000) %}{% for i in r %}{% for j in r %}{% endfor %}{% endfor %}", "steps"),
        ("{% set s = 'ab' * 10 ** 6 %}" + TEN_THOUSAND + "{{ 'c' in s }}{% endfor %}", "steps"),
        ("{% set s = 'x' * 10 ** 4 %}" + TEN_THOUSAND + "{{ s }}{% endfor %}", "longer than 16 MiB"),
        ("{{ [1] * 10 ** 9 }}", "memory"),
    ],
)
def test_what_is_unsupported_or_past_a_limit_is_refused_by_name(pumice, source, cause):
    with pytest.raises(RefusedError, match=r"^line 1: ") as refusal:
        pumice.render(source)
    assert (refusal.value.status, cause in str(refusal.value)) == (ERR_UNSUPPORTED, True), refusal.value


def test_raise_exception_gives_the_templates_message(pumice):
    with pytest.raises(RefusedError, match=r"^line 2: Roles must alternate$") as refusal:
        pumice.render("\n{{ raise_exception('Roles must ' + 'alternate') }}")
    assert refusal.value.status == ERR_ARGUMENT


def test_a_long_conversation_joined_piece_by_piece_stays_within_the_limits(pumice):
    source = (
        "{% set ns = namespace(out='') %}{% for m in messages %}{% if loop.index0 < messages | length %}"
        "{% set ns.out = ns.out + '[' + m.content + ']' %}{% endif %}{% endfor %}{{ ns.out }}"
    )
    assert pumice.render(source, messages=[{"content": "x" * 100}] * 10000) == ("[" + "x" * 100 + "]") * 10000


def test_damaged_templates_render_or_are_refused(pumice):
    generator = random.Random(2)
    sources = STATEMENTS + ["{{ [" + line.replace(" ; ", ", ") + "] }}" for line in EXPRESSIONS.strip().splitlines()]
    outcomes = set()
    for _ in range(4000):
        source, other = (generator.choice(sources).encode() for _ in range(2))
        cut, start = generator.randrange(len(source)), generator.randrange(len(other))
        damaged = source[:cut] + other[start : start + generator.randrange(6)] + source[cut + generator.randrange(6) :]
        try:
            pumice.render_marked(damaged, {}, VARIABLES)
            outcomes.add(0)
        except RefusedError as refusal:
            outcomes.add(refusal.status)
    assert outcomes == {0, ERR_FORMAT, ERR_UNSUPPORTED}
