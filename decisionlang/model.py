"""The public `Model`: the whole pipeline on one page.

Everything that needs Polars or JAX is imported on first use, so that compiling a spec answers at once.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

import networkx as nx

from decisionlang.analysis import lints
from decisionlang.analysis.outline import named_graph
from decisionlang.analysis.plan import Plan
from decisionlang.analysis.statements import build_story
from decisionlang.errors import Source, SpecError, UsageError, listed
from decisionlang.files import FilePath, read_text
from decisionlang.graph.factors import FactorGraph
from decisionlang.syntax.includes import gather
from decisionlang.tasks.arguments import checking_keywords, whole_number

if TYPE_CHECKING:
    from concurrent.futures import Executor

    import polars as pl

    from decisionlang.data.dataset import Dataset
    from decisionlang.engine.live.agent import Agent
    from decisionlang.engine.target import Target
    from decisionlang.results.fit import Fit, GroupedFit
    from decisionlang.results.prediction import Prediction
    from decisionlang.tasks.tracking import Tracker

Changes = Mapping[str, Any] | None


def load(path: FilePath) -> Model:
    """Compiles a `.dec` file. Raises `SpecError`."""
    if isinstance(path, str) and "\n" in path:
        raise UsageError.of("`load` takes the path of a spec", hint="`compile` takes its text")
    return compile(read_text(path, SpecError), name=os.path.expanduser(path))


def compile(text: str, name: str = "spec") -> Model:
    """Compiles a spec's text. Includes are found relative to `name`. Raises `SpecError`."""
    if not isinstance(text, str) or (text.endswith(".dec") and os.path.isfile(text)):
        raise UsageError.of("`compile` takes the text of a spec", hint="`load` takes a path")
    return Model(Source(name, text.removeprefix("\ufeff")), functools.partial(read_text, error=SpecError))


def from_sources(sources: dict[str, str]) -> Model:
    return Model(Source(*next(iter(sources.items()))), sources.__getitem__)


