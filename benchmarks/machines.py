"""Two 64-state models, each as a spec and as plain matrices, with data drawn from them."""

import numpy as np

STATES, GAMES, ROUNDS = 64, 5000, 51
SLIP, RESTLESS = 0.1, 0.02
SYMBOLS = 8


def literal(values, *keys):
    if not keys:
        return str(values)
    return (
        "{ " + ", ".join(f"{k}: {literal(v, *keys[1:])}" for k, v in zip(keys[0], values, strict=True)) + " }"
    )


def sequences(games=GAMES):
    return {"game": np.repeat(np.arange(games), ROUNDS), "round": np.tile(np.arange(ROUNDS), games)}


def trembling(intended, options):
    """[states, options]"""
    return np.where(intended[:, None] == np.arange(options), 1 - SLIP, SLIP / (options - 1))


class SparseMachine:
    """Speaks, moves on what it hears, acts, and moves on its partner's action, or now and then at random."""

    def __init__(self, seed=0):
        rng = np.random.default_rng(seed)
        self.says, self.acts = rng.integers(3, size=STATES), rng.integers(2, size=STATES)
        self.on_hearing = rng.integers(STATES, size=(STATES, 3))
        self.on_action = rng.integers(STATES, size=(STATES, 2))
        self.weights = {"slip": SLIP, "restless": RESTLESS}
        self.features = sequences() | {
            "heard": rng.integers(3, size=GAMES * ROUNDS),
            "partner": rng.integers(2, size=GAMES * ROUNDS),
        }

    def spec(self):
        states = [f"State.{at}" for at in range(STATES)]
        speech, moves = [f"Speech.{at}" for at in range(3)], ["Move.0", "Move.1"]
        return f"""
            set State {{ 0..{STATES - 1} }}  set Speech {{ 0..2 }}  set Move {{ 0..1 }}
            group game  order round
            weight slip, restless ~ beta(1, 9)
            state s: State ~ uniform()
            decision says: Speech ~ tremble({literal(self.says, states)}[s], slip)
            feature heard: Speech
            update s ~ {literal(self.on_hearing, states, speech)}[s, heard]
            then action: Move ~ tremble({literal(self.acts, states)}[s], slip)
            feature partner: Move
            update s ~ mix(restless, uniform(), {literal(self.on_action, states, moves)}[s, partner])
        """

    def hidden_markov(self, data):
        """The start, each kind of row's transition and log emission, and each row's kind.

        Both phases are folded into one matrix for each kind of row, which halves the peer's work.
        """
        heard, partner, says, action = np.indices((3, 2, 3, 2)).reshape(4, -1)
        middle = self.on_hearing[:, heard].T
        ends = self.on_action[middle, partner[:, None]]
        transitions = (1 - RESTLESS) * np.eye(STATES)[ends] + RESTLESS / STATES
        emissions = trembling(self.says, 3)[:, says].T * trembling(self.acts, 2)[middle, action[:, None]]
        columns = [np.asarray(data[name]) for name in ("heard", "partner", "says", "action")]
        kinds = np.ravel_multi_index(columns, (3, 2, 3, 2)).reshape(-1, ROUNDS)
        return np.full(STATES, 1 / STATES), transitions, np.log(emissions), kinds


class DenseModel:
    """The textbook hidden Markov model: every transition and emission is a weight."""

    def __init__(self, seed=0):
        rng = np.random.default_rng(seed)
        self.weights = {
            "start": rng.dirichlet(np.ones(STATES)),
            "move": rng.dirichlet(np.ones(STATES), STATES),
            "emit": rng.dirichlet(np.ones(SYMBOLS), STATES),
        }
        self.features = sequences()

    def spec(self):
        return f"""
            set State {{ 0..{STATES - 1} }}  set Symbol {{ 0..{SYMBOLS - 1} }}
            group game  order round
            weight start[State], move[State, State], emit[State, Symbol] ~ dirichlet(1)
            state s: State ~ chance(start)
            decision symbol: Symbol ~ chance(emit[s])
            update s ~ chance(move[s])
        """

    def hidden_markov(self, data):
        kinds = np.asarray(data["symbol"]).reshape(-1, ROUNDS)
        return self.weights["start"], self.weights["move"], np.log(self.weights["emit"].T), kinds
