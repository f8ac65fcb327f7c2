"""The caches of an export in the manner of Whisper: an encoder, and a decoder that reads it.

Values are [heads, 1, length, head size], and keys are transposed. The decoder's own cache is a
rolling window, so an output has the shape of its input. The encoder writes the cross caches.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from qlint.analysis.encodings import aspect_at, contrast, is_reported, signature
from qlint.analysis.shapes import Shape, place_of_difference
from qlint.analysis.voting import majority
from qlint.api import Context, Problem, Related, Stage, dims, listing, quote, rule
from qlint.rules.checks.graphs.rules import kv_pair_missing, kv_shape_mismatch
from qlint.rules.dialects.ai_hub.model import AiHub, Graph, Port

_CACHE_NAME = re.compile(r"([kv])_cache_(?:self_(\d{1,9})_(?:in|out)|cross_(\d{1,9}))")


class Layer(NamedTuple):
    """The cache tensors that one graph has for one attention layer."""

    graph: Graph
    is_cross: bool
    number: str
    ports: list[Port]

    @property
    def needed_names(self) -> list[str]:
        if self.is_cross:
            return [f"{role}_cache_cross_{self.number}" for role in "kv"]
        return [f"{role}_cache_self_{self.number}_{end}" for role in "kv" for end in ("in", "out")]


def _read_layers(model: AiHub, context: Context) -> list[Layer]:
    layers = []
    for graph in model.graphs:
        ports: dict[tuple[bool, str], list[Port]] = defaultdict(list)
        for port in graph.ports:
            if match := _CACHE_NAME.fullmatch(port.tensor.name):
                ports[match[3] is not None, match[2] or match[3]].append(port)
        layers += [Layer(graph, *key, found) for key, found in ports.items()]
    return layers


@kv_pair_missing.also(on=AiHub)
def whisper_pair_missing(model: AiHub, context: Context) -> Iterator[Problem]:
    for layer in context.derive(_read_layers, model):
        present = {port.tensor.name for port in layer.ports}
        absent = [name for name in layer.needed_names if name not in present]
        if not absent or not layer.graph.complete:
            continue
        nearest = max(layer.ports, key=lambda port: _is_key(port) == absent[0].startswith("k"))
        names = listing([quote(name) for name in absent])
        yield Problem(
            nearest.tensor.name_at,
            f"{quote(nearest.tensor.name)} has no {names} in {quote(layer.graph.name)}",
            on_key=True,
            group=(layer.graph.name, *(re.sub(r"\d+", "", name) for name in absent)),
            covers=tuple(_absence(name) for name in absent),
        )


def _absence(name: str) -> str:
    return f"absent cache {name}"


def _is_key(port: Port) -> bool:
    return port.tensor.name.startswith("k")


def _swap_for_key(shape: Shape, port: Port) -> Shape:
    """A key's shape as its value would have it, or the reverse."""
    return (*shape[:2], shape[3], shape[2]) if _is_key(port) else shape


@kv_shape_mismatch.also(on=AiHub)
def whisper_shape_mismatch(model: AiHub, context: Context) -> Iterator[Problem]:
    # All the layers of one graph have the same heads, head size and length.
    stacks: dict[tuple[str, bool], list[Port]] = defaultdict(list)
    for layer in context.derive(_read_layers, model):
        for port in layer.ports:
            if not context.reported(port.tensor.shape_at):
                stacks[layer.graph.name, layer.is_cross].append(port)
    votes = {key: _votes(ports) for key, ports in stacks.items()}
    overall = Counter(vote for stack in votes.values() for vote in stack)
    for key, ports in stacks.items():
        usual = majority(votes[key], overall) if votes[key] else None
        for port in ports:
            tensor = port.tensor
            has = f"{quote(tensor.name)} has shape {dims(port.shape)}"
            if usual is None:
                yield Problem(tensor.shape_at, f"{has}, but a cache has 4 axes", group=key)
            elif port.shape != (expected := _swap_for_key(usual, port)):
                yield Problem(
                    place_of_difference(tensor, expected),
                    f"{has}, but needs {dims(expected)}",
                    help="the caches of a graph have one shape, with the keys transposed",
                    group=key,
                )


