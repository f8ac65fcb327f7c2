import shutil

import pytest

from tests.support import ROOT, succeed


@pytest.fixture(autouse=True)
def _plain_git(monkeypatch):
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.com")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")


@pytest.fixture
def source(tmp_path_factory, _plain_git):
    """The working tree as a Git repository of its own, uncommitted changes included."""
    folder = tmp_path_factory.mktemp("source")
    for name in ("linter", "rules", "schemas"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / name, folder)
    for command in ("init -q", "add .", "commit -qm source"):
        succeed("git", *command.split(), cwd=folder)
    return folder
