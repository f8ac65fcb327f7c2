import os
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from qlint.cli.main import main

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("QLINT_EXAMPLES", 150)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.support", "tests.fuzz.targets")

# Resolved before any test changes the working folder.
_SHARED = Path(os.environ["QLINT_SHARED"]).resolve() if os.environ.get("QLINT_SHARED") else None


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("COLUMNS", "100")


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        return Result(main([*map(str, arguments)]), *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def shared():
    if _SHARED is None:
        pytest.skip("QLINT_SHARED does not name a folder with the corpus and the SARIF schema")
    return _SHARED


@pytest.fixture(scope="session")
def corpus(shared):
    return shared / "corpus"
