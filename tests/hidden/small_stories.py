"""Specs and helpers that several test files share."""

import math
from pathlib import Path

import numpy as np

import decisionlang as dl

SPECS = Path(__file__).parents[2] / "specs"

TALK_WEIGHTS = {"slip": 0.1, "restless": 0.2, "persuasion": 0.5}
TALK_COLUMNS = ("game", "round", "says", "heard", "action", "partner_action")
TALK_ROWS = [
    dict(zip(TALK_COLUMNS, row, strict=True))
    for row in [
        (1, 1, "offer", "offer", "c", "d"),
        (2, 1, "silence", "silence", "d", "c"),
        (1, 2, "threat", "silence", "d", "c"),
        (2, 2, None, "offer", "c", "c"),
        (1, 3, "silence", "offer", None, "d"),
    ]
]

WEATHER = """
group day
order hour
weight right, change ~ uniform(0, 1)
state wet: bool ~ chance(0.25)
report rain = wet
decision coat: bool ~ tremble(wet, 1 - right)
update wet ~ tremble(wet, change)
"""
WEATHER_WEIGHTS = {"right": 0.8, "change": 0.1}


def example(name):
    return dl.load(SPECS / f"{name}.dec")


def columns(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


def days(*coats):
    """A table for `WEATHER`, with a list of coats for each day."""
    return columns(
        [
            {"day": day, "hour": hour, "coat": coat}
            for day, worn in enumerate(coats, 1)
            for hour, coat in enumerate(worn, 1)
        ]
    )


def weather_filter(coats, right=0.8, change=0.1):
    """The textbook recursion. For each hour: P(wet) before the coat is seen, P(that coat), P(wet) after."""
    wet, steps = 0.25, []
    for coat in coats:
        if_wet, if_dry = (1, 1) if coat is None else (right, 1 - right) if coat else (1 - right, right)
        seen = wet * if_wet + (1 - wet) * if_dry
        after = wet * if_wet / seen
        steps.append((wet, seen, after))
        wet = after * (1 - change) + (1 - after) * change
    return np.array(steps)


def weather_log_likelihood(*coats):
    return sum(math.log(seen) for worn in coats for seen in weather_filter(worn)[:, 1])
