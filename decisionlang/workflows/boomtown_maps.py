"""Generated BoomTown maps, what a player sees on them, and the paper's two players."""

from __future__ import annotations

import numpy as np

_COMMON = {
    "w_gold": 0.9,
    "w_gold_distance": 1.1,
    "w_rock_distance": 1.0,
    "enough_gold": 45.0,
    "enough_rock": 45.0,
}
PLAYERS = {"rock-agnostic": _COMMON | {"w_rock": 0.3}, "rock-averse": _COMMON | {"w_rock": 0.8}}

_ROAD, _GOLD, _ROCK, _WALL = range(4)
# The share of the map that each kind of tile covers. Gold and rock then number about 50 in a view.
_COVER = {_GOLD: 0.225, _ROCK: 0.225, _WALL: 0.08}
_CLUSTER_RADIUS = 0.8
_MAP_SIDE = 100
_ROWS_PER_MAP = 250

_SIGHT = 7
_DY, _DX = np.mgrid[-_SIGHT : _SIGHT + 1, -_SIGHT : _SIGHT + 1].reshape(2, -1)
_DISTANCE = abs(_DX) + abs(_DY)
_STEPS = {"north": (0, -1), "south": (0, 1), "east": (1, 0), "west": (-1, 0)}


def features(rows: int, seed: int) -> dict[str, np.ndarray]:
    """Every feature column of `boomtown.dec`, for `rows` positions on generated maps."""
    rng = np.random.default_rng(seed)
    counts = np.diff([*range(0, rows, _ROWS_PER_MAP), rows])
    return features_in_view(np.concatenate([_views(_map(rng), count, rng) for count in counts]))


def features_in_view(views: np.ndarray) -> dict[str, np.ndarray]:
    """`views` is [rows, tiles]: the square around each position, line by line from its north-west corner."""
    columns = {}
    for name, kind in (("gold", _GOLD), ("rock", _ROCK)):
        found = (views == kind) & (_DISTANCE > 0)
        columns[f"{name}_around"] = found.sum(axis=1)
        for direction, (x, y) in _STEPS.items():
            ahead = found & (abs(y * _DX + x * _DY) <= x * _DX + y * _DY)
            amount = columns[f"{name}_{direction}"] = ahead.sum(axis=1)
            columns[f"{name}_distance_{direction}"] = (ahead * _DISTANCE).sum(axis=1) / np.maximum(amount, 1)
    for direction, (x, y) in _STEPS.items():
        columns[f"obstacle_{direction}"] = views[:, np.argmax((x == _DX) & (y == _DY))] == _WALL
    return columns


def _map(rng: np.random.Generator) -> np.ndarray:
    """Each kind of tile takes the road where its own blurred noise is highest, which makes clusters."""
    frequencies = np.fft.fftfreq(_MAP_SIDE)
    blur = np.exp(-2 * (np.pi * _CLUSTER_RADIUS) ** 2 * np.add.outer(frequencies**2, frequencies**2))
    tiles = np.full((_MAP_SIDE, _MAP_SIDE), _ROAD, np.int8)
    for kind, cover in _COVER.items():
        noise = np.fft.ifft2(np.fft.fft2(rng.normal(size=tiles.shape)) * blur).real
        noise[tiles != _ROAD] = noise.min()
        tiles[noise > np.quantile(noise, 1 - cover)] = kind
    return tiles


def _views(tiles: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    y, x = rng.choice(np.argwhere(tiles == _ROAD), count, replace=False).T[:, :, None]
    walled = np.pad(tiles, _SIGHT, constant_values=_WALL)
    return walled[y + _SIGHT + _DY, x + _SIGHT + _DX]
