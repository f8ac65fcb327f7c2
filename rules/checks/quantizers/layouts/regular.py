"""The layouts that `quantizers.toml` describes in full, and the quantizers that have no others."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import prod
from typing import Any

from qlint.analysis.shapes import Shape, ceil_div
from qlint.api import DTYPES, PackedWeight, Path, Severity, value_at
from qlint.rules.checks.quantizers.modules import (
    Module,
    Quantized,
    Settings,
    Stored,
    UnknownLayout,
    block_shape,
    choice,
    find_modules,
    one_per_block,
)
from qlint.rules.checks.quantizers.overrides import members, only_group, with_overrides
from qlint.rules.checks.quantizers.table import CompanionLayout, RegularLayout, Scheme, schemes


def regular(scheme: Scheme, stored: Stored, settings: Settings) -> Iterator[Quantized]:
    if not scheme.layouts:
        raise UnknownLayout
    lay_out = partial(regular_weight, scheme)
    return with_overrides(_modules(scheme, stored), settings, scheme.skips.overrides, lay_out)


def _modules(scheme: Scheme, stored: Stored) -> list[Module]:
    """A plain module may have a scale for its inputs, so that marks none."""
    companions = (part for layout in scheme.layouts for part in layout.companions)
    suffixes = dict.fromkeys(part.suffix for part in companions if part.role != "input scale")
    dtypes = {layout.dtype for layout in scheme.layouts if layout.values == ".weight"}
    return find_modules(stored, *scheme.values, *suffixes, or_weight_of=dtypes)


def regular_weight(scheme: Scheme, module: Module, settings: Settings) -> PackedWeight:
    for layout in scheme.layouts:
        completed = {**layout.defaults, **settings}
        chosen = {key: _among(values, completed.get(key)) for key, values in layout.when.items()}
        if all(chosen.values()):
            return _weight(layout, module, completed | chosen)
    raise UnknownLayout


def _among(values: Sequence[str], setting: Any) -> str | None:
    return next((each for each in values if each.lower() == str(setting).lower()), None)


def _weight(layout: RegularLayout, module: Module, settings: Settings) -> PackedWeight:
    bits = _number(layout.bits, settings, range(1, 9))
    group = _number(layout.group or 1, settings, range(1, 2**31))
    block = settings.get(layout.block) if isinstance(layout.block, str) else layout.block
    name = layout.name.format_map(settings | {"bits": bits, "group": group})
    required = [layout.values, *(part.suffix for part in layout.companions)]
    stored = module.shape(layout.values)
    row_bits = stored[-1] * DTYPES[layout.dtype].bits if stored else 0
    shape = (*stored[:-1], row_bits // bits) if stored else None
    is_ragged = layout.whole_groups and row_bits % (bits * group) != 0
    objection = "a row must hold whole groups" if is_ragged else None
    expected = [module.expect(layout.values, dtype=layout.dtype, objection=objection)]
    for part in layout.companions:
        wanted = _shape_of(part, module, shape, group, block) if shape else None
        expected.append(module.expect(part.suffix, wanted, part.dtype))
    return module.packed(
        name, required, expected, shape=shape, bits=bits, coding=layout.coding, block=(1, group)
    )


def _number(value: int | str, settings: Settings, allowed: range) -> int:
    """The table gives a number, or the setting that holds it."""
    return choice(settings, value, allowed) if isinstance(value, str) else value


def _shape_of(
    part: CompanionLayout, module: Module, weight: Shape, group: int, block: Any
) -> Shape | None:
    if part.per == "tensor":
        return None if prod(module.shape(part.suffix)) == 1 else (1,)
    if part.per == "channel":
        return (*weight[:-1], 1) if part.column else weight[:-1]
    if part.per == "group":
        return *weight[:-1], ceil_div(weight[-1], group)
    if part.per == "block":
        return one_per_block(weight, block_shape(block))
    return None


def mlx(stored: Stored, settings: Settings) -> Iterator[Quantized]:
    # The loader obeys a module's own entry, which inherits nothing. Without one, it infers the
    # bits and the group size from the shapes.
    obeyed, inferred = partial(_mlx_weight, "error"), partial(_mlx_weight, "warning")
    shared = {key: value for key, value in settings.items() if not isinstance(value, dict)}
    for module in _modules(schemes()["mlx"], stored):
        if isinstance(own := settings.get(module.prefix), dict):
            yield Quantized(module, own, obeyed, [(module.prefix,)])
        else:
            yield Quantized(module, shared, inferred)


def _mlx_weight(misfit_severity: Severity, module: Module, settings: Settings) -> PackedWeight:
    # A config may leave the mode out, and only the float modes have uint8 scales and no biases.
    is_in_doubt = settings.get("mode", "affine") == "affine" and module.dtype(".scales") == "uint8"
    return regular_weight(schemes()["mlx"], module, settings)._replace(
        severity="warning" if is_in_doubt else None, misfit_severity=misfit_severity
    )


def modelopt(stored: Stored, settings: Settings) -> Iterator[Quantized]:
    scheme, layers = schemes()["modelopt"], members(settings, "quantized_layers")
    lay_out = partial(regular_weight, scheme)
    # config.json has the group size among the settings of a group, as compressed-tensors does.
    at, group = only_group(settings)
    shared = settings
    places: list[Path] = [()]
    if size := value_at(group, ("weights", "group_size")):
        shared, places = settings | {"group_size": size}, [(*at, "weights"), ()]
    for module in _modules(scheme, stored):
        # A mixed model has an entry for each module, or one for all the experts of a layer.
        names = (module.prefix, module.prefix.partition(".experts.")[0] + ".experts")
        name = next((each for each in names if isinstance(layers.get(each), dict)), None)
        if name is None:
            yield Quantized(module, shared, lay_out, places)
        else:
            yield Quantized(module, layers[name], lay_out, [("quantized_layers", name)])
