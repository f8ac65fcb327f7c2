"""Rules about how the parts of an LLM join up."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import product

from qlint.analysis.names import is_slip
from qlint.analysis.numbering import list_absent
from qlint.analysis.shapes import Shape, place_of_difference
from qlint.analysis.voting import majority
from qlint.api import Cause, Context, Problem, Related, Stage, Tensor, dims, quote, rule, to_pointer
from qlint.rules.dialects.ai_hub.llm import Decoder, read_decoders
from qlint.rules.dialects.ai_hub.model import AiHub, Port, unpaired_name

#: Among more candidates than this, a similar name is chance.
_MOST_CANDIDATES = 16


def _variants(model: AiHub, context: Context) -> dict[str, list[Decoder]]:
    variants = defaultdict(list)
    for decoder in sorted(context.derive(read_decoders, model), key=lambda each: each.part.number):
        variants[decoder.variant].append(decoder)
    return variants


@rule("part-missing", "error", topic="folder", on=AiHub, stage=Stage.RELATIONS)
def part_missing(model: AiHub, context: Context) -> Iterator[Problem]:
    """A variant of an LLM does not have each of parts 1 to N exactly once.

    A variant is the set of graphs with one token count and context length. The runtime runs its
    parts in order, and needs them all.

    Example metadata.yaml:
        model_files:
          ar1_cl16_1_of_2: {inputs: {}, outputs: {hidden: {shape: [1, 1, 8], dtype: float16}}}
      +   ar1_cl16_2_of_2: {inputs: {hidden: {shape: [1, 1, 8], dtype: float16}}, outputs: {}}
    """
    strangers = [graph for graph in model.graphs if not graph.part][:_MOST_CANDIDATES]
    for variant, decoders in _variants(model, context).items():
        total = majority((each.part.of for each in decoders), {len(decoders): 1})
        numbers: set[int] = set()
        misnamed = []
        for decoder in decoders:
            number = decoder.part.number
            if decoder.part.of != total or not 1 <= number <= total or number in numbers:
                misnamed.append(decoder.graph)
            numbers.add(number)
        for graph in misnamed:
            message = f"{quote(graph.name)} does not fit {variant}, which has parts 1 to {total}"
            yield Problem(
                graph.name_at, f"{message} once each", on_key=True, covers=(Cause.PAYLOADS,)
            )
        if (
            model.complete
            and not misnamed
            and (names := list_absent(range(1, total + 1), numbers, 5))
        ):
            message = f"{variant} lacks part {names} of {total}"
            problem = Problem(decoders[0].graph.name_at, message, on_key=True, subject=variant)
            absent = next(number for number in range(1, total + 1) if number not in numbers)
            meant = re.sub(r"\d+(?=_of_\d+(?:\.bin)?\Z)", str(absent), decoders[0].graph.name)
            if typo := next((each for each in strangers if is_slip(each.name, meant)), None):
                advice = f"rename {quote(typo.name)} to {quote(meant)}"
                problem = problem._replace(at=typo.name_at, help=advice)
            yield problem


@rule("part-link-mismatch", "error", topic="graphs", on=AiHub, stage=Stage.CONSEQUENCES)
def part_link_mismatch(model: AiHub, context: Context) -> Iterator[Problem]:
    """A tensor changes shape or dtype on its way from one part to a later one.

    The runtime hands the buffer over without checking it. It is a warning when a later part
    reads no output of an earlier one, which points at the misspelled name if there is one.

    Example metadata.yaml:
        model_files:
          ar1_cl16_1_of_2: {inputs: {}, outputs: {hidden: {shape: [1, 1, 8], dtype: float16}}}
      -   ar1_cl16_2_of_2: {inputs: {hidden: {shape: [1, 1, 6], dtype: float16}}, outputs: {}}
      +   ar1_cl16_2_of_2: {inputs: {hidden: {shape: [1, 1, 8], dtype: float16}}, outputs: {}}
    """
    for decoders in _variants(model, context).values():
        produced: dict[str, Port] = {}
        is_whole = True
        for position, (graph, part, *_) in enumerate(decoders, start=1):
            is_whole &= graph.complete and part.number == position
            links = [
                (produced[_compiled(name)], port)
                for name, port in graph.inputs.items()
                if _compiled(name) in produced
            ]
            for output, port in links:
                if problem := _broken_link(output, port, part.merged, model, context):
                    yield problem
            if not links and position > 1 and is_whole:
                yield _no_link(decoders[position - 2], decoders[position - 1], model)
            produced.update((_compiled(name), port) for name, port in graph.outputs.items())


@rule("logits-missing", "warning", topic="graphs", on=AiHub, stage=Stage.LAST)
def logits_missing(model: AiHub, context: Context) -> Iterator[Problem]:
    """No graph of an LLM with `input_ids` and a cache has the output `logits`.

    Genie picks each token from it, and finds it by name. A variant that only fills the cache may
    go without, as long as another has it. A last part with some other output is left alone, unless
    that is `logits` misspelled.

    Example metadata.yaml:
        model_files:
          part1_of_1.bin:
            inputs:
              input_ids: {shape: [1, 1], dtype: int32}
              past_key_0_in: {shape: [2, 1, 8, 15], dtype: float16}
              past_value_0_in: {shape: [2, 1, 15, 8], dtype: float16}
            outputs:
              past_key_0_out: {shape: [2, 1, 8, 1], dtype: float16}
              past_value_0_out: {shape: [2, 1, 1, 8], dtype: float16}
      +       logits: {shape: [1, 1, 100], dtype: float16}
    """
    decoders = context.derive(read_decoders, model)
    last_parts = [each for each in decoders if each.part.number == each.part.of]
    reads_cache = any(cache.side == "in" for each in decoders for cache in each.caches)
    is_whole_llm = last_parts and reads_cache and "input_ids" in model.uses and model.complete
    if "logits" in model.uses or not is_whole_llm:
        return
    if context.reported(*(graph.at for graph in model.graphs)):
        return
    last = min(last_parts, key=lambda each: each.tokens or 0)
    outputs = _besides_caches(last.graph.outputs, last)
    message = 'no graph has the output "logits"'
    if typo := next((each for each in outputs if is_slip(each.name, "logits")), None):
        advice = f'rename {quote(typo.name)} to "logits"'
        yield Problem(typo.name_at, message, help=advice, on_key=True, subject="logits")
    elif not outputs:
        yield Problem(last.graph.name_at, message, on_key=True, subject="logits")


def _no_link(writer: Decoder, reader: Decoder, model: AiHub) -> Problem:
    problem = Problem(
        reader.graph.name_at,
        f"{quote(reader.graph.name)} reads no output of an earlier part",
        on_key=True,
        severity="warning",
        subject=to_pointer(reader.graph.name_at),
        # Either part may be the one that lost the tensor.
        covers=(writer.graph.at, reader.graph.at),
    )
    inputs = _besides_caches(reader.graph.inputs, reader)
    outputs = _besides_caches(writer.graph.outputs, writer)
    for ends in product(inputs, outputs):
        if is_slip(_compiled(ends[0].name), _compiled(ends[1].name)):
            # The other variants use the right name. A tie blames the input.
            odd, usual = sorted(ends, key=lambda end: len(model.uses[unpaired_name(end.name)]))
            advice = f"rename {quote(odd.name)} to {quote(usual.name)}"
            return problem._replace(at=odd.name_at, help=advice)
    if not outputs:
        advice = f"{quote(writer.graph.name)} has no output to hand on"
        return problem._replace(at=writer.graph.name_at, help=advice)
    return problem


def _besides_caches(ports: dict[str, Port], decoder: Decoder) -> list[Tensor]:
    caches = {cache.port.tensor.name for cache in decoder.caches}
    return [port.tensor for name, port in ports.items() if name not in caches][:_MOST_CANDIDATES]


def _compiled(name: str) -> str:
    """Compiling a graph replaces the slashes and dots in its names."""
    return re.sub("[/.]", "_", name)


def _fixed_axes(shape: Shape) -> Shape:
    """What stays the same in every variant: the rank, and a hidden state's batch and width."""
    return (shape[0], 0, shape[2]) if len(shape) == 3 else (0,) * len(shape)