def _votes(ports: list[Port]) -> list[Shape]:
    """Values come first, so that they win a tie against keys that were not transposed."""
    ordered = sorted(ports, key=_is_key)
    return [_swap_for_key(port.shape, port) for port in ordered if len(port.shape) == 4]


@rule("cross-cache-mismatch", "error", topic="graphs", on=AiHub, stage=Stage.LATE_CONSEQUENCES)
def cross_cache_mismatch(model: AiHub, context: Context) -> Iterator[Problem]:
    """A cross-attention cache differs between Whisper's encoder and its decoder, or one lacks it.

    The app hands the encoder's output to the decoder as it is, so both ends need one shape, dtype,
    scale and zero point. Otherwise the decoder hears other audio than the encoder did. A manifest
    with only one of the two graphs is fine.

    Example metadata.yaml:
        model_files:
          encoder.onnx:
            inputs: {}
            outputs:
              k_cache_cross_0: {shape: [2, 1, 8, 50], dtype: float16}
              v_cache_cross_0: {shape: [2, 1, 50, 8], dtype: float16}
          decoder.onnx:
            inputs:
      -       k_cache_cross_0: {shape: [2, 1, 8, 50], dtype: float32}
      +       k_cache_cross_0: {shape: [2, 1, 8, 50], dtype: float16}
              v_cache_cross_0: {shape: [2, 1, 50, 8], dtype: float16}
            outputs: {}
    """
    layers = context.derive(_read_layers, model)
    written: dict[str, list[Port]] = defaultdict(list)
    read: dict[str, list[Port]] = defaultdict(list)
    for layer in layers:
        if layer.is_cross:
            for port in layer.ports:
                is_input = layer.graph.inputs.get(port.tensor.name) is port
                (read if is_input else written)[port.tensor.name].append(port)
    if not written or not read:
        return
    for name, inputs in read.items():
        if name in written:
            yield from _disagreements(inputs, written[name], context)
    if all(layer.graph.complete for layer in layers):
        yield from _loose_ends(read, written, "is an output of no graph", context)
        yield from _loose_ends(written, read, "is an input of no graph", context)


def _loose_ends(
    ends: dict[str, list[Port]], others: dict[str, list[Port]], fault: str, context: Context
) -> Iterator[Problem]:
    for name, (port, *_) in ends.items():
        if name not in others and not context.reported(_absence(name)):
            yield Problem(
                port.tensor.name_at,
                f"{quote(name)} of {quote(port.graph)} {fault}",
                help="the encoder and the decoder may come from different models",
                on_key=True,
                group=fault,
            )


def _disagreements(inputs: list[Port], outputs: list[Port], context: Context) -> Iterator[Problem]:
    """Where a manifest has several encoders, a decoder need fit only one of them."""
    for port in (*inputs, *outputs):
        if is_reported(port.encoding, context) or context.reported(port.tensor.shape_at):
            return
    offered = {(port.shape, signature(port.encoding)) for port in outputs}
    output = outputs[0]
    for port in inputs:
        if (port.shape, signature(port.encoding)) in offered:
            continue
        if port.shape != output.shape:
            at = place_of_difference(port.tensor, output.shape)
            output_at = place_of_difference(output.tensor, port.shape)
            has, output_has = f"shape {dims(port.shape)}", dims(output.shape)
        else:
            aspect, has, output_has = contrast(port.encoding, output.encoding)
            at, output_at = aspect_at(port.encoding, aspect), aspect_at(output.encoding, aspect)
        yield Problem(
            at,
            f"{quote(port.tensor.name)} has {has} in {quote(port.graph)}, "
            f"but {output_has} in {quote(output.graph)}",
            help="the decoder reads the encoder's output as it is, so export the two together",
            related=(Related(output_at, "the encoder's output"),),
            group=port.graph,
        )
