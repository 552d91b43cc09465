"""Random specs that parse, as lists of words, and random ways to space them. They need not make sense."""

NAMES = ["a", "gold_distance", "Way", "state", "weight", "größe", "a_name_long_enough_to_fill_a_line_quickly"]
BINARY = ["or", "and", "==", "<", "in", "not in", "+", "-", "*", "/", "%", "**"]
SPACES = [" ", " ", "\t ", "\n", "\r\n    "]
COMMENTS = [" # beside {}\n", "\n#above {}  \n", "# one {0}\n\n  # two {0} ~ let\n", "\n\n\n"]


class Writer:
    def __init__(self, random):
        self.random = random

    def one_of(self, *makers):
        return self.random.choice(makers)()

    def maybe(self, *words):
        return list(words) if self.random.random() < 0.5 else []

    def name(self):
        return [self.random.choice(NAMES)]

    def text(self):
        return [self.random.choice(['"a  # b"', "'{}_x'", "'say \"c\"'", '""'])]

    def several(self, make, joint=",", least=1):
        items = [make() for _ in range(self.random.randint(least, 3))]
        return [word for item in items for word in (joint, *item)][1:]

    def brackets(self, pair, make, least=1):
        inside = self.several(make, least=least)
        return [pair[0], *inside, *(self.maybe(",") if inside else []), pair[1]]

    def atom(self, depth):
        def inner():
            return self.expression(depth - 1)

        def arm():
            return [*self.one_of(lambda: ["else"], lambda: self.several(inner, "|")), ":", *inner()]

        def argument():
            return [*self.maybe(*self.name(), "="), *inner()]

        plain = [self.name, self.name, self.text, lambda: ["1_0.5e-3"], lambda: ["Dx", ".", "-1"]]
        nested = [
            lambda: ["(", *inner(), ")"],
            lambda: self.name() + self.brackets("()", argument, 0),
            lambda: self.atom(depth - 1) + self.brackets("[]", inner),
            lambda: self.brackets("[]", inner, 0),
            lambda: self.maybe("match", *self.maybe("(", *inner(), ")")) + self.brackets("{}", arm),
            lambda: ["match", "a", *self.brackets("{}", arm)],
        ]
        return self.one_of(*plain, *(nested if depth else []))

    def operation(self, depth):
        words = self.random.choice([[], [], ["not"], ["-"], ["-", "+"]]) + self.atom(depth)
        while self.random.random() < 0.3:
            words += self.random.choice(BINARY).split() + self.maybe("-") + self.atom(depth)
        return words

    def expression(self, depth=2):
        words = self.operation(depth)
        while self.random.random() < 0.15:
            words += ["if", *self.operation(depth), "else", *self.operation(depth)]
        return words

    def slots(self):
        def axis():
            return self.name() + self.maybe(
                "except", *self.several(lambda: self.one_of(self.name, lambda: ["-2"]), "|")
            )

        return self.several(lambda: self.name() + self.maybe(*self.brackets("[]", axis)))

    def statement(self):
        name, value, maybe = self.name, self.expression, self.maybe

        def member():
            return name() + maybe("=", *self.several(lambda: self.one_of(self.text, lambda: ["-1.5"]), "|"))

        kind = [":", *name(), *maybe("(", *name(), ")")]
        column, per = maybe("from", *self.text()), maybe("per", *name())
        return self.one_of(
            lambda: ["set", *self.several(name), *self.brackets("{}", member)],
            lambda: ["set", *name(), "{", "-7", "..", "7", *maybe(","), "}"],
            lambda: [self.random.choice(["group", "order"]), *self.several(name)],
            lambda: ["long", *name(), *column, "per", *name()],
            lambda: ["keep", *value()],
            lambda: ["feature", *self.slots(), *maybe(*kind), *column, *maybe("~", *value())],
            lambda: ["weight", *self.slots(), *per, "~", *value()],
            lambda: ["let", *name(), *maybe(*self.brackets("()", name, 0)), "=", *value()],
            lambda: ["then", *name(), *kind, *column, *maybe("when", *value()), "~", *value()],
            lambda: ["mask", "when", *value()],
            lambda: ["state", *self.several(name), *kind, *per, "~", *value()],
            lambda: ["memory", *self.slots(), *per, "=", *value()],
            lambda: ["update", *name(), *maybe("when", *value()), self.random.choice("~="), *value()],
            lambda: ["include", *self.text()],
        )

    def spec(self):
        return [word for _ in range(3) for word in self.statement()]

    def spaced(self, words, commented=0.0):
        def gap(at):
            return self.random.choice(COMMENTS if self.random.random() < commented else SPACES).format(at)

        return "".join(gap(at) + word for at, word in enumerate([*words, ""]))
