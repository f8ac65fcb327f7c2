"""Laying out one module for all that are like it, as the thousands of experts of a model are.

Modules are alike if they have one layout, settings and role, and if their tensors agree wherever
the layout has looked.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from qlint.api import PackedWeight, Packing, Tensor
from qlint.rules.checks.quantizers.modules import Module, Quantized, UnknownLayout


class ModuleKind(NamedTuple):
    members: Sequence[Quantized]
    #: That of the first member. None if the layout is unknown.
    weight: PackedWeight | None


class _Probe(Module):
    """A module that notes which of its tensors a layout asks for."""

    def __init__(self, module: Module) -> None:
        super().__init__(module.prefix, module.anchor, module.stored)
        self.asked: set[str] = set()

    def get(self, suffix: str) -> Tensor | None:
        self.asked.add(suffix)
        return super().get(suffix)


def lay_out_singly(modules: Sequence[Quantized]) -> list[ModuleKind]:
    return [ModuleKind([each], _lay_out(each, each.module)) for each in modules]


def lay_out_by_kind(modules: Sequence[Quantized]) -> Iterator[ModuleKind]:
    groups: dict[Hashable, list[Quantized]] = defaultdict(list)
    for each in modules:
        # Settings cannot be hashed, and modules that share them have the very same object.
        key = each.lay_out, id(each.settings), each.module.name, each.module.is_expert
        groups[key].append(each)
    pending = [(members, frozenset[str]()) for members in groups.values()]
    while pending:
        members, compared = pending.pop()
        probe = _Probe(members[0].module)
        weight = _lay_out(members[0], probe)
        if len(members) == 1 or probe.asked <= compared:
            yield ModuleKind(members, weight)
        else:
            parts = _split(members, probe.asked - compared)
            pending += [(part, compared | probe.asked) for part in parts]


def _lay_out(quantized: Quantized, module: Module) -> PackedWeight | None:
    try:
        return quantized.lay_out(module, quantized.settings)
    except UnknownLayout:
        return None


def _split(members: list[Quantized], suffixes: set[str]) -> list[list[Quantized]]:
    """The members, sorted by what they have under these suffixes."""
    tensors = members[0].module.stored.tensors
    prefixes = [each.module.prefix for each in members]
    columns = []
    for suffix in suffixes:
        found = map(tensors.get, [prefix + suffix for prefix in prefixes])
        forms = [tensor and (tensor.dtype, tensor.shape, tensor.nbytes) for tensor in found]
        if forms.count(forms[0]) < len(forms):
            columns.append(forms)
    if not columns:
        return [members]
    parts: dict[Hashable, list[Quantized]] = defaultdict(list)
    for member, row in zip(members, zip(*columns, strict=True), strict=True):
        parts[row].append(member)
    return list(parts.values())


def packings_of_others(kind: ModuleKind, weight: PackedWeight) -> Iterator[tuple[str, Packing]]:
    """What the first member's sound `weight` says of its tensors, said of the other members'."""
    if weight.packing is None:
        return
    first, *others = (each.module.prefix for each in kind.members)
    name, is_values, shape, bits = weight.packing
    ending, main = name.removeprefix(first), weight.main.name.removeprefix(first)
    companions = [each.removeprefix(first) for each in weight.companions]
    for prefix in others:
        own_name = prefix + ending
        for companion in companions:
            yield prefix + companion, Packing(own_name)
        yield prefix + main, Packing(own_name, is_values, shape, bits)
