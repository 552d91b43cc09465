import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_compile_cache(tmp_path_factory):
    """Tests neither read nor fill the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DECISIONLANG_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets, whose licences keep them out of this repository."""
    folder = os.environ.get("DECISIONLANG_DATA")
    if not folder:
        pytest.skip("DECISIONLANG_DATA does not name the folder of real data")
    return Path(folder)
