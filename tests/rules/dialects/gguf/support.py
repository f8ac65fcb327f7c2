"""Checking one file, and reading what its findings point at."""

from pathlib import Path

from qlint.loading.job import Job
from qlint.options import Options
from qlint.workspace import Workspace
from tests.support import found_in, lint

NAME = "m.gguf"


def check(content, **options):
    """Every finding of one file as "E rule pointer"."""
    return found_in(NAME, content, **options)


def only_finding(path=NAME, **options):
    (finding,) = lint(path, **options).findings
    return finding


def bytes_of(place):
    start, end = place.byte_range
    return Path(place.path).read_bytes()[start:end]


def manifest_of(path):
    job = Job(path, str(Path(path).resolve().parent))
    (manifest,) = Workspace(Options(isolated=True)).load(job)
    return manifest


def inventory_of(path):
    manifest = manifest_of(path)
    return manifest.context.inventory(manifest.model)
