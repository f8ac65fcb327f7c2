"""What the caller asked for. None leaves the choice to the configuration."""

import os
from typing import Literal, NamedTuple

from qlint.api.files import PayloadMode

FailOn = Literal["error", "warning", "note", "never"]


class Options(NamedTuple):
    select: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    fail_on: FailOn | None = None
    dialect: str | None = None
    payloads: PayloadMode | None = None
    deep: bool = False
    strict: bool = False
    #: The version to compare with: a path, a repository on the Hub, or a Git revision.
    against: str | None = None
    baseline: str | None = None
    #: False reports accepted findings too, as writing a baseline needs.
    use_baseline: bool = True
    config: str | None = None
    isolated: bool = False
    exclude: tuple[str, ...] = ()
    force_exclude: bool = False
    #: True to report each occurrence by itself, and to check no more than the named files need.
    in_editor: bool = False
    plugins: tuple[str, ...] = ()
    #: 0 uses every core, but only when there is enough work to pay for starting them.
    jobs: int = 1

    def with_strict_defaults(self) -> "Options":
        """What `strict` stands for, wherever the caller has not chosen otherwise."""
        if not self.strict:
            return self
        return self._replace(
            payloads=self.payloads or "require", deep=True, fail_on=self.fail_on or "warning"
        )


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return min(os.cpu_count() or 1, 60)  # Windows allows no more
