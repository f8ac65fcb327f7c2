"""The layouts of MLX."""

from collections.abc import Iterator
from functools import partial

from qlint.api import PackedWeight, Severity
from qlint.rules.checks.quantizers.modules import (
    Module,
    Quantized,
    Settings,
    Stored,
    UnknownLayout,
    choice,
    find_modules,
)

#: The bits and the group size that each mode has by default.
_MODES = {"affine": (4, 64), "mxfp4": (4, 32), "nvfp4": (4, 16), "mxfp8": (8, 32)}


def mlx(stored: Stored, settings: Settings) -> Iterator[Quantized]:
    # The loader obeys a module's own entry, which inherits nothing. Without one, it infers the
    # bits and the group size from the shapes.
    obeyed, inferred = partial(_weight, "error"), partial(_weight, "warning")
    shared = {key: value for key, value in settings.items() if not isinstance(value, dict)}
    for module in find_modules(stored, ".scales", ".biases", or_weight_of=["uint32"]):
        if isinstance(own := settings.get(module.prefix), dict):
            yield Quantized(module, own, obeyed, [(module.prefix,)])
        else:
            yield Quantized(module, shared, inferred)


def _weight(misfit_severity: Severity, module: Module, settings: Settings) -> PackedWeight:
    mode = str(settings.get("mode", "affine"))
    if mode not in _MODES:
        raise UnknownLayout
    bits = choice(settings, "bits", range(1, 9), _MODES[mode][0])
    group = choice(settings, "group_size", range(1, 2**31), _MODES[mode][1])
    parts = (".weight", ".scales", ".biases") if mode == "affine" else (".weight", ".scales")
    # A config may leave the mode out, and only the float modes have U8 scales and no biases.
    is_mode_in_doubt = mode == "affine" and module.dtype(".scales") == "uint8"
    expected, shape = [], None
    if stored := module.shape(".weight"):
        groups, rest = divmod(stored[-1] * 32, bits * group)
        objection = "a row must hold whole groups" if rest else None
        expected = [
            module.expect(".weight", dtype="uint32", objection=objection),
            module.expect(".scales", (*stored[:-1], groups), None if mode == "affine" else "uint8"),
            module.expect(".biases", (*stored[:-1], groups)),
        ]
        shape = (*stored[:-1], groups * group)
    return module.packed(
        f"MLX {mode} with {bits} bits in groups of {group}",
        parts,
        expected,
        shape=shape,
        bits=bits,
        severity="warning" if is_mode_in_doubt else None,
        misfit_severity=misfit_severity,
    )
