"""The low-rank matrices of an adapter, against each other and against its settings."""

from collections import defaultdict
from collections.abc import Iterator

from qlint.api import (
    Cause,
    Context,
    Item,
    Path,
    Problem,
    Related,
    Stage,
    dims,
    listing,
    quote,
    rule,
)
from qlint.rules.checks.adapters.rules import adapter_pair_mismatch
from qlint.rules.checks.architecture.whole_models import and_others, at_name
from qlint.rules.dialects.checkpoints import ADAPTER_CONFIG_NAME
from qlint.rules.dialects.checkpoints.model import Checkpoint
from qlint.rules.dialects.checkpoints.peft.adapter import (
    AdaptedModule,
    Adapter,
    PlacedModule,
    place_adapter,
    read_adapter,
)

_PAIRS = (("lora_A", "lora_B"), ("lora_embedding_A", "lora_embedding_B"))
#: Each switch, with the tensor that it adds to a module.
_OPTIONS = {"use_dora": "lora_magnitude_vector", "lora_bias": "lora_B.bias"}


@adapter_pair_mismatch.also(on=Checkpoint)
def halves_differ(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    adapter = context.derive(read_adapter, checkpoint)
    # Other methods borrow these names, and share or freeze one half.
    if adapter is None or adapter.method not in (None, "LORA", "ADALORA"):
        return
    if context.reported(Cause.NAMES):
        return
    for module in adapter.modules:
        for halves in _PAIRS:
            down, up = map(module.parts.get, halves)
            if down and up:
                if not _ranks_agree(down, up, adapter) and not context.reported(Cause.SHAPES):
                    yield _unequal_ranks(down, up)
            elif present := down or up:
                message = f"{quote(present.name)} has no {halves[1] if down else halves[0]}"
                problem = at_name(present, message)
                yield problem._replace(help="save the adapter again", group="half")


def _ranks_agree(down: Item, up: Item, adapter: Adapter) -> bool:
    if down.shape is None or up.shape is None:
        return True
    if len(down.shape) < 2 or len(up.shape) < 2:
        return False
    rank, columns = down.shape[0], up.shape[1]
    # Grouped convolutions and block-diagonal variants store a fraction of the rank.
    if len(up.shape) > 2 or adapter.settings.get("use_bdlora") or not adapter.settings:
        return rank == columns or _is_multiple(rank, columns)
    return rank == columns


def _is_multiple(size: object, of: object) -> bool:
    return isinstance(size, int) and isinstance(of, int) and of > 0 and size % of == 0


def _unequal_ranks(down: Item, up: Item) -> Problem:
    return Problem(
        up.written.shape_at,
        f"{quote(up.name)} is {dims(up.written.shape or ())}, which does not fit "
        f"the {dims(down.written.shape or ())} of its other half",
        help="the first axis of A and the second of B are both the rank",
        related=(Related(down.written.shape_at, "the other half", down.file),),
        file=up.file,
        subject=up.name,
        group="rank",
    )


@rule("adapter-rank-mismatch", "error", topic="adapters", on=Checkpoint, stage=Stage.ARCHITECTURE)
def adapter_rank_mismatch(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    """A LoRA's matrices have another rank than `r` or `rank_pattern` gives their module.

    The adapter does not load. Its config probably comes from another training run.

    Example adapter_config.json:
      - {"peft_type": "LORA", "r": 8, "target_modules": ["q"]}
      + {"peft_type": "LORA", "r": 1, "target_modules": ["q"]}
    Example adapter_model.safetensors:
        {"base_model.model.q.lora_A.weight":
          {"dtype": "F16", "shape": [1, 4], "data_offsets": [0, 8]},
         "base_model.model.q.lora_B.weight":
          {"dtype": "F16", "shape": [4, 1], "data_offsets": [8, 16]}}
    """
    placement = context.derive(place_adapter, checkpoint)
    if placement is None or placement.adapter.method != "LORA":
        return
    adapter = placement.adapter
    by_setting: dict[Path, list[tuple[PlacedModule, Item]]] = defaultdict(list)
    for placed in placement.placed or ():
        if not placed.refusal and (down := _sound_down_half(placed.module, adapter)):
            by_setting[placed.rank_at].append((placed, down))
    for at, members in by_setting.items():
        wrong = [(placed, down) for placed, down in members if not _fits(placed, down, adapter)]
        if not wrong:
            continue
        placed, down = wrong[0]
        stored = {_rank(each) for _, each in members}
        advice = f"set it to {_rank(down)}"
        if len(stored) > 1:
            advice = "modules with a rank of their own need an entry in rank_pattern"
        ranks = listing([str(rank) for rank in sorted(placed.ranks)])
        yield Problem(
            at if at[0] in adapter.settings else (),
            f"{at[0]} gives {quote(placed.module.name)} the rank {ranks}, "
            f"but its tensors have {_rank(down)}{and_others(len(wrong), 'module')}",
            help=None if placed.is_parameter else advice,
            related=(Related(down.written.dimension_at(0), "the stored rank", down.file),),
            file=ADAPTER_CONFIG_NAME,
            subject=str(at[-1]),
            group="rank",
            covers=(Cause.setting("rank_pattern"),),
        )


def _rank(down: Item) -> int:
    return (down.written.shape or (0,))[0]


def _sound_down_half(module: AdaptedModule, adapter: Adapter) -> Item | None:
    for halves in _PAIRS:
        down, up = map(module.parts.get, halves)
        if down and up and down.shape and up.shape and _ranks_agree(down, up, adapter):
            return down
    return None


def _fits(placed: PlacedModule, down: Item, adapter: Adapter) -> bool:
    # PEFT's first releases stacked the parts of a fused projection, as it does with experts.
    if placed.is_parameter or adapter.settings.get("enable_lora"):
        return any(_is_multiple(_rank(down), rank) for rank in placed.ranks)
    return _rank(down) in placed.ranks


@rule("adapter-option-mismatch", "error", topic="adapters", on=Checkpoint, stage=Stage.ARCHITECTURE)
def adapter_option_mismatch(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    """`use_dora` or `lora_bias` disagrees with the tensors that an adapter holds.

    DoRA adds a magnitude vector to each module, and `lora_bias` a bias to each `lora_B`. PEFT drops
    them if the switch is off, and makes them up if they are absent. The output is wrong either way.

    Example adapter_config.json:
      - {"peft_type": "LORA", "r": 1, "target_modules": ["q"], "use_dora": true}
      + {"peft_type": "LORA", "r": 1, "target_modules": ["q"], "use_dora": false}
    Example adapter_model.safetensors:
        {"base_model.model.q.lora_A.weight":
          {"dtype": "F16", "shape": [1, 4], "data_offsets": [0, 8]},
         "base_model.model.q.lora_B.weight":
          {"dtype": "F16", "shape": [4, 1], "data_offsets": [8, 16]}}
    """
    placement = context.derive(place_adapter, checkpoint)
    if placement is None or placement.adapter.method != "LORA":
        return
    adapter = placement.adapter
    for key, part in _OPTIONS.items():
        if adapter.settings.get(key):
            # Not every release has these for embeddings.
            linear = (module for module in adapter.modules if "lora_B" in module.parts)
            odd = [module for module in linear if part not in module.parts]
            state, has = "on", f"has no {part}"
        else:
            odd = [module for module in adapter.modules if part in module.parts]
            state, has = "off", f"has a {part}, which will not be loaded"
        if odd:
            item = odd[0].parts.get(part, odd[0].first)
            yield Problem(
                (key,) if key in adapter.settings else (),
                f"{key} is {state}, but {quote(odd[0].name)} {has}{and_others(len(odd), 'module')}",
                related=(Related(item.written.name_at, "the module's tensor", item.file),),
                file=ADAPTER_CONFIG_NAME,
                subject=key,
            )
