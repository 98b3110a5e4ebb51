"""Chat templates, and the expressions and statements of Jinja that Pumice runs."""

TEMPLATES = {
    "tokens from roles": """\
{% for message in messages %}
    {{- '<|' + message.role + '|>\\n' + message['content'] | trim + '<|stop|>' }}
{% endfor %}
{% if add_generation_prompt %}<|assistant|>
{% endif %}
""",
    "system inside the first turn": """\
{{- bos_token }}
{%- set ns = namespace(preface='') %}
{%- if messages[0].role == 'system' %}
    {%- set ns.preface = '((' ~ messages[0].content ~ '))\\n\\n' %}
    {%- set messages = messages[1:] %}
{%- endif %}
{%- for message in messages %}
    {%- if (message.role == 'user') != (loop.index is odd) %}{{ raise_exception('Turns must alternate') }}{% endif %}
    {%- if message.role == 'user' %}[Q] {{ (ns.preface + message.content).strip() }} [A]{% set ns.preface = '' %}
    {%- else %} {{ message.content }}{{ eos_token }}{% endif %}
{%- endfor %}
""",
    "thoughts dropped": """\
{%- macro turn(role, text) %}<|{{ role }}|>{{ text }}<|stop|>{% endmacro %}
{{- bos_token ~ ('tools' if tools is not none) ~ unk_token | default('') }}
{%- for message in messages %}
    {{- turn(message.role, message.content.split('</think>')[-1].lstrip('\\n')) }}
{%- endfor %}
{{- '<|assistant|><think>' if add_generation_prompt }}
""",
}
WITH_TOOLS = """\
{%- if tools %}<|system|>{{ tools | tojson }}<|stop|>{% endif %}
{%- for message in messages %}
    {{- '<|' + message.role + '|>' + message.reasoning_content | default('') + message.content }}
    {%- if 'tool_calls' in message %}
        {%- for call in message.tool_calls %}{{ call.id }}{{ call.function | tojson }}{% endfor %}
    {%- endif %}{{ message.tool_call_id }}<|stop|>
{%- endfor %}
{%- if add_generation_prompt %}<|assistant|>{{ '<think>' if enable_thinking }}{{ note }}{% endif %}
"""


def tool_use(text):
    """The arguments of apply_chat_template, with `text` in every place that is a user's."""
    function = {"name": text, "arguments": {text: [text, 1.0, None]}}
    messages = [
        {"role": "system", "content": text},
        {"role": "user", "content": f"{text}\n{text}"},
        {"role": "assistant", "content": "", "tool_calls": [{"id": text, "function": function}], "reasoning": text},
        {"role": "tool", "content": text, "tool_call_id": text},
    ]
    tools = [{"type": "function", "function": {"name": text, "parameters": {"properties": {text: {"enum": [text]}}}}}]
    return messages, {"tools": tools, "enable_thinking": True, "note": text}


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