@checking_keywords
class Model:
    """A compiled spec.

    `data` is a path, a pandas, Polars or Arrow table, or a dict of arrays. `weights` is a dict, a fit or
    a path to either, and `set` changes single values. `reading` is any of `where`, `score_where`, `hide`,
    `blank`, `row_weights` and `survey_weights`.
    """

    def __init__(self, source: Source, read: Callable[[str], str]) -> None:
        statements, self.sources = gather(source, read)
        self.story = build_story(statements)
        """The checked spec, for the layers above. Its form may change from one release to the next."""
        lints.check_story(self.story, source.name)
        self._graph = FactorGraph(self.story)
        Plan(self._graph).refuse_vast()
        self.warnings = tuple(lints.warnings(self._graph))

    def __reduce__(self) -> tuple[Any, ...]:
        return from_sources, (self.sources,)

    def __repr__(self) -> str:
        return f"<Model {next(iter(self.sources))}: {', '.join(each.name for each in self.story.decisions)}>"

    def _repr_html_(self) -> str:
        from decisionlang.results.pages import render
        from decisionlang.results.plots.graph import plot_graph

        return render("model", model=self, graph=plot_graph(self.graph))

    @functools.cached_property
    def graph(self) -> nx.DiGraph:
        """The factor graph."""
        return named_graph(self._graph)

    def draw(self, path: FilePath) -> None:
        """Draws the factor graph, as SVG, PNG or PDF."""
        from decisionlang.results.plots.graph import draw_graph

        draw_graph(self.graph, path)

    def _read(self, data: Any, **options: Any) -> Dataset:
        from decisionlang.tasks import inputs

        return inputs.read(self.story, data, **options)

    def describe(self, data: Any = None, *, set: Changes = None, **reading: Any) -> dict[str, Any]:
        """The weights, factors, columns and states. With data, also checks it and what it can identify."""
        from decisionlang.tasks.describing import describe

        if data is None and (idle := [name for name, value in (reading | {"set": set}).items() if value]):
            raise UsageError.of(f"without data, there is nothing for {listed(idle)} to act on")
        dataset = None if data is None else self._read(data, **reading)
        return describe(self._graph if dataset is None else dataset.graph, dataset, set)

    def bind(self, data: Any, *, set: Changes = None, **reading: Any) -> Target:
        """Reads and checks the data once, for your own sampler or optimiser."""
        from decisionlang.tasks.binding import bind

        return bind(self._read(data, **reading), set)

    def log_likelihood(self, data: Any, weights: Any = None, *, set: Changes = None, **reading: Any) -> float:
        """With a NUTS fit, the posterior predictive one."""
        from decisionlang.tasks.given import Given, opened
        from decisionlang.tasks.scoring import log_likelihood

        weights, dataset = opened(weights), self._read(data, **reading)
        return log_likelihood(dataset, Given(dataset.graph, weights, set).for_likelihood())

    @overload
    def fit(self, data: Any, *, by: None = None, **options: Any) -> Fit: ...

    @overload
    def fit(self, data: Any, *, by: str, **options: Any) -> GroupedFit: ...

    def fit(
        self,
        data: Any,
        *,
        method: str = "nuts",
        chains: int | None = None,
        draws: int | None = None,
        seed: int = 0,
        by: str | None = None,
        init: Any = None,
        starts: int | None = None,
        set: Changes = None,
        progress: Callable[[str, int, int], None] | None = None,
        executor: Executor | str | None = None,
        checkpoint: FilePath | None = None,
        **reading: Any,
    ) -> Fit | GroupedFit:
        """Estimates the weights, for each value of the column `by` if it is given. `set` pins weights.

        Groups run on `executor`, which may be a Dask scheduler's address, and resume from the folder
        `checkpoint`. After Ctrl-C, the result holds what was done by then and is `incomplete`.
        """
        from decisionlang.tasks.fitter import Request
        from decisionlang.tasks.runs import fit_all

        request = Request.of(method, chains, draws, starts, seed, set, init, by)
        return fit_all(self.story, self.sources, data, reading, request, progress, executor, checkpoint)

    def score(
        self,
        data: Any,
        weights: Any = None,
        *,
        set: Changes = None,
        via: str | None = None,
        truth: Mapping[str, str] | None = None,
        by: str | None = None,
        **reading: Any,
    ) -> dict[str, Any]:
        """The log-likelihood, and each decision's accuracy and log loss.

        `truth` maps a state or a report to the column that it is scored against.
        """
        from decisionlang.tasks import inputs, scoring
        from decisionlang.tasks.given import Given, for_group, opened

        def score(dataset: Dataset, source: Any) -> dict[str, Any]:
            return scoring.score(dataset, Given(dataset.graph, source, set), via, truth or {})

        if not isinstance(truth or {}, Mapping):
            raise UsageError.of("`truth` takes a dict, from a state's or a report's name to a column's")
        weights = opened(weights)
        dataset = self._read(data, also=[by, *(truth or {}).values()], **reading)
        if by is None:
            return score(dataset, weights)
        return {
            "groups": {
                label: score(part, for_group(weights, label)) for label, part in inputs.groups(dataset, by)
            }
        }

    def filter(
        self,
        data: Any,
        weights: Any = None,
        *,
        set: Changes = None,
        via: str | None = None,
        smooth: bool = False,
        path: bool = False,
        show: Sequence[str] = (),
        **reading: Any,
    ) -> pl.DataFrame:
        """Each row's predictions and beliefs, in input order. `path` adds the most probable path."""
        from decisionlang.tasks import filtering, inputs
        from decisionlang.tasks.given import Given, opened

        weights, dataset = opened(weights), self._read(data, **reading)
        given = Given(dataset.graph, weights, set)
        return filtering.filter_rows(dataset, given, via, smooth, path, inputs.several(show))

    def filter_lines(
        self,
        lines: Iterable[str],
        weights: Any = None,
        *,
        set: Changes = None,
        via: str | None = None,
        show: Sequence[str] = (),
        where: str | None = None,
        hide: Sequence[str] = (),
        blank: Sequence[str] = (),
    ) -> Iterator[dict[str, Any]]:
        """`filter` for JSON lines, each answered before the next is read."""
        from decisionlang.tasks import inputs, streaming
        from decisionlang.tasks.given import Given

        given = Given.without_data(self._graph, weights, set)
        return streaming.filter_lines(given, lines, via, where, *map(inputs.several, (show, hide, blank)))

    def simulate(
        self,
        data: Any,
        weights: Any = None,
        *,
        set: Changes = None,
        seed: int = 0,
        where: str | None = None,
        blank: Sequence[str] = (),
        replay: str | Sequence[str] = (),
    ) -> pl.DataFrame:
        """The data with its decisions, its states, and its features that have a `~` drawn anew.

        `replay` names features that keep the data's values, though they depend on a decision there.
        """
        from decisionlang.tasks.given import Given, opened
        from decisionlang.tasks.replaying import check_replays
        from decisionlang.tasks.simulating import simulate

        weights, seed = opened(weights), whole_number(seed, "seed", 0)
        dataset = self._read(data, where=where, blank=blank, to_simulate=True)
        world = Given(dataset.graph, weights, set).one_world(seed)
        check_replays(dataset, replay)
        return simulate(dataset, world, seed)

    def predict(
        self,
        data: Any,
        weights: Any = None,
        *,
        what_if: str | Sequence[str] | Mapping[str, Any] = (),
        elasticities: bool | str | Sequence[str] = False,
        rows: bool = True,
        population: bool = False,
        set: Changes = None,
        **reading: Any,
    ) -> Prediction:
        """Each row's choice probabilities and the options' shares, with intervals.

        `what_if` changes features first, as in `"fare[car] = fare[car] * 1.2"`. `elasticities` names
        features, or is true for all that are numbers. Without `rows`, only the shares are worked out.
        With `population`, no player's fitted values are used, and no choice is evidence for a state.
        """
        from decisionlang.tasks.predicting import predict

        return predict(self.story, data, reading, weights, set, what_if, elasticities, rows, population)

    def tracker(self, weights: Any = None, *, set: Changes = None) -> Tracker:
        """Follows one live player."""
        from decisionlang.tasks.given import Given
        from decisionlang.tasks.tracking import Tracker

        given = Given.without_data(self._graph, weights, set)
        return Tracker(given.graph, given.draws(), self.sources, self.load_tracker)

    def load_tracker(self, saved: FilePath | Mapping[str, Any]) -> Tracker:
        """Opens what `tracker.save` or `tracker.to_dict` made."""
        from decisionlang.tasks.tracking import restore

        return restore(self._graph, saved, self.sources, self.load_tracker)

    def agent(self, weights: Any = None, *, set: Changes = None, seed: int = 0) -> Agent:
        """The spec as a bot."""
        from decisionlang.engine.live.agent import Agent
        from decisionlang.tasks.given import Given

        seed, given = whole_number(seed, "seed", 0), Given.without_data(self._graph, weights, set)
        return Agent(given.graph.story, given.one_world(seed), seed)
