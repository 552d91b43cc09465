"""The sizes past which input is refused. `docs/language.md` lists them."""

SPEC_CHARACTERS = 1_000_000
NESTING = 100
INCLUDES = 100
REPEATED_EXPRESSIONS = 100_000
"""Parts of expressions that are worked out again, as a function's body is at each further call."""
RANGE_OPTIONS = 100_000
OPTIONS = 500_000
"""In all the sets that a spec declares."""
TABLE_SETS = 20
TABLE_ENTRIES = 1_000_000
HELD_ENTRIES = 50_000_000
"""In all the features, weights and fixed tables of a spec."""
MAP_TILES = 10_000_000
MIXTURE_PARTS = 1_000
JOINT_STATES = 100_000
"""Combinations of hidden values that can be alive on one row."""
TRANSITIONS = 100_000_000
"""Steps between such combinations, over all the rows that are summed at once."""
DRAWS_TIMES_WEIGHTS = 200_000_000
TABLE_BYTES = 8 * 2**30
"""A data file, or a saved fit, once it is unpacked."""
TABLE_CELLS = 2_000_000_000
"""Rows times the columns that are read; in a `long` file, times the most options of one row too."""
