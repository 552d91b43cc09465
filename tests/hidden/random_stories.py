"""Small random specs with data, each piece written once as text and once as plain Python."""

import itertools
import math
import re
from dataclasses import dataclass

from path_oracle import (
    NOT_TAKEN,
    UNSEEN,
    Line,
    Term,
    TooManyPaths,
    changes,
    entered,
    enumerate_paths,
    label,
    sequences,
)

WORDS = ("hi", "ho", "yo")
TYPES = {
    "bool": (False, True),
    "Move": ("c", "d"),
    "Hand": ("rock", "paper", "blade"),
    "Mood": ("calm", "tense", "wild"),
    "Level": tuple(range(8)),
    "many(Word)": tuple(frozenset(each) for size in range(4) for each in itertools.combinations(WORDS, size)),
}
HEADER = """set Move { c, d }
set Hand { rock, paper, blade }
set Mood { calm, tense, wild }
set Level { 0..7 }
set Word { hi, ho, yo }
group id, game
order game, round
weight u, v, w ~ normal(0, 1)
feature x
feature cue: bool
"""
_MOST_PATHS = 1500


def sigmoid(score):
    return 1 / (1 + math.exp(-score))


def renormalised(chances, open_options):
    total = sum(chances.get(option, 0) for option in open_options)
    return {each: chances.get(each, 0) / total if total else 1 / len(open_options) for each in open_options}


def independent(chances):
    return {
        words: math.prod(chances[word] if word in words else 1 - chances[word] for word in WORDS)
        for words in TYPES["many(Word)"]
    }


def mixed(share, a, b):
    def chances(values, open_options):
        p, first, second = share.of(values), a.of(values, open_options), b.of(values, open_options)
        return {each: p * first[each] + (1 - p) * second[each] for each in first}

    return Term(f"mix({share.text}, {a.text}, {b.text})", chances)


def either(test, a, b):
    return Term(
        f"({a.text} if {test.text} else {b.text})",
        lambda values, *rest: (a if test.of(values) else b).of(values, *rest),
    )


def constant(value):
    return Term(label(value), lambda _: value)


def named(name):
    return Term(name, lambda values: values[name])


