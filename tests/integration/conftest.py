import shutil
import sys

import pytest

from tests.repositories import PLAIN_GIT, git
from tests.support import ROOT, succeed


@pytest.fixture(autouse=True)
def _plain_git(monkeypatch):
    for name, value in PLAIN_GIT.items():
        monkeypatch.setenv(name, value)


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


@pytest.fixture(scope="session")
def wheels(source, tmp_path_factory):
    """What building and installing qlint need. Reading the index is most of an install."""
    folder = tmp_path_factory.mktemp("wheels")
    succeed(sys.executable, "-m", "pip", "download", "-d", folder, f"{source}[hub]", "setuptools")
    return folder


@pytest.fixture
def quick_pip(wheels, monkeypatch):
    """Installs from `wheels`. Only the modules that are imported get compiled, once."""
    monkeypatch.setenv("PIP_NO_INDEX", "true")
    monkeypatch.setenv("PIP_FIND_LINKS", wheels.as_uri())
    monkeypatch.setenv("PIP_COMPILE", "false")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
