"""What any whole model must hold, whatever its architecture."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from qlint.analysis.names import INDEX
from qlint.analysis.numbering import list_absent
from qlint.api import Cause, Context, Item, Model, Problem, Stage, quote, rule
from qlint.rules.checks.architecture.whole_models import and_others, at_name, loaded_as

_WEIGHT_ENDINGS = (".weight", ".lora_embedding_A", ".lora_embedding_B")

_LIST = r"(?:^|\.)(?:layers?|h|blk|blocks?|(?:single_)?transformer_blocks|(?:local_)?experts)\.$"
#: Greedy, and so up to the last number of a name.
_NUMBERED = rf".*\.{INDEX.pattern}\."
_SUBMODULE = r"[^.]*(?:\.[0-9]+)?(?=\.)"
_DEEPEST = 6


class _BrokenList(NamedTuple):
    #: What stands before the number, such as "model.layers.".
    prefix: str
    #: The tensors of each member that is there.
    members: dict[int, list[Item]]

    @property
    def is_of_experts(self) -> bool:
        return self.prefix.endswith("experts.")

    @property
    def first_absent(self) -> int:
        return next(number for number in range(max(self.members)) if number not in self.members)

    @property
    def following(self) -> int:
        """The first member after the gap."""
        absent = self.first_absent
        return min(number for number in self.members if number > absent)

    def suffixes(self, number: int) -> list[str]:
        start = len(f"{self.prefix}{number}.")
        return [item.name[start:] for item in self.members[number]]


@rule("no-tensors", "error", topic="architecture", views=("loaded_as",))
def no_tensors(model: Model, context: Context) -> Iterator[Problem]:
    """The weight file of a model or an adapter is valid, and holds no tensor.

    The loader only warns, and leaves every weight at its initial value. Such files come from
    saving a model that is spread over several devices without gathering it first.

    Example adapter_model.safetensors:
      - {}
      + {"prompt_embeddings": {"dtype": "F16", "shape": [2, 2], "data_offsets": [0, 8]}}
    """
    whole = context.derive(loaded_as, model)
    if whole is None:
        return
    inventory = context.inventory(model)
    if inventory.complete and not inventory.items:
        yield Problem(
            (),
            f"the file holds no tensors, so nothing of the {whole} will be loaded",
            help="save it again, and gather the weights first if they are spread over devices",
            subject="tensors",
            covers=(Cause.NAMES,),
        )


@rule("weight-empty", "error", topic="architecture", views=("loaded_as",), stage=Stage.LATE_VALUES)
def weight_empty(model: Model, context: Context) -> Iterator[Problem]:
    """A weight of a model or an adapter has the shape `[0]`.

    DeepSpeed's ZeRO-3 and FSDP leave this placeholder where a weight lives on other devices. The
    trained values are not in the file, and the loader refuses it. Empty buffers pass.
    A PyTorch tensor on the meta device counts too, as a warning unless transformers loads it.

    Example config.json:
        {"model_type": "acme"}
    Example model.safetensors:
      - {"head.weight": {"dtype": "F16", "shape": [0], "data_offsets": [0, 0]}}
      + {"head.weight": {"dtype": "F16", "shape": [2, 2], "data_offsets": [0, 8]}}
    """
    if context.derive(loaded_as, model) is None:
        return
    empty = [
        item
        for item in context.inventory(model).items
        if item.shape == (0,) and item.nbytes == 0 and item.name.endswith(_WEIGHT_ENDINGS)
    ]
    if empty:
        first = min(empty, key=lambda item: item.name)
        yield Problem(
            first.written.shape_at,
            f"{quote(first.name)} has the shape [0], and so no values{and_others(len(empty))}",
            help="gather the weights before saving: with ZeRO-3, set "
            "stage3_gather_16bit_weights_on_model_save, or run zero_to_fp32.py",
            file=first.file,
            subject="weights",
            covers=(Cause.SHAPES, *(Cause.misshapen(item.name) for item in empty)),
        )


@rule("numbering-gap", "warning", topic="architecture", views=("loaded_as",), stage=Stage.LAST)
def numbering_gap(model: Model, context: Context) -> Iterator[Problem]:
    """The numbers of a model's layers or experts leave one out.

    Its tensors were lost, or it was pruned and the rest were not renumbered. The loader fills it
    with random values. Lists that also number their activations pass. A design with weightless
    layers looks the same, which is why this is a warning.

    Example config.json:
        {"model_type": "acme"}
    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {
          "moe.experts.0.up.weight": "model-1.safetensors",
      +   "moe.experts.1.up.weight": "model-1.safetensors",
          "moe.experts.2.up.weight": "model-1.safetensors"}}
    """
    if context.derive(loaded_as, model) != "model":
        return
    inventory = context.inventory(model)
    if not inventory.complete or context.reported(Cause.NAMES, Cause.ARCHITECTURE):
        return
    for gap in _broken_lists(inventory.items):
        lost = f"{gap.prefix}{gap.first_absent}"
        names = (f"{lost}.{suffix}" for suffix in gap.suffixes(gap.following))
        if context.reported(*map(Cause.absent, names)):
            continue
        noun, last = "expert" if gap.is_of_experts else "layer", max(gap.members)
        absent = list_absent(range(last), gap.members.keys(), 5)
        message = f"{quote(gap.prefix[:-1])} counts up to {last}, but has no {noun} {absent}"
        following = gap.members[gap.following][0]
        yield at_name(following, message)._replace(
            help=f"restore the tensors, or renumber the {noun}s that follow",
            subject=lost,
            group=noun,
        )


def _broken_lists(items: Sequence[Item]) -> Iterator[_BrokenList]:
    """In the order of their prefixes."""
    broken = {
        prefix: numbers for prefix, numbers in _numbered_lists(items).items() if _has_gap(numbers)
    }
    if not broken:
        return
    ordered = sorted(items, key=lambda item: item.name)
    names = [item.name for item in ordered]

    def under(module: str) -> list[Item]:
        # "/" is the character after ".".
        return ordered[bisect_left(names, f"{module}.") : bisect_left(names, f"{module}/")]

    for prefix in sorted(broken):
        gap = _BrokenList(prefix, {number: under(f"{prefix}{number}") for number in broken[prefix]})
        if gap.is_of_experts or _holds_only_blocks(gap):
            yield gap


def _numbered_lists(items: Sequence[Item]) -> dict[str, set[int]]:
    """From the inside out, so that each name is matched once, however many experts there are."""
    match_numbered = re.compile(_NUMBERED).match
    lists: dict[str, set[int]] = defaultdict(set)
    names: Iterable[str] = (item.name for item in items)
    for _level in range(_DEEPEST):
        containers = set()
        for member in {found[0] for found in map(match_numbered, names) if found}:
            container, _, number = member[:-1].rpartition(".")
            lists[f"{container}."].add(int(number))
            containers.add(container)
        names = containers
    return {prefix: numbers for prefix, numbers in lists.items() if re.search(_LIST, prefix)}


def _has_gap(numbers: set[int]) -> bool:
    absent = max(numbers) + 1 - len(numbers)
    # A draft model keeps the high numbers that its layers have in the main one.
    is_excerpt = 0 not in numbers and absent > len(numbers)
    return absent > 0 and not is_excerpt


def _holds_only_blocks(gap: _BrokenList) -> bool:
    """A chain of single modules numbers its activations too, and those have no tensors."""
    match_submodule = re.compile(_SUBMODULE).match
    for number in gap.members:
        submodules = {found[0] for found in map(match_submodule, gap.suffixes(number)) if found}
        if len(submodules) < 2:
            return False
    return True
