"""Each file in `bad/` is a spec, then any data, then the exact message, both as comments.

After changing a message, run this file as a script to write the messages anew, and read the difference.
"""

import ast
import contextlib
from pathlib import Path

import pytest

import decisionlang as dl

FILES = sorted((Path(__file__).resolve().parent / "bad").glob("*.dec"))
DATA, MESSAGE = "# data: ", "\n# ---\n"


def snapshot(path):
    program = path.read_text(encoding="utf-8").partition(MESSAGE)[0]
    spec, _, data = program.partition(DATA)
    with contextlib.chdir(path.parent), pytest.raises(dl.DataError if data else dl.SpecError) as raised:
        model = dl.compile(spec, name=path.name)
        model.log_likelihood(ast.literal_eval(data))
    comments = "".join(f"# {line}".rstrip() + "\n" for line in str(raised.value).splitlines())
    return program + MESSAGE + comments


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_message(path):
    assert snapshot(path) == path.read_text(encoding="utf-8")


if __name__ == "__main__":
    for file in FILES:
        file.write_text(snapshot(file), encoding="utf-8")