class Author:
    """Writes a story line by line, each reading some of what stands above it."""

    def __init__(self, rng):
        self.rng, self.lines, self.types = rng, [], {}
        self.hidden_tests, self.seen_tests, self.numbers = [], [], [named("x")]
        self.plain_tests = [
            named("cue"),
            Term("x > 0", lambda values: values["x"] > 0),
            Term("previous(cue, false)", lambda values: values["previous"].get("cue", False)),
        ]

    def sometimes(self, chance, make):
        return make() if self.rng.random() < chance else None

    def test(self, hidden=True):
        rng = self.rng
        pools = [self.plain_tests, self.seen_tests, *[self.hidden_tests] * (3 * hidden)]
        a, b = (rng.choice(rng.choice([pool for pool in pools if pool])) for _ in range(2))
        both = Term(f"({a.text} and not {b.text})", lambda values: a.of(values) and not b.of(values))
        return rng.choice([a, a, a, both, Term(f"(not {a.text})", lambda values: not a.of(values))])

    def when(self):
        # No `x` lies between -0.2 and 0.2, so the data stays possible at any weights.
        weighed = Term("x > tanh(w) / 5", lambda values: values["x"] > math.tanh(values["w"]) / 5)
        return self.rng.choice([self.test()] * 5 + [weighed])

    def score(self):
        weight, number = self.rng.choice("uvw"), self.rng.choice([self.test(), self.rng.choice(self.numbers)])
        shift = round(self.rng.uniform(-1, 1), 2)
        return Term(
            f"{weight} * ({number.text}) + {shift}", lambda values: values[weight] * number.of(values) + shift
        )

    def probability(self):
        score, weight = self.score(), self.rng.choice("uvw")
        smooth = Term(f"sigmoid({score.text})", lambda values: sigmoid(score.of(values)))
        plain = Term(f"sigmoid({weight})", lambda values: sigmoid(values[weight]))
        exact = either(self.test(), constant(self.rng.choice([0, 1])), plain)
        return self.rng.choice([smooth, plain, plain, exact, constant(0.2)])

    def value(self, type):
        same = [
            named(line.name) for line in self.lines if line.kind == "state" and line.options == TYPES[type]
        ]
        a, b = (self.rng.choice([constant(self.rng.choice(TYPES[type])), *same * 2]) for _ in range(2))
        return self.test() if type == "bool" else self.rng.choice([a, either(self.test(), a, b)])

    def table(self, type, options, entries):
        pairs = list(zip(options, entries, strict=True))
        return Term(
            f"match {type} {{ {', '.join(f'{option}: {entry.text}' for option, entry in pairs)} }}",
            lambda values: {option: entry.of(values) for option, entry in pairs},
        )

    def distribution(self, type, depth=2):
        form = self.rng.choice(["certain", "uniform", "utility", "chance", *["tremble", "mix", "if"] * depth])
        if form == "mix":
            return mixed(self.probability(), *(self.distribution(type, depth - 1) for _ in range(2)))
        if form == "if":
            return either(self.test(), *(self.distribution(type, depth - 1) for _ in range(2)))
        if type == "many(Word)":
            return self.several(form)
        if form == "uniform":
            return Term("uniform()", lambda _, open_options: renormalised({}, open_options))
        if form == "tremble":
            return self.trembling(self.distribution(type, 0), self.probability())
        text, chances = self.unmasked(type, form)
        return Term(text, lambda values, open_options: renormalised(chances(values), open_options))

    def unmasked(self, type, form):
        options = TYPES[type]
        if form == "certain":
            value = self.value(type)
            return value.text, lambda values: {value.of(values): 1}
        if type == "bool" and form == "utility":
            score = self.score()
            return f"logistic({score.text})", lambda values: {False: 1, True: math.exp(score.of(values))}
        if type == "bool":
            true = self.probability()
            return f"chance({true.text})", lambda values: {False: 1 - true.of(values), True: true.of(values)}
        if form == "utility":
            table = self.table(type, options, [self.score() for _ in options])
            return f"softmax({table.text})", lambda values: {
                o: math.exp(u) for o, u in table.of(values).items()
            }
        entries = [constant(2), *(self.rng.choice([constant(0), self.probability()]) for _ in options[1:])]
        table = self.table(type, options, self.rng.sample(entries, len(entries)))
        return f"chance({table.text})", table.of

    def trembling(self, inner, slip):
        def chances(values, open_options):
            meant, p, others = inner.of(values, open_options), slip.of(values), len(open_options) - 1
            return {o: c * (1 - p) + (1 - c) * p / others if others else 1 for o, c in meant.items()}

        return Term(f"tremble({inner.text}, {slip.text})", chances)

    def several(self, form):
        """A distribution of a `many`, whose masks leave only the subsets without the closed word."""
        slip = self.probability()
        make = {"utility": self.score, "chance": self.probability}.get(form, self.test)
        table = self.table("Word", WORDS, [make() for _ in WORDS])
        text, present = {
            "certain": (table.text, lambda entry, _: entry),
            "uniform": ("uniform()", lambda *_: 0.5),
            "utility": (f"logistic({table.text})", lambda entry, _: sigmoid(entry)),
            "chance": (f"chance({table.text})", lambda entry, _: entry),
            "tremble": (f"tremble({table.text}, {slip.text})", lambda entry, p: 1 - p if entry else p),
        }[form]

        def chances(values, open_options):
            allowed, p = frozenset().union(*open_options), slip.of(values)
            return independent({w: present(e, p) if w in allowed else 0 for w, e in table.of(values).items()})

        return Term(text, chances)

    def mask(self, name, type):
        test, shut = self.test(), self.rng.choice(WORDS if type == "many(Word)" else TYPES[type])
        if type == "many(Word)":
            return Term(f"Word == {shut} and {test.text}", lambda values, o: shut in o and test.of(values))
        closed = f"{type} == {shut}" if type != "bool" else name if shut else f"not {name}"
        return Term(f"{closed} and {test.text}", lambda values, option: option == shut and test.of(values))

    def draw(self, kind, name, head, per="game", when=None, term=None):
        type = self.types[name]
        mask = (
            None
            if term or (kind, type) == ("update", "bool")
            else self.sometimes(0.25, lambda: self.mask(name, type))
        )
        term = term or self.distribution(type)
        text = f"{head}{f' when {when.text}' if when else ''} ~ {term.text}"
        text += f" mask when {mask.text}" if mask else ""
        self.lines.append(Line(kind, name, text, term, TYPES[type], per, when, mask))

    def equals(self, name):
        type = self.types[name]
        option = self.rng.choice(WORDS if type == "many(Word)" else TYPES[type])
        if type == "many(Word)":
            return Term(f"{option} in {name}", lambda values: option in values[name])
        if type == "bool":
            return named(name)
        if type == "Level":
            return Term(f"{name} > {option % 7}", lambda values: values[name] > option % 7)
        return Term(f"{name} == {option}", lambda values: values[name] == option)

    def state(self, type, per, term=None):
        name = f"s{len(self.lines)}"
        self.types[name] = type
        self.draw("state", name, f"state {name}: {type} per {per}", per, term=term)
        self.hidden_tests += [self.equals(name), self.equals(name)]

    def update(self, state, term=None):
        when = self.sometimes(0.2 if term else 0.4, self.when)
        self.draw("update", state.name, f"update {state.name}", state.per, when, term)

    def decision(self, name):
        type = self.types[name]
        word = "then" if any(line.kind == "decision" for line in self.lines) else "decision"
        when = self.sometimes(0.3, self.when)
        self.draw("decision", name, f"{word} {name}: {type}", when=when)
        if type != "bool" or not when:
            self.seen_tests.append(self.equals(name))

    def expect(self, name, type):
        """Lets the lines above a decision read its value on the row before."""
        self.types[name] = type
        if type == "many(Word)":
            return
        option, first = self.rng.choice(TYPES[type]), self.rng.choice([None, *TYPES[type]])
        first = bool(first) if type == "bool" else first

        def holds(values):
            before = values["previous"].get(name)
            return (first if before is None else before) == option

        arguments = name if first is None else f"{name}, {label(first)}"
        self.seen_tests.append(Term(f"previous({arguments}) == {label(option)}", holds))

    def memory(self):
        name, per = f"m{len(self.lines)}", self.rng.choice(["id", "game"])
        start = self.rng.choice([constant(0.5), named("u")])
        self.lines.append(Line("memory", name, f"memory {name} per {per} = {start.text}", start, per=per))
        self.numbers.append(named(name))
        return name

    def remember(self, name):
        rate = self.rng.choice([constant(0.5), Term("sigmoid(v)", lambda values: sigmoid(values["v"]))])
        news, when = self.test(hidden=False), self.sometimes(0.4, lambda: self.test(hidden=False))
        term = Term(
            f"{rate.text} * {name} + ({news.text})",
            lambda values: rate.of(values) * values[name] + news.of(values),
        )
        text = f"update {name}{f' when {when.text}' if when else ''} = {term.text}"
        self.lines.append(Line("remember", name, text, term, when=when))

    def report(self):
        name = f"r{len(self.lines)}"
        term, options = self.rng.choice([(self.test(), TYPES["bool"]), (self.score(), ())])
        self.lines.append(Line("report", name, f"report {name} = {term.text}", term, options))

    def wide_state(self, shape):
        """Eight values that move by a matrix, by a step to one neighbour, or by being drawn afresh."""
        evenly = Term("uniform()", lambda _, options: renormalised({}, options))
        self.state("Level", "game", evenly)
        state = self.lines[-1]

        def drift(values, options):
            utilities = {o: math.exp(-abs(o - values[state.name]) * values["u"] + o / 9) for o in options}
            return renormalised(utilities, options)

        def step(shift):
            text = f"({state.name} + {shift}) % 8"
            return Term(text, lambda values, o: renormalised({(values[state.name] + shift) % 8: 1}, o))

        matrix = Term(f"softmax(-abs(Level - {state.name}) * u + Level / 9)", drift)
        if shape == "dense":
            return state, matrix
        kept = Term(state.name, lambda values, options: renormalised({values[state.name]: 1}, options))
        sides = [step(1), kept] if shape == "sparse" else [evenly, self.rng.choice([kept, kept, step(1)])]
        return state, mixed(self.probability(), *self.rng.sample(sides, 2))

    def write(self, shape):
        rng = self.rng
        names = [f"a{at}" for at in range(rng.choice([1, 2, 2, 3]))]
        for name in names:
            self.expect(name, rng.choice(["bool", "Move", "Hand", "many(Word)"]))
        memories = [self.memory() for _ in range(1 if shape == "memory" else rng.choice([0, 0, 1]))]
        wide = self.wide_state(shape) if shape in ("dense", "sparse", "restless") else None
        levels = ["id", "id", "game"] if shape == "mixture" else ["id", "game", "game", "row"]
        for _ in range(rng.choice([0, 1] if wide or shape == "memory" else [1, 2, 2])):
            self.state(rng.choice(["bool", "Mood"]), rng.choice(levels))
        for name in names:
            self.sometimes(0.3, self.report)
            self.decision(name)
            if shape != "mixture":
                self.sometimes(0.15, lambda: self.state("bool", rng.choice(levels)))
                for state in [
                    line for line in self.lines if line.kind == "state" and line is not (wide or [0])[0]
                ]:
                    self.sometimes(0.5, lambda state=state: self.update(state))
        if wide:
            self.update(*wide)
        for name in memories:
            self.remember(name)
        self.sometimes(0.3, self.report)
        # Each weight needs one smooth way into the likelihood.
        test, number = rng.choice(self.hidden_tests or self.plain_tests), self.numbers[-1]
        self.types["last"] = "bool"
        anchor = Term(
            f"logistic(u + v * ({test.text}) + w * {number.text})",
            lambda x, o: renormalised(
                {False: 1, True: math.exp(x["u"] + x["v"] * test.of(x) + x["w"] * number.of(x))}, o
            ),
        )
        self.draw("decision", "last", "then last: bool", term=anchor)
        after = max(at for at, line in enumerate(self.lines[:-1]) if line.kind == "decision") + 1
        if rng.random() < 0.7 and not any(line.kind == "state" for line in self.lines[after:]):
            self.lines.insert(after, self.lines.pop())
        return self.lines


