"""What a model lacks, has in surplus, and has in another shape than its table implies.

The table's tree of modules is walked beside the tensors. Only the layers and experts that are there
get visited, so the work grows with the model's files, whatever its configuration claims.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import translate
from typing import Any, NamedTuple

from qlint.analysis.names import is_typo
from qlint.api import Key, quote
from qlint.rules.checks.architecture.expressions import Expression, TableError, Unknown
from qlint.rules.checks.architecture.library import Library
from qlint.rules.checks.architecture.settings import Reading, Scope, Settings, TableSetting
from qlint.rules.checks.architecture.stored import Shape, Stored, fits, flattened, transposed
from qlint.rules.checks.architecture.table import HEAD, ROOT, Table, TableEntry

_DEEPEST = 32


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
        self.settings: dict[Key, TableSetting] = {}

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


class _Walk:
    def __init__(self, stored: Stored) -> None:
        self.result = Comparison()
        #: The tables that were used, each of which may name healthy extras.
        self.tables: set[Table] = set()
        #: True if the model has shed its usual prefix, as one that is saved without a head does.
        self.is_bare = False
        self._stored = stored
        self._depth = 0
        self._shapes: dict[tuple[Scope, tuple[Expression, ...]], Shape] = {}
        self._scopes: dict[tuple[Scope, int], Scope] = {}
        self._absent_ties: list[tuple[str, str]] = []
        self._settled_ties: set[str] = set()

    def module(self, name: str, prefix: str, scope: Scope, *, optional: bool = False) -> None:
        """An optional module may be absent as a whole, but not in part."""
        table, result = scope.settings.table, self.result
        if name not in table.modules:
            raise Unknown(f"the table of {table.name} has no module {name}")
        if self._depth > _DEEPEST:
            raise TableError(f"the module {quote(name)} contains itself")
        self.tables.add(table)
        missing, gaps, claimed = len(result.missing), len(result.gaps), len(result.claimed)
        ties = len(self._absent_ties)
        self._depth += 1
        for cases in table.modules[name]:
            self._member(cases, prefix, scope)
        self._depth -= 1
        if optional and len(result.claimed) == claimed:
            del result.missing[missing:], result.gaps[gaps:], self._absent_ties[ties:]

    def finish(self) -> Comparison:
        for tie, name in self._absent_ties:
            if tie not in self._settled_ties:
                self._settled_ties.add(tie)
                self.result.missing.append(name)
        return self.result

    def _member(self, cases: Sequence[TableEntry], prefix: str, scope: Scope) -> None:
        for entry in cases:
            name = self._locate(entry, prefix)
            if not name and entry.names[0]:
                self.is_bare = True
            try:
                if entry.when is not True and not scope.value(entry.when):
                    continue
                if entry.holds and not self._holds(name, entry.holds):
                    continue
                self._entry(entry, name, scope)
            except Unknown as reason:
                self.result.unknowns[str(reason)] = None
                for each in cases:
                    self._accept(self._locate(each, prefix))
            return

    def _holds(self, name: str, starts: Sequence[str]) -> bool:
        return any(self._stored.has(_inside(name) + start) for start in starts)

    def _locate(self, entry: TableEntry, prefix: str) -> str:
        """Of the names that an entry may have, the longest that is in use. Else the first."""
        if len(entry.names) == 1:
            return prefix + entry.names[0]
        names = [prefix + name for name in entry.names]
        used = [n for n in names if n in self._stored.shapes or self._stored.has(_inside(n))]
        return max(used, key=len, default=names[0])

    def _entry(self, entry: TableEntry, name: str, scope: Scope) -> None:
        optional = entry.optional is not False and bool(scope.value(entry.optional))
        if entry.weight is not None:
            shape = self._shape(entry.weight, scope)
            is_there = self._tensor(f"{name}.weight", shape) or self._packed(name, ".")
            if not is_there or entry.tie:
                self._note(entry, f"{name}.weight", scope, is_there=is_there, optional=optional)
            if entry.bias is not False and scope.value(entry.bias):
                has_bias = self._tensor(f"{name}.bias", shape[:1])
                if not has_bias and (is_there or not optional):
                    self.result.missing.append(f"{name}.bias")
        elif entry.shape is not None:
            shape = self._shape(entry.shape, scope)
            if entry.transposable and self._stored.shapes.get(name) == transposed(shape):
                shape = transposed(shape)
            is_there = self._tensor(name, shape) or self._packed_bare(name)
            self._note(entry, name, scope, is_there=is_there, optional=optional)
        elif entry.module is None:
            self._accept(name)
        elif entry.repeat is None:
            self.module(entry.module, _inside(name), self._enter(entry, scope), optional=optional)
        elif not optional or self._stored.has(_inside(name)):
            self._run(entry, entry.module, _inside(name), scope)

    def _note(
        self, entry: TableEntry, name: str, scope: Scope, *, is_there: bool, optional: bool
    ) -> None:
        """Of tensors that are tied, writers keep any one, or all."""
        if entry.tie and scope.value(entry.tie_when):
            if is_there:
                self._settled_ties.add(entry.tie)
            elif not optional:
                self._absent_ties.append((entry.tie, name))
        elif not is_there and not optional:
            self.result.missing.append(name)

    def _tensor(self, name: str, expected: Shape) -> bool:
        if name not in self._stored.shapes:
            return False
        self.result.claimed.add(name)
        actual = self._stored.shapes[name]
        if actual == expected or actual is None:
            return True
        if name in self._stored.flattened:
            expected = flattened(expected)
        if not fits(actual, expected):
            self.result.misshapen[name] = expected
        return True

    def _packed(self, stem: str, separator: str) -> bool:
        """Whether a quantizer has left tensors of its own in the place of a weight."""
        if not self._stored.is_quantized:
            return False
        names = [name for name in self._stored.under(stem + separator) if not name.endswith("bias")]
        if len(names) == 1 and is_typo(names[0], f"{stem}.weight"):
            return False
        self.result.claimed.update(names)
        return bool(names)

    def _packed_bare(self, name: str) -> bool:
        stem = name.removesuffix(".weight")
        return self._packed(stem, ".") or self._packed(name, "_")

    def _run(self, entry: TableEntry, module: str, prefix: str, scope: Scope) -> None:
        count = scope.size(entry.repeat or 0) or 0
        spare = scope.size(entry.spare) or 0
        present = self._stored.numbers_under(prefix)
        has_one_scope = not entry.number and len(present) > 1 and present[-1] < count
        if has_one_scope and self._stored.has_alike_members(prefix, present):
            self._alike_members(module, prefix, present, self._enter(entry, scope))
        else:
            for number in present:
                name = f"{prefix}{number}"
                if number < count:
                    self.module(module, f"{name}.", self._enter(entry, scope, number))
                elif number < count + spare or self._holds(name, entry.spare_if_holds):
                    self._accept(name)
        self.result.runs[prefix] = Run(count, spare, present)
        start = 0
        for end in [*(number for number in present if number < count), count]:
            if start < end and self._needs_tensors(module, self._enter(entry, scope, start)):
                self.result.gaps.append(Gap(prefix, start, end - start))
            start = end + 1

    def _alike_members(self, module: str, prefix: str, numbers: list[int], scope: Scope) -> None:
        """If the first expert is plainly as the table has it, so are all that are like it."""
        first = f"{prefix}{numbers[0]}."
        before = self._oddities()
        self.module(module, first, scope)
        if self._oddities() == before and self.result.claimed.issuperset(self._stored.under(first)):
            self.result.claimed.update(self._stored.under(prefix))
            return
        for number in numbers[1:]:
            self.module(module, f"{prefix}{number}.", scope)

    def _oddities(self) -> tuple[int, ...]:
        """The counts of all that a walk records by name, besides the tensors that it claims."""
        result = self.result
        faults = len(result.missing), len(result.gaps), len(result.misshapen)
        return *faults, result.unchecked, len(result.runs), len(self._absent_ties)

    def _needs_tensors(self, module: str, scope: Scope) -> bool:
        trial = _Walk(Stored({}))
        trial._depth = self._depth
        trial.module(module, "", scope)
        return bool(trial.result.missing or trial.result.gaps)

    def _enter(self, entry: TableEntry, scope: Scope, number: int = 0) -> Scope:
        """The scope inside a module. Experts share one, so their sizes are worked out once."""
        if entry.number:
            return self._bind(entry, scope.bind({entry.number: number}))
        key = (scope, id(entry))
        if key not in self._scopes:
            self._scopes[key] = self._bind(entry, scope)
        return self._scopes[key]

    def _bind(self, entry: TableEntry, scope: Scope) -> Scope:
        values: dict[str, object] = {}
        for name, expression in entry.bindings.items():
            try:
                values[name] = scope.value(expression)
            except Unknown as reason:
                values[name] = reason
        inner = scope.settings.nested(entry.config).scope if entry.config else scope
        return inner.bind(values) if values else inner

    def _shape(self, axes: tuple[Expression, ...], scope: Scope) -> Shape:
        shape = self._shapes.get((scope, axes))
        if shape is None:
            shape = self._shapes[scope, axes] = tuple(self._size(axis, scope) for axis in axes)
        return shape

    def _size(self, axis: Expression, scope: Scope) -> int | None:
        try:
            return scope.size(axis)
        except Unknown as reason:
            self.result.unknowns[str(reason)] = None
            return None

    def _accept(self, name: str) -> None:
        """Take whatever has this name, or lies under it, as it is."""
        names = self._stored.under(_inside(name))
        if name in self._stored.shapes:
            names.append(name)
        self.result.claimed.update(names)
        self.result.unchecked += len(names)


class Expectation(NamedTuple):
    library: Library
    table: Table
    config: Mapping[str, Any]
    #: One of the table's heads. With None, the model needs no head and may have any.
    head: str | None = None
    changes: Mapping[Key, Any] = {}

    def changed(self, changes: Mapping[Key, Any]) -> "Expectation":
        return self._replace(changes={**self.changes, **changes})

    def settings(self) -> Settings:
        return Settings(Reading(self.library, self.changes, {}), self.table, self.config)

    def compare(self, stored: Stored) -> Comparison:
        reading = Reading(self.library, self.changes, {})
        scope = Settings(reading, self.table, self.config).scope.bind({HEAD: self.head})
        walk = _Walk(stored)
        walk.module(ROOT, "", scope)
        head_module = self.table.heads.get(self.head or "")
        if head_module and head_module != ROOT:
            walk.module(head_module, "", scope, optional=walk.is_bare)
        result = walk.finish()
        result.settings = dict(reading.read)
        if len(result.claimed) < len(stored.shapes):
            left = [name for name in stored.shapes if name not in result.claimed]
            left = _without_extras(left, walk.tables)
            if left and stored.is_quantized:
                left = [name for name in left if not _may_be_a_quantizers(name, result)]
            if head_module == ROOT:
                left = _inside_the_model(left, result)
            # A checkpoint may keep the heads that it was trained with. Its class ignores them.
            other_heads = set(self.table.heads.values()) - {ROOT, head_module}
            result.unexpected = _unclaimed_by(other_heads, left, scope, stored.is_quantized)
        return result


def _inside(name: str) -> str:
    return f"{name}." if name and not name.endswith(".") else name


def _unclaimed_by(
    modules: set[str], names: list[str], scope: Scope, is_quantized: bool
) -> list[str]:
    if not names:
        return names
    walk = _Walk(Stored(dict.fromkeys(names), is_quantized=is_quantized))
    for module in modules:
        walk.module(module, "", scope)
    return [name for name in names if name not in walk.result.claimed]


def _without_extras(names: list[str], tables: Iterable[Table]) -> list[str]:
    patterns = {translate(extra) for table in tables for extra in table.extras}
    if not patterns:
        return names
    is_extra = re.compile("|".join(sorted(patterns))).match
    return [name for name in names if not is_extra(name)]


def _inside_the_model(names: list[str], result: Comparison) -> list[str]:
    """What lies beside a model without a head is a head of someone's own, and changes no output."""
    roots = {name.partition(".")[0] for name in result.claimed}
    return [name for name in names if name.partition(".")[0] in roots]


def _may_be_a_quantizers(name: str, result: Comparison) -> bool:
    """Quantizers add scales, biases and transforms under names of their own, but no layers."""
    if not name.endswith(".weight"):
        owner = name.rpartition(".")[0]
        return not result.is_beyond_a_run(owner)
    owner = name.removesuffix(".weight").rpartition(".")[0]
    return f"{owner}.weight" in result.claimed
