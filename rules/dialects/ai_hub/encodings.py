"""Rules about the encodings of an LLM's parts."""

from collections.abc import Iterator

from qlint.analysis.encodings import aspect_at, contrast, is_reported, signature
from qlint.analysis.voting import majority
from qlint.api import Context, Encoding, Problem, Related, Stage, quote, rule
from qlint.rules.checks.encodings.scales import encoding_mismatch
from qlint.rules.dialects.ai_hub.model import AiHub, Port

# Writers clip the mask at -50 or lower. At -10, a hidden token keeps 0.005% of its weight.
_MASK_FLOOR = -10
_ROPE_REACH = 0.99


@encoding_mismatch.also(on=AiHub)
def encodings_differ(model: AiHub, context: Context) -> Iterator[Problem]:
    for name, ports in model.uses.items():
        if name == "logits" or len({signature(port.encoding) for port in ports}) == 1:
            continue
        voters = _voters(ports, context)
        if not voters:
            continue
        expected = majority(signature(port.encoding) for port in voters)
        agreeing = [port for port in voters if signature(port.encoding) == expected]
        usual = agreeing[0]
        for odd in voters:
            if signature(odd.encoding) == expected:
                continue
            aspect, odd_text, usual_text = contrast(odd.encoding, usual.encoding)
            yield Problem(
                aspect_at(odd.encoding, aspect),
                f"{quote(odd.tensor.name)} has {odd_text} in {quote(odd.graph)}, "
                f"but {usual_text} in {quote(usual.graph)}",
                help=f"{len(agreeing)} of {len(voters)} graphs use the latter",
                related=(Related(aspect_at(usual.encoding, aspect), "in another graph"),),
                covers=(odd.encoding.at + odd.encoding.fields.scale,),
                group=(name, signature(odd.encoding)),
            )


def _voters(ports: list[Port], context: Context) -> list[Port]:
    """The first use of each encoding in each graph, so that a matching pair votes once."""
    # In a graph whose pair is in dispute, the half that was not blamed proves nothing either.
    peers = list({port.encoding.dtype: port.encoding for port in ports}.values())
    disputed = {port.graph for port in ports if is_reported(port.encoding, context, peers)}
    voters: dict[object, Port] = {}
    for port in ports:
        if port.graph not in disputed:
            voters.setdefault((port.graph, signature(port.encoding)), port)
    return list(voters.values())


@rule("encoding-range", "warning", topic="encodings", on=AiHub, stage=Stage.HINTS)
def encoding_range(model: AiHub, context: Context) -> Iterator[Problem]:
    """The grid of the mask cannot hide a token, or that of a rope table does not cover -1 to 1.

    The mask must hold both 0 and -10 or less, or future tokens leak into attention. Cosines and
    sines that are clipped distort every position.

    Example metadata.yaml:
        model_files:
          ar1_cl16_1_of_1:
            inputs:
              attention_mask:
                shape: [1, 1, 1, 16]
                dtype: uint8
      -         quantization_parameters: {scale: 0.004, zero_point: 255}
      +         quantization_parameters: {scale: 0.4, zero_point: 255}
            outputs: {}
    """
    for graph, _ in model.parts:
        for name, port in graph.inputs.items():
            is_mask = name.endswith("attention_mask")
            is_rope = name.endswith(("position_ids_cos", "position_ids_sin"))
            if not (is_mask or is_rope) or is_reported(port.encoding, context):
                continue
            if shortfall := _shortfall(port.encoding, is_mask=is_mask):
                message = f"the grid of {quote(name)} {shortfall}"
                yield Problem(aspect_at(port.encoding, "scale"), message, group=name)


def _shortfall(encoding: Encoding, *, is_mask: bool) -> str | None:
    span = _span(encoding)
    if span is None:
        return None
    low, high = span
    if is_mask and low > _MASK_FLOOR:
        return f"spans {low:.4g} to {high:.4g}, but must reach {_MASK_FLOOR} to hide a token"
    if not is_mask and min(-low, high) + encoding.scale < _ROPE_REACH:
        return f"spans {low:.4g} to {high:.4g}, but must cover -1 to 1"
    return None


def _span(encoding: Encoding) -> tuple[float, float] | None:
    """The least and the greatest real number that an encoding can hold."""
    dtype = AiHub.dtypes.get(encoding.dtype or "")
    if not (dtype and dtype.limits and encoding.scale):
        return None
    uses_offset = encoding.fields.zero_point[-1] == "offset"
    if uses_offset and dtype.kind == "int":
        return None  # the sign convention is unknown
    zero = -encoding.zero_point if uses_offset else encoding.zero_point
    low, high = (float(encoding.scale) * (level - zero) for level in dtype.limits)
    return low, high
