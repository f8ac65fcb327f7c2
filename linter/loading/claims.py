"""Which dialect claims a file before its text is parsed. A new format adds nothing here."""

import os
from typing import Literal, NamedTuple

from qlint.api import Dialect
from qlint.config.settings import Config
from qlint.loading.detector import Detector
from qlint.loading.job import Job
from qlint.sources.files import Files
from qlint.sources.paths import folder_of


class Claim(NamedTuple):
    dialect: Dialect
    #: When it prevails over what the content says.
    holds: Literal["always", "unless-another", "if-emptied"]


class Candidate(NamedTuple):
    """A file, and all that a claim can go by."""

    job: Job
    config: Config
    files: Files
    detector: Detector
    #: The dialect that `--dialect` forces on it.
    forced: Dialect | None

    @property
    def name(self) -> str:
        return os.path.basename(self.job.path)


def first_claim(file: Candidate) -> Claim | None:
    """Where there is none, the markers in the file's text decide."""
    path, files, detector = file.job.path, file.files, file.detector
    if dialect := file.forced or file.config.declared_dialect(os.path.abspath(path)):
        return Claim(dialect, "always")
    if dialect := detector.by_name(file.name):
        return Claim(dialect, "unless-another")
    # A walk goes by suffixes, and does not open every file of the tree.
    may_open = file.job.named and files.look_at(path).kind == "file"
    if may_open and (dialect := detector.by_magic(files.head(path))):
        return Claim(dialect, "always")
    if dialect := detector.by_usual_name(file.name, files.listing(folder_of(path))):
        return Claim(dialect, "if-emptied")
    return None
