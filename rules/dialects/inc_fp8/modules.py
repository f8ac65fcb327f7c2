"""Rules about what well-known modules take, and how they are wired to each other."""

from collections.abc import Iterator

from qlint.api import Context, Problem, Related, Stage, plural, quote, rule, show
from qlint.rules.checks.siblings.families import SMALLEST_FAMILY
from qlint.rules.checks.siblings.outliers import layer_outlier
from qlint.rules.dialects.inc_fp8.model import Calibration
from qlint.rules.dialects.inc_fp8.nodes import (
    ATTENTION,
    BLOCK_MAPPINGS,
    EXPERT,
    MOE_KINDS,
    Node,
    Slot,
    wrong_arity,
)
from qlint.rules.dialects.inc_fp8.suspects import oddness, typical_maxima

_LINEAR = (
    *("q_proj", "k_proj", "v_proj", "qkv_proj", "o_proj", "lm_head", "fc1", "fc2"),
    *("gate_proj", "up_proj", "gate_up_proj", "down_proj", "to_q", "to_k", "to_v"),
    *("q_a_proj", "q_b_proj", "kv_a_proj_with_mqa", "kv_b_proj", EXPERT),
)
_CACHES = ("k_cache", "v_cache", "key_cache", "value_cache", "latent_cache_k", "latent_cache_v")
_ONE_INPUT = (*_LINEAR, *_CACHES)
_TWO_INPUTS = ("matmul_qk", "matmul_av", "qk_matmul", "kv_matmul", *BLOCK_MAPPINGS)
_INPUTS = dict.fromkeys(_ONE_INPUT, 1) | dict.fromkeys(_TWO_INPUTS, 2)
_MEASURED_INPUTS = _INPUTS | {"softmax": 1, ATTENTION: 3} | dict.fromkeys(MOE_KINDS, 1)
_SCALED_INPUTS = _INPUTS | {"softmax": 0, ATTENTION: 4}

_CACHES_OF = {
    "matmul_qk": ("k_cache", "latent_cache_k"),
    "matmul_av": ("v_cache", "latent_cache_k"),
    "qk_matmul": ("key_cache",),
    "kv_matmul": ("value_cache",),
}


@rule("arity-mismatch", "error", topic="graphs", on=Calibration)
def arity_mismatch(model: Calibration, context: Context) -> Iterator[Problem]:
    """A well-known module has the wrong number of inputs.

    The quantizer reads slots by position, so it fails or takes the wrong one. Fused attention must
    also have both of its measured outputs.

    Example fp8_hooks_maxabs.json:
      - {"Mode": "DynamicRange", "Nodes": {"attn.matmul_qk": {"inputs": [[[1.5]]]}}}
      + {"Mode": "DynamicRange", "Nodes": {"attn.matmul_qk": {"inputs": [[[1.5]], [[2.5]]]}}}
    """
    expected = (
        _SCALED_INPUTS if model.is_scale else _MEASURED_INPUTS if model.is_measurement else {}
    )
    for kind, count in expected.items():
        for node in model.of_kind(kind):
            if len(node.inputs) != count:
                yield _wrong_arity(node, "input", len(node.inputs), count)
            elif kind == ATTENTION and model.is_measurement:
                outputs = node.count_outputs(False)
                if outputs != 2:
                    yield _wrong_arity(node, "output", outputs, 2)


def _wrong_arity(node: Node, side: str, actual: int, expected: int) -> Problem:
    return Problem(
        node.side_at(f"{side}s"),
        f"{quote(node.name)} has {plural(actual, side)}, but such a module has {expected}",
        on_key=True,
        covers=(wrong_arity(node.name),),
    )


@layer_outlier.also(on=Calibration, stage=Stage.LAST)
def weight_lost(model: Calibration, context: Context) -> Iterator[Problem]:
    """Every linear module is a witness for one that has too few counterparts, as the head has."""
    linear = model.of_kind(*_LINEAR)
    bare = [node for node in linear if "weight" not in node.params]
    if len(bare) != 1 or len(linear) < SMALLEST_FAMILY or context.reported(bare[0].at):
        return
    (node,) = bare
    stranger = next(iter(node.params), None)
    has = "no weight" if stranger is None else f"{quote(stranger)} and no weight"
    yield Problem(
        node.at if stranger is None else (*node.at, "params", stranger),
        f"{quote(node.name)} has {has}, but {len(linear) - 1} other linear modules have it",
        on_key=True,
        subject=node.name,
    )


def sound_input(node: Node | None, index: int, context: Context) -> Slot | None:
    slot = node.input(index) if node else None
    return None if not slot or context.reported(slot.at, wrong_arity(slot.node)) else slot


@rule(
    "kv-measurement-mismatch", "note", topic="encodings", on=Calibration, stage=Stage.CONSEQUENCES
)
def kv_measurement_mismatch(model: Calibration, context: Context) -> Iterator[Problem]:
    """The cached operand of an attention matmul differs from its cache.

    The cache is written with one scale and read with another. vLLM's post-processing step makes
    the two equal, so a measurement only gets a note, and a Scale file a warning. Reported once for
    a file.

    Example fp8_hooks_maxabs.json:
        {"Mode": "DynamicRange", "Nodes": {
          "attn.k_cache": {"inputs": [[[8.0]]]},
      -   "attn.matmul_qk": {"inputs": [[[1.5]], [[6.0]]]}}}
      +   "attn.matmul_qk": {"inputs": [[[1.5]], [[8.0]]]}}}
    """
    # With two latent caches, the operand is not simply one of them.
    if model.of_kind("latent_cache_v") or not (model.is_measurement or model.is_scale):
        return
    pairs = []
    for node in model.of_kind(*_CACHES_OF):
        prefix = node.name.removesuffix(node.kind)
        caches = (model.nodes.get(prefix + kind) for kind in _CACHES_OF[node.kind])
        operand = sound_input(node, 1, context)
        cache = sound_input(next(filter(None, caches), None), 0, context)
        if operand and cache and list not in (type(operand.value), type(cache.value)):
            pairs.append((operand, cache))
    if differing := [pair for pair in pairs if pair[0].value != pair[1].value]:
        operand, cache = differing[0]
        share = f"{len(differing)} of {plural(len(pairs), 'pair')}"
        # Post-processing has run if the other pairs agree, and then either may be the wrong one.
        places = [Related(cache.at, "the cache"), Related(operand.at, "the operand")]
        if model.is_measurement and len(differing) == 1:
            typical = context.derive(typical_maxima, model)
            if oddness(cache, typical) > oddness(operand, typical):
                places.reverse()
        usual, odd = places
        yield Problem(
            odd.at,
            f"{quote(operand.node)} has {show(operand.value)} for its cached operand, "
            f"but the cache has {show(cache.value)} ({share} differ)",
            help="run the post-processing step on the measurement, and make the scales again",
            related=(usual,),
            severity="warning" if model.is_scale else None,
            subject=plural(len(differing), "pair"),
        )
