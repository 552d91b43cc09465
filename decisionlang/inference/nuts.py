"""NUTS from end to end: compile, find the modes, warm up and draw, with chains on threads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from decisionlang.data.threads import cores
from decisionlang.engine.compiling import accelerated
from decisionlang.inference import kernel, modes, warmup
from decisionlang.inference.chain import Chain, Draws
from decisionlang.inference.crew import Crew
from decisionlang.inference.density import Density, Objective
from decisionlang.inference.lockstep import Lockstep
from decisionlang.inference.warmup import Warmup


@dataclass(frozen=True)
class Mode:
    position: np.ndarray
    value: float
    chains: tuple[int, ...]  # Those that started here.


@dataclass(frozen=True)
class Samples:
    positions: np.ndarray  # [chains, draws, dimension]
    stats: dict[str, np.ndarray]  # [chains, draws], under ArviZ's names
    warmups: tuple[Warmup, ...]  # One per chain; empty if interrupted.
    modes: tuple[Mode, ...]  # Highest first; empty where none was found or sought.
    abandoned: tuple[float, ...]  # The log density of each divergent draw that made a chain start again.
    interrupted: bool = False


def sample(
    density: Density,
    starts: np.ndarray | Callable[[Objective], np.ndarray],
    *,
    chains: int,
    draws: int,
    seed: int,
    progress: Callable[[int, int], None] | None = None,
    batched: bool | None = None,
    find_bases: Callable[[Objective, np.ndarray], list[modes.Base]] | None = None,
    is_relabelling: Callable[[np.ndarray, np.ndarray], bool] = lambda *_: False,
) -> Samples:
    """Draw from `density`, looking for its modes from `starts`, which may be found while the kernel compiles.

    `progress(done, total)` counts transitions, and `total` grows if warm-up has to go on. It runs on the
    calling thread. Chains are `batched` into one program by default on an accelerator.
    `find_bases` replaces the search for modes, and may replace the objective's arrays with others like them.
    A mode gets no chains if it `is_relabelling` of another that does.
    After Ctrl-C, the result holds the draws made so far, if there are any.
    """
    if min(chains, draws, density.dimension) < 1:
        raise ValueError("sampling needs at least one chain, one draw and one dimension")
    objective = density.objective
    batch = chains if (accelerated() if batched is None else batched) else None
    with Crew(2) as compilers, Crew(batch or min(chains, 2 * cores())) as crew:
        gradient = compilers.start(objective.program.compile)
        executable = compilers.start(kernel.program(objective, batch).compile)
        compilers.gather([gradient])
        bases = (find_bases or _find_bases)(objective, starts(objective) if callable(starts) else starts)
        homes = modes.comparable(bases, is_relabelling)
        runs = [
            _Run(objective, homes[index % len(homes)], draws, sequence)
            for index, sequence in enumerate(np.random.SeedSequence(seed % 2**64).spawn(chains))
        ]

        def report() -> None:
            if progress is not None:
                progress(sum(run.done for run in runs), sum(run.total for run in runs))

        lockstep = Lockstep(executable.result, chains)

        def complete(number: int) -> tuple[Draws, Warmup]:
            with lockstep.joined(number) as together:
                return runs[number].complete(together if batch else executable.result(), crew)

        tasks = [crew.start(complete, number) for number in range(chains)]
        try:
            report()
            warmups = tuple(warmup for _, warmup in crew.gather(tasks, report))
        except KeyboardInterrupt:
            if not any(run.kept for run in runs):
                raise
            warmups = ()
        kept = _largest_block(list(filter(None, (run.kept for run in runs))))
    abandoned = tuple(value for run in runs for value in run.abandoned)
    positions = np.stack([chain.positions for chain in kept])
    return Samples(positions, _stats(kept), warmups, _modes(bases, runs), abandoned, interrupted=not warmups)


def _find_bases(objective: Objective, starts: np.ndarray) -> list[modes.Base]:
    points = objective.usable(starts)
    with Crew(cores()) as crew:
        evaluate = objective.checked(crew.check)
        tasks = [
            crew.start(modes.explore, evaluate, point, len(points) == 1, objective.bytes) for point in points
        ]
        return modes.distinct(crew.gather(tasks))


class _Run:
    """One chain's work, and how far it has come."""

    def __init__(
        self, objective: Objective, base: modes.Base, draws: int, seed: np.random.SeedSequence
    ) -> None:
        self.base, self.total = base, warmup.SHORT + draws
        self._arrays, self._draws, self._seed = objective.arrays, draws, seed
        self._start = base.scatter(objective, np.random.default_rng(seed))
        self._chain: Chain | None = None

    @property
    def done(self) -> int:
        return 0 if self._chain is None else self._chain.transitions

    @property
    def abandoned(self) -> list[float]:
        return [] if self._chain is None else self._chain.abandoned

    @property
    def kept(self) -> Draws | None:
        return None if self._chain is None else self._chain.kept

    def complete(self, kernel: Callable[..., Any], crew: Crew) -> tuple[Draws, Warmup]:
        self._chain = Chain(kernel, self._arrays, self._start, self.base.metric, self._seed, crew.check)
        return warmup.run(self._chain, self._draws, self.base.log_mass is not None, self._expect)

    def _expect(self, count: int) -> None:
        self.total = self.done + count


def _largest_block(chains: list[Draws]) -> list[Draws]:
    """Chains must be of one length, so the shortest are left out where that keeps more draws in all."""
    lengths = sorted((len(chain.positions) for chain in chains), reverse=True)
    _, length = max((count * length, length) for count, length in enumerate(lengths, 1))
    return [
        Draws(positions[:length], gradients, {name: each[:length] for name, each in stats.items()})
        for positions, gradients, stats in chains
        if len(positions) >= length
    ]


def _stats(chains: Sequence[Draws]) -> dict[str, np.ndarray]:
    types = {"diverging": bool, "n_steps": np.int64, "tree_depth": np.int64}
    stats = {
        name: np.stack([chain.stats[name] for chain in chains]).astype(types.get(name, np.float64))
        for name in kernel.STATS
    }
    return stats | {"reached_max_treedepth": stats["tree_depth"] >= kernel.MAX_DOUBLINGS}


def _modes(bases: list[modes.Base], runs: list[_Run]) -> tuple[Mode, ...]:
    return tuple(
        Mode(
            base.point.position, base.point.value, tuple(i for i, run in enumerate(runs) if run.base is base)
        )
        for base in bases
        if base.log_mass is not None
    )
