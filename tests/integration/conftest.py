import shutil

import pytest

from tests.repositories import PLAIN_GIT, git
from tests.support import ROOT


@pytest.fixture(autouse=True)
def _plain_git(monkeypatch):
    for name, value in PLAIN_GIT.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(autouse=True)
def _quick_installs(monkeypatch):
    """Compiling every module would take most of an install. Those in use are compiled once."""
    monkeypatch.setenv("PIP_COMPILE", "false")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """The working tree as a Git repository of its own, uncommitted changes included."""
    folder = tmp_path_factory.mktemp("source")
    for name in ("linter", "rules", "schemas"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / name, folder)
    for command in ("init -q", "add .", "commit -qm source"):
        git(*command.split(), cwd=folder)
    return folder