@dataclass
class Case:
    lines: list
    rows: list
    weights: dict

    @property
    def text(self):
        return HEADER + "\n".join(line.text for line in self.lines)

    @property
    def decisions(self):
        return [line for line in self.lines if line.kind == "decision"]

    @property
    def states(self):
        return [line.name for line in self.lines if line.kind == "state"]

    @property
    def table(self):
        columns = {name: [row[name] for row in self.rows] for name in ("id", "game", "round", "x", "cue")}
        return columns | {
            line.name: [_cell(line, row[line.name]) for row in self.rows] for line in self.decisions
        }

    def truth(self, **options):
        return enumerate_paths(self.lines, self.rows, **{"weights": self.weights} | options)

    def __repr__(self):
        return f"{self.text}\n{self.table}\n{self.weights}"


def _cell(line, value):
    if line.is_many:
        return value if value == UNSEEN else " ".join(sorted(value))
    return "" if value == UNSEEN else label(value)


def _play(lines, rows, weights, rng, blanks):
    """Fills in decisions that can happen, and then hides some of those that no memory needs."""
    needed = {word for line in lines if line.kind == "remember" for word in re.findall(r"\w+", line.text)}
    values = dict(weights)
    for before, row in zip([None, *rows], rows, strict=False):
        opens = changes(row, before)
        values = entered(lines, values, row, opens)
        for line in lines:
            ways = line.ways(values, opens)
            value = rng.choices(list(ways), list(ways.values()))[0]
            if line.kind == "decision":
                is_blank = line.name not in needed and rng.random() < blanks
                row[line.name] = UNSEEN if is_blank else NOT_TAKEN if value is None else value
            values[line.name] = value


def random_case(rng, shape="any", blanks=None, longest=math.inf):
    """`shape` is `any`, `mixture` (no updates), `memory`, `dense`, `sparse` or `restless`."""
    drafts = (Author(rng).write(shape) for _ in itertools.count())
    lines = next(each for each in drafts if sum(len(line.text) for line in each) <= longest)
    weights = {name: round(rng.uniform(-1.5, 1.5), 3) for name in "uvw"}
    blanks = rng.choice([0, 0.3]) if blanks is None else blanks
    rows = [
        {
            "id": id,
            "game": game,
            "round": round,
            "x": rng.choice([-1.0, 0.25, 2.0]),
            "cue": rng.random() < 0.5,
        }
        for id in ("ann", "bo", "cy")
        for game in range(1, rng.randint(2, 3))
        for round in range(1, rng.randint(2, 4))
    ]
    kept = []
    for sequence in sequences(rows):
        _play(lines, sequence, weights, rng, blanks)
        while len(sequence) > 1:
            try:
                enumerate_paths(lines, sequence, weights, most=_MOST_PATHS)
                break
            except TooManyPaths:
                sequence.pop()
        kept += sequence
    return Case(lines, rng.sample(kept, len(kept)), weights)
