"""The graph against the table at the head of its `.weights` file.

The file holds a count, that many pairs of id and length, and then the data, all little-endian.
"""

import struct
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from qlint.analysis.payloads import locate_payloads, pointers_cause, size_advice
from qlint.api import Cause, Context, Path, Problem, plural, quote
from qlint.rules.checks.payloads.files import payload_size_mismatch, weights_mismatch
from qlint.rules.dialects.espresso.model import Espresso
from qlint.rules.dialects.espresso.net import Layer

_COUNT_BYTES, _ROW_BYTES = 8, 16
_MOST_ROWS = 1 << 22
_WEIGHT_WIDTHS = {"blob_weights": 4, "blob_weights_f16": 2}


class Table(NamedTuple):
    file: str
    size: int
    #: None if the file is too short for its own table.
    rows: list[tuple[int, int]] | None


def _read_table(model: Espresso, context: Context) -> Table | None:
    for name, state in context.derive(locate_payloads, model).found.values():
        if state.kind == "pointer":
            context.skip("weights", pointers_cause(state), "weight checks")
        elif state.kind == "file":
            count = int.from_bytes(context.neighbours.read(name, 0, _COUNT_BYTES), "little")
            if count > _MOST_ROWS or _COUNT_BYTES + count * _ROW_BYTES > state.size:
                return Table(name, state.size, None)
            raw = context.neighbours.read(name, _COUNT_BYTES, count * _ROW_BYTES)
            return Table(name, state.size, list(struct.iter_unpack("<QQ", raw)))
    return None


@payload_size_mismatch.also(on=Espresso)
def weights_file_size(model: Espresso, context: Context) -> Iterator[Problem]:
    table = context.derive(_read_table, model)
    if table is None or model.net is None:
        return
    has = f"{quote(table.file)} has {plural(table.size, 'byte')}"
    if table.rows is None:
        message, advice = f"{has}, too few for its own table", "it is truncated, or no weights file"
    else:
        needed = _COUNT_BYTES + sum(_ROW_BYTES + length for _, length in table.rows)
        if needed == table.size:
            return
        message, advice = f"{has}, but its table needs {needed}", size_advice(table.size, needed)
    covers = Cause.WEIGHTS, *(Cause.truncated(payload.path) for payload in model.payloads)
    yield Problem(("storage",), message, help=advice, file=model.net.file, covers=covers)


@weights_mismatch.also(on=Espresso)
def cited_blobs(model: Espresso, context: Context) -> Iterator[Problem]:
    table = context.derive(_read_table, model)
    if not model.net or not table or table.rows is None or context.reported(Cause.WEIGHTS):
        return
    lengths, file = dict(table.rows), model.net.file
    if len(lengths) < len(table.rows):
        yield Problem(("storage",), f"the table of {quote(table.file)} repeats an id", file=file)
        return
    for layer in model.net.layers:
        for at, blob_id in _citations(layer):
            length = lengths.get(blob_id)
            if not length:
                fault = f"but {quote(table.file)} has no data for it"
            elif not context.reported(layer.at) and (
                need := _unmet_need(layer, str(at[-1]), length)
            ):
                fault = (
                    f"which has {length} bytes in {quote(table.file)}, but the layer needs {need}"
                )
            else:
                continue
            yield Problem(
                at,
                f"layer {quote(layer.name)} cites blob {blob_id}, {fault}",
                help="the weights may be from another build of the model",
                file=file,
                subject=f"{layer.name} {at[-1]}",
                group="weights",
            )


def _citations(layer: Layer) -> Iterator[tuple[Path, int]]:
    for key, value in layer.raw.items():
        if key == "weights" and isinstance(value, dict):
            yield from (((*layer.at, key, k), v) for k, v in value.items() if type(v) is int)
        elif type(value) is int and (key.startswith("blob_") or key.endswith("_blob")):
            yield (*layer.at, key), value


def _unmet_need(layer: Layer, key: str, length: int) -> str | None:
    if layer.type == "inner_product":
        factors, groups = [layer.number(name) for name in ("nC", "nB")], 1
    elif layer.type in ("convolution", "deconvolution"):
        factors = [layer.number(name) for name in ("C", "K", "Nx", "Ny")]
        groups = layer.number("n_groups") or 1
    else:
        return None
    sizes = [factor for factor in factors if factor]
    if len(sizes) < len(factors):
        return None
    if key in _WEIGHT_WIDTHS and length != (needed := _WEIGHT_WIDTHS[key] * prod(sizes) // groups):
        return str(needed)
    # The compiler pads biases, to 16 bytes each in an inner product.
    return f"at least {4 * sizes[0]}" if key == "blob_biases" and length < 4 * sizes[0] else None
