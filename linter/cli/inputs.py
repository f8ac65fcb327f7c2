"""Where the command's files come from."""

import argparse
import sys
from typing import NamedTuple

from qlint.errors import UsageError
from qlint.loading.job import Job
from qlint.sources.commit import commit_source
from qlint.sources.disk import Disk
from qlint.sources.overlay import Overlay
from qlint.sources.places import REMOTE_PREFIX
from qlint.sources.source import Source

_NAMELESS = "<stdin>"


class Inputs(NamedTuple):
    source: Source
    paths: list[str]
    #: Standard input without a name, which has no neighbours to discover.
    given: list[Job]


def gather_inputs(arguments: argparse.Namespace) -> Inputs:
    paths = [path for path in arguments.paths if path != "-"]
    source: Source = Disk()
    if arguments.for_commit:
        source = commit_source(paths)
    if "-" not in arguments.paths:
        return Inputs(source, paths, [])
    content = sys.stdin.buffer.read() if sys.stdin else b""
    name = arguments.stdin_filename
    source = Overlay(source, {name or _NAMELESS: content})
    if name:
        return Inputs(source, [*paths, name], [])
    if any(path.startswith(REMOTE_PREFIX) for path in paths):
        raise UsageError("with hf://, standard input needs --stdin-filename")
    return Inputs(source, paths, [Job(_NAMELESS, None, named=True)])
