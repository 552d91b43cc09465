"""A spec means the same in whatever form an editor saved it."""

import unicodedata

import numpy as np
import pytest
from scipy.special import log_softmax

import decisionlang as dl

OPTIONS = '# Größen\nset Größe { klein, groß = "géant" }\n'
MAIN = 'include "größen.dec" # à côté\nfeature coût[Größe]\ndecision wahl: Größe ~ softmax(-coût)\n'
DATA = {"coût_klein": [1], "coût_groß": [3], "wahl": ["géant"]}


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings_and_line_ends(encoding, line_end, tmp_path):
    def save(name, text):
        (tmp_path / name).write_text(text, encoding=encoding, newline=line_end)
        return tmp_path / name

    save("größen.dec", OPTIONS)
    assert dl.load(save("main.dec", MAIN)).log_likelihood(DATA) == pytest.approx(log_softmax([-1, -3])[1])
    with pytest.raises(dl.SpecError, match=r"main.dec:3:33\n.*\n.*\nhint: did you mean `coût`"):
        dl.load(save("main.dec", MAIN.replace("-coût", "-cout")))


@pytest.mark.parametrize(
    "name", ["距離", "расстояние", "दूरी", "ระยะห่าง", "بُعد", unicodedata.normalize("NFD", "durée")]
)
def test_names_in_any_script(name):
    model = dl.compile(
        f"\ufefffeature {name}\r\nweight w_{name} ~ flat()\r\ndecision go: bool ~ logistic(w_{name} * {name})"
    )
    data = {unicodedata.normalize("NFC", name): [2], "go": [1]}
    assert model.log_likelihood(data, {f"w_{name}": 0.5}) == pytest.approx(-np.log1p(np.exp(-1)))
