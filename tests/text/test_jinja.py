"""The template interpreter against Jinja as transformers sets it up."""

import random
import time

import jinja2
import pytest
from text_driver import ERR_ARGUMENT, ERR_FORMAT, ERR_UNSUPPORTED, RefusedError
from transformers.utils.chat_template_utils import _compile_jinja_template as compile_reference

VARIABLES = {
    "text": "  Héllo wörld, it's 中文 \n",
    "odd": "a\"b'c\\d\n\t\x01\x7f\u00a0😀",
    "numbers": [3, 1, 2, 1],
    "words": ["pear", "Apple", "fig", "apple"],
    "nothing": None,
    "huge": 2**63 - 1,
    "people": [
        {"name": "Zoe", "age": 30, "pet": {"kind": "cat"}},
        {"name": "al", "age": 4, "pet": {"kind": "dog"}, "x": 0},
    ],
    "tool": {"name": "f", "required": [], "options": {}, "strict": True, "limit": 1.5, "default": None},
}

# Each line holds expressions, with " ; " between them.
EXPRESSIONS = r"""
1 + 2 * 3 - 4 ; 7 / 2 ; 6 / 3 ; -7 // 2 ; -7 % 3 ; 7 % -3
2 ** 10 ; 2 ** -1 ; 2 ** 3 ** 2 ; -2 ** 2 ; 7.5 // 2 ; -7.5 % 2
0.1 + 0.2 ; 1e3 ; 1e16 ; 1.5e-7 ; 100000.0 ; true + 1 ; +3 ; - -3 ; -3 | abs ; 1 ~ 2 * 3 ~ none ; 3 ** 38
1 < 2 < 3 ; 3 > 2 > 2 ; 1 == 1.0 ; true == 1
'a' < 'b' ; 'ab' >= 'a' ; [1, 2] < [1, 3] ; (1, 2) == [1, 2] ; 2 <= 1
{'a': 1, 'b': 2} == {'b': 2, 'a': 1} ; missing == missing ; missing != none ; (1 == 2) != (3 % 2 == 0)
'' or 'b' ; 'a' and 0 ; not [] ; not 1 in numbers ; missing and missing.x ; 'y' if nothing else 'n' ; 'y' if 0
'ö' in text ; 'x' not in text ; '' in '' ; 'name' in tool ; 5 in numbers ; 1 in missing ; 'fig' in ('a', 'fig')
'a' 'b' "c" ; '\n\t\\\'\"\x41\u00e9\U0001F600\101' ; '}} %} {{'
{'a': {'b': 1}} ; [1, 'a', none, true,] ; (1,) ; ()
'ab' * 2 ; 2 * [1] ; 'a' * -1 ; numbers + [9] ; [odd, "it's", '"'] ; tool ; missing ; nothing
text[3] ; text[-3] ; text[99] ; text[2:7] ; text[:-4] ; text[5:2] ; text[::-1] ; text[1::3] ; text[-99:99]
numbers[-1] ; numbers[1:] ; numbers[::-1] ; numbers[3:0:-2] ; numbers[:] ; numbers[-9::-1] ; people.0.pet.kind
tool['name'] ; tool.absent ; nothing.x ; {1: 'a'}[1] ; people[1]['pet'].kind ; numbers[7] is defined
{'items': {'a': 1}}.items.a is defined ; {'items': 1}['items'] ; tool['items'] is defined ; tool.keys is callable
tool.strict is sameas true ; 1 is sameas true ; nothing is sameas none ; false is sameas true
huge ; huge | tojson ; huge > 1
text | trim ; text.strip() ; text.lstrip()
text.rstrip(' \n文') ; 'xxaxx' | trim('x') ; 5 | trim ; missing | trim
text.split() ; text.split(' ') ; text.split(none, 1)
'a</t>b</t>c'.split('</t>')[-1] ; 'a,b,c'.split(',', 1) ; ''.split(',')
'a\nb\r\n\nc\n'.splitlines() ; text.replace('l', 'LL') ; text | replace('l', '', 2)
text.count('l') ; text.find('w') ; text.find('?')
text | upper ; text.lower() ; 'hELLO wORLD' | capitalize ; text | title ; text.title() ; 'straße'.upper()
text.startswith('  H') ; text.endswith(('x', '\n'))
'a'.startswith('abc') ; '-'.join(words) ; '{} {{x}} {}'.format(1, 'a')
'a\n\nb\n' | indent ; 'a\n\nb' | indent(2, true)
'a\n\nb' | indent('> ', blank=true) ; numbers | string ; text | safe
'<' + '<b>' | safe + odd + '&' ; '<' ~ '<b>' | safe ; 4 - 3e16 ; tool.get('absent', missing)
text | length ; tool | length ; missing | length ; numbers | count
'ab' | list ; tool | list ; text | first ; numbers | last ; [] | first
numbers | reverse | list ; 'abc' | reverse ; numbers | join
people | join(', ', attribute='name') ; numbers | sum ; people | sum('age')
words | sort ; words | sort(true, true) ; people | sort(attribute='name')
words | min ; people | max(attribute='age') ; words | unique | list
people | map(attribute='pet.kind') | list
people | map(attribute='x', default=7) | list ; words | map('replace', 'p', '_') | list
[[1, 2]] | map(attribute='1') | list ; numbers | select('odd') | list
numbers | reject('equalto', 1) | list ; [0, 1, ''] | select | list
people | selectattr('age', 'gt', 5) | list
people | rejectattr('x', 'undefined') | list ; people | selectattr('x') | list
words | select('in', ['fig']) | list ; nothing | selectattr('a') | list ; 'y' if [] | select else 'n'
tool | items | list ; tool.items() | list ; tool.keys() | list
tool.values() | list ; tool | dictsort ; {'a': 2, 'b': 1} | dictsort(by='value')
tool.get('name') ; tool.get('absent') ; tool.get('absent', 3)
dict(a=1, b=[2]) ; dict(tool, name='g').name ; namespace(a=1).a
missing | default('d') ; nothing | default('d') ; '' | d('d', true) ; missing | default
'42' | int ; ' 4.7 ' | int ; 'x' | int ; 'x' | int(5) ; -2.9 | int ; '1.5' | float ; 3 | float ; nothing | int
tool | tojson ; people | tojson(indent=2) ; tool | tojson(indent=4)
odd | tojson ; odd | tojson(ensure_ascii=true) ; {1: (2, 3)} | tojson
tool | tojson(separators=(',', ':'), sort_keys=true) ; numbers | tojson(indent=0)
range(3) | list ; range(1, 8, 3) | list ; range(numbers | length - 1, -1, -1) | list ; strftime_now is defined
4 is even ; 4 is odd ; 9 is divisibleby 3 ; 9 is divisibleby(2)
1 is eq 1 ; 1 is not ne(2) ; 2 is in numbers ; 1 is le 1 and 2 is lt 1
"""
TYPE_TESTS = "defined undefined none boolean true false integer float number string mapping iterable sequence callable"

