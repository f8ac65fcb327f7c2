"""The single faults that can be made in a manifest, by class of field."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import combinations, zip_longest
from math import isfinite
from typing import Any, NamedTuple

from qlint.api.paths import value_at
from tests.fuzz.targets import all_paths

Steps = tuple[str | int, ...]

#: Where each dialect keeps its entries, innermost first. `*` is a name or an index.
_ENTRIES = {
    "ai-hub": ["components/*/*puts/*", "model_files/*/*puts/*", "components/*", "model_files/*"],
    "espresso": ["layer_shapes/*"],
    "inc-fp8": ["Nodes/*"],
    "mx-dump": ["*"],
    "tensor-cache": ["records/*/records/*", "records/*"],
}
_NAME_KEYS = {"name", "dataPath", "exp_mantissa", "hex", "int"}
_DTYPES = ("uint8", "uint16", "int32", "uint32", "float16", "float32")
_DUMP_DTYPES = ("emulated_mxint8", "torch.bfloat16", "torch.float32", "torch.int64")
_BLOB_AXES = ("n", "k", "h", "w")


class Edit(NamedTuple):
    words: str
    #: Where a finding about the edit belongs.
    entry: Steps


#: Changes `parent[step]`, and says how. The second result is its new key, or None if it is gone.
Change = Callable[[Any, Any, random.Random], tuple[str, Any]]


class Fault(NamedTuple):
    label: str
    at: Steps
    entry: Steps
    change: Change

    def apply(self, data: Any, generator: random.Random) -> Edit:
        above = self.at[:-1]
        words, step = self.change(value_at(data, above), self.at[-1], generator)
        if self.at != self.entry:
            return Edit(words, self.entry)
        return Edit(words, above if step is None else (*above, step))


def faults_by_class(data: Any, dialect: str) -> dict[str, list[Fault]]:
    layouts = [layout.split("/") for layout in _ENTRIES[dialect]]
    classes = defaultdict(list)
    for at in filter(None, all_paths(data)):
        layout = next((each for each in layouts if _starts_with(at, each)), [])
        entry = at[: len(layout) or 1]
        field = "/".join(
            "*" if isinstance(step, int) or pattern == "*" else step
            for step, pattern in zip_longest(at, layout)
        )
        for kind, change in _changes(at[-1], value_at(data, at), len(at) == len(layout)):
            label = f"{kind} at /{field}"
            classes[label].append(Fault(label, at, entry, change))
    return classes


def _starts_with(at: Steps, layout: list[str]) -> bool:
    steps = map(str, at[: len(layout)])
    return len(at) >= len(layout) and all(map(fnmatchcase, steps, layout))


def _changes(step: str | int, value: Any, is_entry: bool) -> Iterator[tuple[str, Change]]:
    is_key = isinstance(step, str)
    if is_entry:
        yield "entry deleted", _delete
    elif is_key:
        yield "key deleted", _delete
    if is_key:
        yield "name misspelled" if is_entry else "key misspelled", _misspell_key
    if type(value) in (int, float) and isfinite(value):
        yield "number changed", _change_number
    if step in _NAME_KEYS and isinstance(value, str):
        yield "name misspelled", _misspell_value
    if step == "dtype":
        yield "dtype changed", _change_dtype
    if (step == "shape" or is_entry) and _unequal_axes(value):
        yield "axes swapped", _swap_axes


def _delete(parent: Any, step: Any, generator: random.Random) -> tuple[str, Any]:
    del parent[step]
    return "deleted", None


def _misspelled(word: str, generator: random.Random) -> str:
    """With one letter or digit dropped, doubled, or swapped with the next character."""
    slips = set()
    for index, letter in enumerate(word):
        if letter.isalnum():
            head, tail = word[:index], word[index + 1 :]
            slips |= {head + tail, head + 2 * letter + tail, head + tail[:1] + letter + tail[1:]}
    return generator.choice(sorted(slips - {word, ""}) or [word + "x"])


def _misspell_key(parent: Any, step: Any, generator: random.Random) -> tuple[str, Any]:
    new = step
    while new in parent:
        new = _misspelled(new, generator)
    members = [(new if key == step else key, value) for key, value in parent.items()]
    parent.clear()
    parent.update(members)
    return f"renamed to {new}", new


def _replace(parent: Any, step: Any, new: Any) -> tuple[str, Any]:
    old, parent[step] = parent[step], new
    return f"{old} to {new}", step


def _misspell_value(parent: Any, step: Any, generator: random.Random) -> tuple[str, Any]:
    return _replace(parent, step, _misspelled(parent[step], generator))


def _change_number(parent: Any, step: Any, generator: random.Random) -> tuple[str, Any]:
    old = parent[step]
    if isinstance(old, int):
        others = [old + 1, old - 1, old * 2, old * 10, -old, 0]
    else:
        others = [old * 2, old * 10, old * 1000, old / 1000, -old, 0.0]
    return _replace(parent, step, generator.choice([n for n in others if n != old] or [1.0]))


def _change_dtype(parent: Any, step: Any, generator: random.Random) -> tuple[str, Any]:
    old = parent[step]
    dtypes = _DUMP_DTYPES if str(old).startswith(("torch.", "emulated_")) else _DTYPES
    return _replace(parent, step, generator.choice([each for each in dtypes if each != old]))


def _unequal_axes(shape: Any) -> list[tuple[Any, Any]]:
    """The pairs of axes whose swap changes a list of sizes, or an Espresso blob."""
    axes: Sequence[Any] = ()
    if isinstance(shape, list):
        axes = range(len(shape))
    elif isinstance(shape, dict):
        axes = [axis for axis in _BLOB_AXES if axis in shape]
    return [(one, other) for one, other in combinations(axes, 2) if shape[one] != shape[other]]


def _swap_axes(parent: Any, step: Any, generator: random.Random) -> tuple[str, Any]:
    shape = parent[step]
    one, other = generator.choice(_unequal_axes(shape))
    shape[one], shape[other] = shape[other], shape[one]
    return f"axes {one} and {other} swapped", step
