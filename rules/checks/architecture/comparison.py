"""What a model lacks, has in surplus, and has in another shape than its table implies."""

from typing import NamedTuple

from qlint.analysis.names import is_typo
from qlint.api import Key
from qlint.rules.checks.architecture.settings import Setting
from qlint.rules.checks.architecture.stored import Shape


class Run(NamedTuple):
    """Numbered modules, such as layers, that lie under one prefix."""

    expected: int
    #: How many more a healthy model may have.
    spare: int
    #: The numbers that are there, in ascending order.
    present: list[int]


class Gap(NamedTuple):
    """Numbered modules of which no tensor is there."""

    prefix: str
    first: int
    size: int

    @property
    def name(self) -> str:
        return f"{self.prefix}{self.first}"


class Comparison:
    def __init__(self) -> None:
        self.missing: list[str] = []
        self.gaps: list[Gap] = []
        self.unexpected: list[str] = []
        #: The shape that each should have had.
        self.misshapen: dict[str, Shape] = {}
        #: The tensors that the table accounts for, misshapen or not.
        self.claimed: set[str] = set()
        #: How many of those were taken as they are, such as the tensors of spare layers.
        self.unchecked = 0
        #: Why a part of the model could not be checked.
        self.unknowns: dict[str, None] = {}
        self.runs: dict[str, Run] = {}
        #: The settings that the result depends on.
        self.settings: dict[Key, Setting] = {}

    def is_renamed(self) -> bool:
        """Whether tensors are absent and others are there in surplus, and not by one typo."""
        is_one_for_one = len(self.unexpected) == len(self.missing) == 1 and not self.gaps
        if is_one_for_one and is_typo(self.unexpected[0], self.missing[0]):
            return False
        return bool(self.unexpected and (self.missing or self.gaps))

    def is_beyond_a_run(self, name: str) -> bool:
        prefix = ""
        for part in name.split("."):
            run = self.runs.get(prefix)
            if run and part.isdecimal() and len(part) < 19 and int(part) >= run.expected:
                return True
            prefix += f"{part}."
        return False

    def faults(self) -> list[str]:
        """The names of all that is wrong. What a size explains comes first."""
        return [*self.misshapen, *(gap.name for gap in self.gaps), *self.unexpected, *self.missing]
