"""The sizes that all the variants of an LLM share."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from qlint.analysis.voting import majority
from qlint.api import Context, Problem, Related, Stage, quote, rule
from qlint.rules.dialects.ai_hub.llm import read_decoders
from qlint.rules.dialects.ai_hub.model import AiHub, Port

_BATCH, _WIDTH = 0, -1


class _Axis(NamedTuple):
    #: What the binaries of one model are named after. Empty for graphs.
    series: str
    tensor: str
    position: int


@rule("variant-shape-mismatch", "error", topic="siblings", on=AiHub, stage=Stage.LATE_CONSEQUENCES)
def variant_shape_mismatch(model: AiHub, context: Context) -> Iterator[Problem]:
    """The width or the batch of the logits, or of another tensor, differs between variants.

    Variants run the same weights, and differ in token count and context length only. The runtime
    switches between them as it goes, and sizes its buffers once. The finding points at the
    minority. In a tie, `n-vocab` in `genie_config.json` tells which width is right.

    Example metadata.yaml:
        model_files:
          ar4_cl16_1_of_1: {inputs: {}, outputs: {logits: {shape: [1, 4, 100], dtype: float16}}}
      -   ar1_cl16_1_of_1: {inputs: {}, outputs: {logits: {shape: [1, 1, 96], dtype: float16}}}
      +   ar1_cl16_1_of_1: {inputs: {}, outputs: {logits: {shape: [1, 1, 100], dtype: float16}}}
    """
    axes = _shared_axes(model, context)
    batches = Counter(
        port.shape[_BATCH]
        for axis, ports in axes.items()
        if axis.position == _BATCH
        for port in ports
    )
    settings = context.model_settings(model)
    widths = {settings.vocabulary.value: 1} if settings and settings.vocabulary else {}
    for axis, ports in axes.items():
        sizes = [port.shape[axis.position] for port in ports]
        if len(set(sizes)) == 1 or context.reported(*(port.tensor.shape_at for port in ports)):
            continue
        what = "batch" if axis.position == _BATCH else "width"
        expected = majority(sizes, batches if axis.position == _BATCH else widths)
        usual = ports[sizes.index(expected)]
        for port, size in zip(ports, sizes, strict=True):
            if size != expected:
                yield Problem(
                    port.tensor.dimension_at(axis.position),
                    f"{quote(axis.tensor)} has {what} {size} in {quote(port.graph)}, "
                    f"but {expected} in {quote(usual.graph)}",
                    help="the variants may come from different models or exports",
                    related=(
                        Related(usual.tensor.dimension_at(axis.position), "in another graph"),
                    ),
                    group=(what, size, expected),
                )


def _shared_axes(model: AiHub, context: Context) -> dict[_Axis, list[Port]]:
    axes: dict[_Axis, list[Port]] = defaultdict(list)
    for decoder in context.derive(read_decoders, model):
        series = decoder.part.series if decoder.part.merged else ""
        ports = [port for port, _ in decoder.token_axes]
        if logits := decoder.graph.outputs.get("logits"):
            ports.append(logits)
        for port in ports:
            name = port.tensor.name
            if len(port.shape) < 2:
                continue
            # Of two axes, the first counts tokens in all but the ids.
            if len(port.shape) > 2 or name == "input_ids":
                axes[_Axis(series, name, _BATCH)].append(port)
            # The last axis of the ids counts tokens, and that of a mask the context.
            if not name.endswith(("input_ids", "attention_mask")):
                axes[_Axis(series, name, _WIDTH)].append(port)
    return axes
