"""The log likelihood of 5,000 games of 51 rounds under 64 hidden states, beside dynamax and hmmlearn."""

import itertools
import time

import jax
import numpy as np
from dynamax.hidden_markov_model import hmm_filter
from hmmlearn.hmm import CategoricalHMM
from machines import GAMES, ROUNDS, STATES, DenseModel, SparseMachine
from measuring import best_time, table

import decisionlang as dl


def dynamax(start, transitions, log_emissions, kinds):
    """The best time over ways of batching the games and over XLA's fusion setting."""

    def game(start, transitions, log_emissions, kinds):
        if transitions.ndim == 2:
            return hmm_filter(start, transitions, log_emissions[kinds]).marginal_loglik
        return hmm_filter(start, None, log_emissions[kinds], lambda t: transitions[kinds[t]]).marginal_loglik

    results = []
    with jax.enable_x64(True):
        arrays = jax.device_put((start, transitions, log_emissions, kinds))
        for batch, options in itertools.product(
            (None, 10, 100, GAMES), ({}, {"xla_cpu_experimental_ynn_fusion_type": ""})
        ):

            def total(*arrays, batch=batch):
                return jax.lax.map(lambda kinds: game(*arrays[:3], kinds), arrays[3], batch_size=batch).sum()

            program = jax.jit(total).lower(*arrays).compile(options)
            results.append(best_time(lambda program=program: float(program(*arrays)), repeats=2))
    return min(results)


def hmmlearn(start, transitions, log_emissions, kinds):
    model = CategoricalHMM(STATES, implementation="scaling")
    model.startprob_, model.transmat_, model.emissionprob_ = start, transitions, np.exp(log_emissions.T)
    return best_time(lambda: model.score(kinds.reshape(-1, 1), [ROUNDS] * GAMES), repeats=2)


def compare(name, machine, peers):
    model = dl.compile(machine.spec())
    data = model.simulate(machine.features, machine.weights)
    began = time.perf_counter()
    target = model.bind(data)
    binding = time.perf_counter() - began
    ours, expected = best_time(lambda: target.log_likelihood(machine.weights), repeats=10)
    for peer in peers:
        seconds, value = peer(*machine.hidden_markov(data))
        assert np.isclose(value, expected, rtol=1e-10), (peer.__name__, value, expected)
        yield name, f"{ours:.3f}", f"{binding:.2f}", peer.__name__, f"{seconds:.3f}", f"{seconds / ours:.1f}"


if __name__ == "__main__":
    rows = [
        *compare("sparse", SparseMachine(), [dynamax]),
        *compare("dense", DenseModel(), [dynamax, hmmlearn]),
    ]
    table(["model", "ours, s", "`bind`, s", "peer", "peer, s", "ratio"], rows)
