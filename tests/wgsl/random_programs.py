"""Seeded random WGSL: typed expressions, and control flow around them.

Floats are kept to small multiples of a quarter, so that every order of evaluation gives the same bits."""

import random

SCALARS = ["u32", "i32", "f32", "bool"]
SOURCES = {"u32": "words()", "i32": "ints()", "f32": "floor(reals() * 8) / 4", "bool": "flags()"}
LANES = "xyzw"


def spell(scalar, lanes):
    return scalar if lanes == 1 else f"vec{lanes}<{scalar}>"


def recording(scalar, value):
    """Records a vec4."""
    return f"put_ints(vec4i({value} * 4));" if scalar == "f32" else f"put_words(vec4u({value}));"


class Expressions:
    """Its leaves are the vec4 values in `names`. With `foldable`, no value can make constant evaluation fail."""

    def __init__(self, seed, foldable=False):
        self.random = random.Random(seed)
        self.foldable = foldable
        self.names = {scalar: [f"{scalar}_{index}" for index in range(3)] for scalar in SCALARS}

    def literal(self, scalar):
        if scalar == "bool":
            return self.random.choice(["true", "false"])
        if scalar == "f32":
            return f"{self.random.randint(-40, 40) / 4}f"
        value = self.random.choice([0, 1, 2, 31, 255, 2**31 - 1, self.random.getrandbits(31)])
        return (
            f"{value * 2 + self.random.getrandbits(1)}u"
            if scalar == "u32"
            else f"{value * self.random.choice([1, -1])}i"
        )

    def leaf(self, scalar, lanes):
        return self.random.choice(self.names[scalar]) + "." + "".join(self.random.choices(LANES, k=lanes))

    def make(self, scalar, lanes, depth):
        if depth <= 0:
            return self.leaf(scalar, lanes)

        def operand(of=scalar, width=lanes):
            return self.make(of, width, depth - self.random.randint(1, 2))

        own = {"u32": self.integer, "i32": self.integer, "f32": self.real, "bool": self.boolean}[scalar]
        return self.random.choice([own, own, own, self.any_type])(scalar, lanes, operand)

    def any_type(self, scalar, lanes, operand):
        choice = self.random.randrange(4)
        if choice == 0:
            return f"select({operand()}, {operand()}, {operand('bool', self.random.choice([1, lanes]))})"
        if choice == 1 and lanes > 1:
            cut = self.random.randint(1, lanes - 1)
            return f"vec{lanes}({operand(width=cut)}, {operand(width=lanes - cut)})"
        if choice == 1:
            return f"({operand(width=4)})[{operand('u32')} % 4]"
        source = self.random.choice(SCALARS)
        value = f"({operand(source)} % 64)" if scalar == "f32" and source in ("u32", "i32") else operand(source)
        return f"{spell(scalar, lanes)}({value})"

    def integer(self, scalar, lanes, operand):
        own, unsigned = spell(scalar, lanes), spell("u32", lanes)
        choice = self.random.randrange(8)
        if choice <= 1:
            right = operand() if choice else f"{own}({self.literal(scalar)})"
            return f"({operand()} {self.random.choice('+-*&|^')} {right})"
        if choice == 2:
            divisor = f"(({operand()} | {own}(2)) & {own}(0xffff))" if self.foldable else operand()
            return f"({operand()} {self.random.choice('/%')} {divisor})"
        if choice == 3:
            value = f"({operand()} % 30000)" if self.foldable else operand()
            places = f"({operand('u32')} & {unsigned}({15 if self.foldable else 31}))"
            return f"({value} {self.random.choice(['<<', '>>'])} {places})"
        if choice == 4:
            names = (
                "~ abs countOneBits reverseBits firstLeadingBit firstTrailingBit countLeadingZeros countTrailingZeros"
            )
            return f"{self.random.choice(names.split() + (['-', 'sign'] if scalar == 'i32' else []))}({operand()})"
        if choice == 5:
            return f"{self.random.choice(['min', 'max'])}({operand()}, {operand()})"
        field = f"{operand('u32', 1)} % 17, {operand('u32', 1)} % 17"
        if choice == 6:
            return self.random.choice(
                [f"extractBits({operand()}, {field})", f"insertBits({operand()}, {operand()}, {field})"]
            )
        return f"({operand()} + dot({operand(width=3)}, {operand(width=3)}))"

    def real(self, scalar, lanes, operand):
        own = spell(scalar, lanes)
        choice = self.random.randrange(3)
        if choice == 0:
            return (
                f"{self.random.choice(['-', 'abs', 'floor', 'ceil', 'round', 'trunc', 'sign', 'fract'])}({operand()})"
            )
        if choice == 1:
            return f"{self.random.choice(['min', 'max', 'step'])}({operand()}, {operand()})"
        exact = f"({operand()} {self.random.choice('+-*')} {operand(width=self.random.choice([1, lanes]))})"
        return f"clamp(floor({exact} * 4) / 4, {own}(-64), {own}(64))"

    def boolean(self, scalar, lanes, operand):
        choice = self.random.randrange(5)
        if choice == 0:
            return f"(!{operand()})"
        if choice == 1:
            operators = ["&", "|", "==", "!="] + (["&&", "||"] * 2 if lanes == 1 else [])
            return f"({operand()} {self.random.choice(operators)} {operand()})"
        if choice == 2 and lanes == 1:
            return f"{self.random.choice(['all', 'any'])}({operand(width=self.random.randint(2, 4))})"
        compared = self.random.choice(SCALARS[:3])
        return f"({operand(compared)} {self.random.choice(['<', '<=', '>', '>=', '==', '!='])} {operand(compared)})"