def _broken_link(
    output: Port, input: Port, merged: bool, model: AiHub, context: Context
) -> Problem | None:
    uses = model.uses[unpaired_name(input.tensor.name)]
    written, read = output.tensor, input.tensor
    if written.dtype != read.dtype and not context.reported(written.dtype_at, read.dtype_at):
        odd, usual = _odd_and_usual(input, output, uses, lambda port: port.tensor.dtype)
        places = odd.tensor.dtype_at, usual.tensor.dtype_at
        values = odd.tensor.dtype, usual.tensor.dtype
    else:
        comparable = _fixed_axes if merged else tuple
        is_same = comparable(output.shape) == comparable(input.shape)
        if is_same or context.reported(written.shape_at, read.shape_at):
            return None
        odd, usual = _odd_and_usual(input, output, uses, lambda port: _fixed_axes(port.shape))
        places = (
            place_of_difference(odd.tensor, usual.shape),
            place_of_difference(usual.tensor, odd.shape),
        )
        values = dims(odd.shape), dims(usual.shape)
    return Problem(
        places[0],
        f"{quote(odd.tensor.name)} is {values[0]} in {quote(odd.graph)}, "
        f"but {values[1]} in {quote(usual.graph)}",
        related=(Related(places[1], "the other end"),),
    )


def _odd_and_usual(
    input: Port, output: Port, uses: list[Port], aspect: Callable[[Port], object]
) -> tuple[Port, Port]:
    """The end that fewer of the tensor's uses agree with, and the other. A tie blames the input."""
    votes = [aspect(use) for use in uses]
    if votes.count(aspect(input)) > votes.count(aspect(output)):
        return output, input
    return input, output
