"""A pickle's tensors by name, as the plain data that `torch.schema.json` describes."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from qlint.api import DTYPES, Document, Path, Region
from qlint.rules.dialects.checkpoints.torch.opcodes import (
    MAX_NAME,
    Opaque,
    Pairs,
    Pickle,
    TooLarge,
    View,
)

MAX_DEPTH = 64
MAX_LEAVES = 100_000


class Listing(Document):
    may_have_floats = False

    def __init__(self, pickle: Pickle, start: int | None) -> None:
        """`start` is where the pickle's positions count from. None if it was compressed."""
        self._start = start
        named: dict[str, View] = {}
        objects: list[str] = []
        top_keys: list[str] = []
        is_flat = False
        for count, (keys, leaf) in enumerate(_leaves(pickle.root, (), set())):
            if count == MAX_LEAVES:
                raise TooLarge(f"more than {MAX_LEAVES} tensors and objects")
            if isinstance(leaf, View):
                named[".".join(keys)] = leaf
                top_keys += keys[:1]
                is_flat |= len(keys) == 1 and isinstance(pickle.root, Pairs)
            else:
                objects.append(".".join(keys))
        positions = {view.position for view in named.values()}
        unnamed = [view for view in pickle.views if view.position not in positions]
        self._positions: dict[Path, int] = {
            **{("tensors", name): view.position for name, view in named.items()},
            **{("unnamed", number): view.position for number, view in enumerate(unnamed)},
        }
        if pickle.refused:
            self._positions["refused",] = pickle.refused[1]
        self.storages: dict[str, dict[str, Any]] = {
            key: {"nbytes": DTYPES[each.dtype].nbytes(each.elements) if each.dtype else None}
            for key, each in pickle.storages.items()
        }
        super().__init__(
            {
                "tensors": {name: _entry(view) for name, view in named.items()},
                "unnamed": list(map(_entry, unnamed)),
                "objects": objects,
                "wrapper": top_keys[0] if top_keys and not is_flat else None,
                "refused": pickle.refused[0] if pickle.refused else None,
                "storages": self.storages,
                "byte_order": "little",
            }
        )

    def locate(self, paths: Collection[Path]) -> Mapping[Path, Region]:
        return {path: self._region(path[:2]) for path in paths}

    def _region(self, path: Path) -> Region:
        if path not in self._positions or self._start is None:
            return Region(0, 0)
        start = self._start + self._positions[path]
        return Region(start, start + 1)


def _leaves(
    value: Any, keys: tuple[str, ...], seen: set[int]
) -> Iterator[tuple[tuple[str, ...], View | Opaque]]:
    """The memo can make cycles and shared branches, so each container is entered once."""
    is_leaf = isinstance(value, View | Opaque)
    if not is_leaf and (type(value) not in (Pairs, list, tuple) or id(value) in seen):
        return
    if len(keys) > MAX_DEPTH:
        raise TooLarge(f"values nested more than {MAX_DEPTH} deep")
    if sum(map(len, keys)) > MAX_NAME:
        raise TooLarge(f"a name of more than {MAX_NAME} characters")
    if is_leaf:
        yield keys, value
        return
    seen.add(id(value))
    is_dictionary = isinstance(value, Pairs)
    children = zip(value[::2], value[1::2], strict=False) if is_dictionary else enumerate(value)
    for key, child in children:
        if isinstance(key, str) or (isinstance(key, int) and key.bit_length() <= 64):
            yield from _leaves(child, (*keys, str(key)), seen)


def _entry(view: View) -> dict[str, Any]:
    return {
        "dtype": view.dtype,
        "shape": list(view.shape),
        "strides": list(view.strides),
        "offset": view.offset,
        "storage": view.storage.key if view.storage else None,
    }