class Statements(Expressions):
    def __init__(self, seed):
        super().__init__(seed)
        self.counter = 0
        self.functions = []

    def fresh(self):
        self.counter += 1
        return f"name_{self.counter}"

    def block(self, depth, jumps):
        outer = {scalar: list(names) for scalar, names in self.names.items()}
        text = "\n".join(self.statement(depth, jumps) for _ in range(self.random.randint(1, 3)))
        self.names = outer
        return text

    def statement(self, depth, jumps):
        if depth > 0 and self.random.random() < 0.55:
            return self.random.choice([self.branch, self.switch, self.loop])(depth - 1, jumps)
        if jumps and self.random.random() < 0.2:
            return f"if {self.make('bool', 1, 2)} {{ {self.random.choice(jumps)}; }}"
        return self.simple()

    def simple(self):
        scalar = self.random.choice(SCALARS)
        target, choice = f"{scalar}_{self.random.randrange(3)}", self.random.randrange(6)
        if choice == 0:
            text = f"let {(name := self.fresh())} = {self.make(scalar, 4, 3)};"
            self.names[scalar].append(name)
            return text
        if choice == 1:
            return f"{target}[{self.make('u32', 1, 1)} % 4] = {self.make(scalar, 1, 3)};"
        if choice == 2:
            return f"trace[{self.make('u32', 1, 1)} % 4] {self.random.choice('+-*^|/%')}= {self.make('u32', 1, 2)};"
        if choice == 3 and self.functions:
            return f"{self.random.choice(self.functions)}(&trace);"
        return f"{target} = {self.make(scalar, 4, 3)}; trace[0] = trace[0] * 31 + {self.make('u32', 1, 1)};"

    def branch(self, depth, jumps):
        arms = [
            f"if {self.make('bool', 1, 2)} {{\n{self.block(depth, jumps)}\n}}" for _ in range(self.random.randint(1, 2))
        ]
        return " else ".join(arms + [f"{{\n{self.block(depth, jumps)}\n}}"] * self.random.randrange(2))

    def switch(self, depth, jumps):
        labels = ["case 0", "case 1, -2", "default"]
        self.random.shuffle(labels)
        clauses = "\n".join(f"{label} {{\n{self.block(depth, [*jumps, 'break'])}\n}}" for label in labels)
        return f"switch {self.make('i32', 1, 2)} % 3 {{\n{clauses}\n}}"

    def loop(self, depth, jumps):
        name, turns = self.fresh(), self.random.randint(1, 4)
        body = self.block(depth, ["break", "continue"] + ["return"] * ("return" in jumps))
        choice = self.random.randrange(3)
        if choice == 0:
            return f"for (var {name} = 0; {name} < {turns}; {name}++) {{\n{body}\n}}"
        if choice == 1:
            return f"var {name} = 0;\nwhile {name} < {turns} && {self.make('bool', 1, 1)} {{\n{name}++;\n{body}\n}}"
        continuing = f"continuing {{\n{self.block(0, [])}\n{name}++;\nbreak if {name} >= {turns};\n}}"
        return f"var {name} = 0;\nloop {{\n{body}\n{continuing}\n}}"


def random_program(seed):
    """A source whose function `test` runs random statements."""
    maker = Statements(seed)
    variables = [(scalar, name) for scalar, names in maker.names.items() for name in names]
    lines = [f"var<private> {name}: vec4<{scalar}>;" for scalar, name in variables]
    for _ in range(3):
        name, body = maker.fresh(), maker.block(2, ["return"]).replace("&trace", "trace")
        lines.append(f"fn {name}(trace: ptr<function, array<u32, 4>>) {{\n{body}\n}}")
        maker.functions.append(name)
    lines += ["fn test() {", "var trace = array(1u, 2u, 3u, 4u);"]
    lines += [f"{name} = {SOURCES[scalar]};" for scalar, name in variables]
    lines += [f"{name}(&trace);" for name in maker.functions] + [maker.block(2, [])]
    lines += [recording(scalar, name) for scalar, name in variables]
    return "\n".join([*lines, "put_words(vec4(trace[0], trace[1], trace[2], trace[3]));", "}\n"])


def random_constants(seed):
    """Two sources whose `test` records the same expressions: over constants, and over variables."""
    maker = Expressions(seed, foldable=True)
    values = [
        f"{name} = vec4({', '.join(maker.literal(scalar) for _ in range(4))});"
        for scalar, names in maker.names.items()
        for name in names
    ]
    body = "\n".join(recording(scalar, maker.make(scalar, 4, 4)) for scalar in SCALARS * 6)
    return [
        "".join(f"{kind} {value}\n" for value in values) + f"fn test() {{\n{body}\n}}\n"
        for kind in ("const", "var<private>")
    ]