STATEMENTS = [
    "{% for n in numbers %}{{ loop.index }}{{ loop.index0 }}{{ loop.revindex }}{{ loop.revindex0 }}{{ loop.first }}"
    "{{ loop.last }}{{ loop.length }}{{ loop.previtem }}{{ loop.nextitem }};{% endfor %}",
    "{% for n in numbers if n > 1 %}{{ n }}/{{ loop.length }}{% else %}none{% endfor %}",
    "{% for n in missing %}x{% else %}none{% endfor %}",
    "{% for n in numbers %}{% if n == 1 %}{% continue %}{% elif n == 2 %}{% break %}{% endif %}{{ n }}{% endfor %}",
    "{% for n in numbers %}{% break %}{% else %}no turn finished{% endfor %}",
    "{% for key, value in tool.items() %}{{ key }}={{ value }} {% endfor %}{% for key in tool %}{{ key }}{% endfor %}",
    "{% for a in 'xy' %}{% for b, (c, d) in [(1, 'pq')] %}{{ loop.index }}{{ d }}{% endfor %}"
    "{{ loop.index }}{% endfor %}",
    "{% set x = 1 %}{% for n in numbers %}{{ x }}{% set x = n %}{{ x }}{% endfor %}{{ x }}{{ n }}",
    "{% if true %}{% set x = 1 %}{% endif %}{{ x }}{% set numbers = numbers[1:] %}{{ numbers }}",
    "{% set ns = namespace(total=0) %}{% for n in numbers %}{% set ns.total = ns.total + n %}{% endfor %}"
    "{{ ns.total }}",
    "{% set a, b = 1, 2 %}{{ b }}{{ a }}{{ a, b }}",
    "{% set a = 'x' + 'y' %}{% set b = a + '1' %}{% set c = a + '2' %}{{ a }} {{ b }} {{ c }} {{ b + b }}",
    "{% set block %} a {{ 1 }} {% set inner = 1 %}{% endset %}[{{ block }}]{{ inner }}",
    "{% set block | trim | upper %} a {% endset %}[{{ block }}]{% filter upper %}b{% endfilter %}",
    "{% macro tag(name, end='>', extra=name) %}<{{ name }}{{ end }}{{ extra }}{% endmacro %}"
    "{{ tag('a') }}{{ tag('b', extra=1) | upper }}{{ tag() }}",
    "{% macro down(n) %}{{ n }}{{ late }}{% if n %}{{ down(n - 1) }}{% endif %}{% endmacro %}"
    "{% set late = '.' %}{{ down(9) }}",
    "{% generation %}answer{% endgeneration %}",
    "{% if false %}{{ 1 | wordwrap }}{% endif %}a filter that is never reached",
    "a\r\nb\rc{# it's {{ a comment #} { } {{ '{' }}\n\n",
]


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
