"""Pairing weights with the source's tensors by their names, as a recipe says."""

from collections.abc import Mapping
from itertools import count, takewhile
from math import prod
from typing import NamedTuple

from qlint.analysis.names import INDEX, module_pattern
from qlint.api import Weight
from qlint.rules.checks.conversion.comparison.matrices import Matrix, matrix_of, transformed
from qlint.rules.checks.conversion.comparison.source import (
    EMBEDDING,
    HEAD,
    Misfit,
    Pair,
    Pairing,
    Source,
    SourceTensor,
)
from qlint.rules.checks.conversion.comparison.tables import (
    Recipe,
    matches,
    split_suffix,
    transform_of,
)

#: Converters pad or cut these to the tokenizer's length.
_BY_TOKEN = (EMBEDDING, HEAD, "lm_head.bias", "embeddings.word_embeddings.weight")
_EACH_EXPERT = "#"


class _Origin(NamedTuple):
    tensor: SourceTensor
    transform: str | None
    expert: int = 0


def pair_by_name(weights: Mapping[str, Weight], source: Source, recipe: Recipe) -> Pairing:
    """`weights` are under their plain names."""
    pairing, used = Pairing([], [], [], []), set()
    has_unknown_matrices = False
    for name, weight in weights.items():
        if name in recipe.added:
            continue
        if origins := _origins(name, source, recipe):
            used |= {origin.tensor.weight.name for origin in origins}
            _place(name, weight, origins, source, recipe, pairing)
        elif len(weight.shape) > 1 or name.endswith(".weight"):
            pairing.unplaced.append(weight.name)
            has_unknown_matrices |= len(weight.shape) > 1
    places = _known_places(source, recipe, used)
    for name, tensor in source.tensors.items():
        if tensor.weight.name in used or matches(name, recipe.dropped):
            continue
        # Under an unknown name, the counterpart may be there after all.
        if _has_place(name, places) and not (has_unknown_matrices or source.is_extra_layer(name)):
            pairing.lost.append(tensor)
        else:
            pairing.unplaced.append(tensor.weight.name)
    return pairing


def _origins(name: str, source: Source, recipe: Recipe) -> list[_Origin]:
    """In the order of the weight's rows. Empty unless the source has them all."""
    entry = _look_up(name, recipe)
    if recipe.keeps_names and (entry is None or name in source.tensors):
        entry = name
    if entry is None:
        return []
    if isinstance(entry, list):
        parts = [_origins(part, source, recipe) for part in entry]
        joined = [origin for part in parts for origin in part] if all(parts) else []
        return sorted(joined, key=lambda origin: origin.expert)
    names = [entry]
    if _EACH_EXPERT in entry:
        names = list(
            takewhile(source.parts.__contains__, (entry.replace("#", str(n)) for n in count()))
        )
    transform = transform_of(name, recipe.transforms)
    return [
        _Origin(source.parts[each], transform, expert)
        for expert, each in enumerate(names)
        if each in source.parts
    ]


def _look_up(name: str, recipe: Recipe) -> str | list[str] | None:
    """The recipe's entry, with this name's layer and suffix filled in."""
    layer = INDEX.search(name)
    for key, suffix in ((name, ""), split_suffix(name)):
        entry = recipe.weights.get(INDEX.sub("*", key, 1))
        if entry is not None:
            names = [entry] if isinstance(entry, str) else entry
            filled = [each.replace("*", layer[0] if layer else "") + suffix for each in names]
            return filled[0] if isinstance(entry, str) else filled
    return None


def _place(
    name: str,
    weight: Weight,
    origins: list[_Origin],
    source: Source,
    recipe: Recipe,
    pairing: Pairing,
) -> None:
    def after(transform: str | None, tensor: SourceTensor) -> Matrix | None:
        if transform is None:
            return tensor.matrix
        return transformed(transform, tensor.matrix, source.heads, weight.shape)

    first = origins[0].tensor
    parts = [part for each in origins if (part := after(each.transform, each.tensor))]
    if len(parts) < len(origins):
        pairing.unplaced.append(weight.name)
        return
    converted, alternative = matrix_of(_without_padding(weight, parts[0])), None
    if optional := transform_of(name, recipe.optional_transforms):
        alternative = after(optional, first)
    if alternative and alternative.size == converted.size and parts[0].size != converted.size:
        parts, alternative = [alternative], None
    if first.name in _BY_TOKEN and parts[0].width == converted.width:
        height = min(parts[0].height, converted.height)
        converted, parts = converted.band(0, height), [parts[0].band(0, height)]
    height, width = sum(part.height for part in parts), parts[0].width
    if (height, width) != converted.size or any(part.width != width for part in parts):
        # MLX moves the axes of convolutions.
        if len(weight.shape) > 2 and recipe.is_calibrated and height * width == prod(weight.shape):
            pairing.unplaced.append(weight.name)
        else:
            pairing.misfits.append(Misfit(weight, first, (height, width)))
        return
    start = 0
    for origin, part in zip(origins, parts, strict=True):
        pair = Pair(
            weight,
            converted.band(start, part.height),
            origin.tensor,
            part,
            origin.transform,
            alternative if alternative and alternative.size == part.size else None,
            len(parts),
            recipe.is_calibrated,
        )
        pairing.pairs.append(pair)
        start += part.height


def _without_padding(weight: Weight, expected: Matrix) -> Weight:
    *outer, width = weight.shape or (1,)
    columns = expected.height if prod(outer) == 1 else expected.width
    is_padded = 0 < width - columns <= weight.padding
    return weight._replace(shape=(*outer, columns)) if is_padded else weight


def _known_places(source: Source, recipe: Recipe, used: set[str]) -> set[str]:
    """The patterns of the modules that the converter keeps, and the first steps of whole trees."""
    places = {
        entry.replace(_EACH_EXPERT, "*")
        for entry in recipe.weights.values()
        if isinstance(entry, str)
    }
    if recipe.keeps_names:
        for name, tensor in source.tensors.items():
            module, suffix = split_suffix(name)
            if tensor.weight.name in used or (suffix and "." not in module):
                places.add(name.partition(".")[0])
    return places


def _has_place(name: str, places: set[str]) -> bool:
    pattern = module_pattern(name)
    return not places.isdisjoint((pattern, split_suffix(pattern)[0], name.partition(".")[0]))
