"""A model's tensors against those that its configuration implies."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal

from qlint.analysis.names import indexes_in, is_slip
from qlint.api import (
    Cause,
    Context,
    Former,
    Model,
    Problem,
    Related,
    Stage,
    Tensor,
    listing,
    quote,
    rule,
    show,
)
from qlint.rules.checks.architecture.comparison import Gap
from qlint.rules.checks.architecture.description import CHECK, description_of
from qlint.rules.checks.architecture.stored import Shape
from qlint.rules.checks.architecture.verdict import Faults, examine
from qlint.rules.checks.bytes.holes import holes_left_by

_Kind = Literal["missing", "unexpected", "misshapen"]
_CONSEQUENCES: dict[_Kind, str] = {
    "missing": "a loader refuses the model, or fills what is absent with random values",
    "unexpected": "a loader refuses the model, or runs it without these tensors",
    "misshapen": "the tensors and the configuration may come from different models or exports",
}


class _Wording:
    def __init__(self, faults: Faults, model: Model, context: Context) -> None:
        self._faults = faults
        self._found = faults.found
        self._context = context
        self._model = model
        self._architecture = faults.description.architecture

    @cached_property
    def _entries(self) -> dict[str, Tensor]:
        return {tensor.name: tensor for tensor in self._model.tensors}

    def each(self, kind: _Kind) -> Iterator[Problem]:
        wordings = {
            "missing": self._missing,
            "unexpected": self._unexpected,
            "misshapen": self._misshapen,
        }
        for problem in wordings[kind]():
            yield problem._replace(
                help=problem.help or _CONSEQUENCES[kind],
                severity=self._faults.severity,
                group=kind,
                covers=(Cause.ARCHITECTURE, *problem.covers),
                formerly=self._formerly(str(problem.subject)),
            )

    def _formerly(self, name: str) -> tuple[Former, ...]:
        """A baseline may hold an odd embedding, or a stray layer, as a wrong size in the config."""
        belied = self._faults.belied
        if "width" in belied or ("layers" in belied and self._found.is_beyond_a_run(name)):
            return (Former("config-mismatch", str(self._faults.description.file)),)
        return ()

    def blamed(self, first: Problem) -> Problem:
        description = self._faults.description
        blame, *others = self._faults.blames
        key = blame.setting.key
        name, value = description.label(key), show(blame.setting.value)
        says = f"{name} is {value}" if blame.setting.is_written else f"{name} defaults to {value}"
        fits = show(blame.fits)
        example = first.message
        if more := len(self._found.faults()) - 1:
            example += f" (and {more} more)"
        options = [f"{description.label(each.setting.key)} {show(each.fits)}" for each in others]
        alternative = f" ({listing(options)} would fit too)" if options else ""
        # An absent tensor is as likely lost as it is wrongly asked for.
        is_absence = not (self._found.misshapen or self._found.unexpected)
        advice = (
            "restore what is absent, or if the model never had it,"
            if is_absence
            else "if the tensors are the right ones,"
        )
        return Problem(
            description.place(key if blame.setting.is_written else key[:-1]),
            f"{says}, but the tensors fit {fits}: {example}",
            help=f"{advice} set {name} to {fits}{alternative}",
            related=(Related(first.at, first.message, first.file),),
            severity=self._faults.severity,
            file=description.file,
            subject=name,
            covers=(
                Cause.ARCHITECTURE,
                Cause.setting(key[-1]),
                *map(Cause.absent, self._found.missing),
            ),
            formerly=first.formerly,
            follows_from=() if more else first.follows_from,
        )

    def _missing(self) -> Iterator[Problem]:
        found = self._found
        some_name = next(iter(self._faults.items))
        entry, file = self._entry(some_name)
        # What is absent has no place, so it is shown where the tensors are listed.
        listed: dict[str, Any] = {"at": entry.at[:-1][:1], "on_key": True, "file": file}
        if not found.claimed:
            message = f"no tensor has a name that {self._architecture} uses"
            wanted = quote((found.missing or [gap.name for gap in found.gaps] or ["?"])[0])
            names = f"it looks for names such as {wanted}, and these are like {quote(some_name)}"
            yield Problem(**listed, message=message, help=names, subject=self._architecture)
            return
        for gap in found.gaps:
            if not self._context.reported(Cause.absent(gap.name)):
                covers = (Cause.absent(gap.name),)
                yield Problem(**listed, message=_describe(gap), subject=gap.name, covers=covers)
        hint = None
        if self._is_misnamed():
            hint = f"it may be there under the wrong name: see {quote(found.unexpected[0])}"
        if self._is_misspelled():
            typo, its_file = self._entry(found.unexpected[0])
            # Baselines know a finding by its file.
            if its_file == file:
                listed |= {"at": typo.name_at, "on_key": not typo.fields.name}
        for name in found.missing:
            if not self._context.reported(Cause.absent(name)):
                yield Problem(
                    **listed,
                    message=f"{quote(name)} is absent",
                    help=hint,
                    subject=name,
                    covers=(Cause.absent(name),),
                    follows_from=holes_left_by(name, self._model, self._context),
                )

    def _unexpected(self) -> Iterator[Problem]:
        if not self._found.claimed or self._is_misnamed():
            return
        for name in self._found.unexpected:
            # Beside a packed weight that lacks a part, this is that part under a wrong name.
            is_lost_part = self._context.reported(Cause.absent(f"{name.rpartition('.')[0]}.weight"))
            if not is_lost_part and not self._is_reported(name):
                entry, file = self._entry(name)
                yield Problem(
                    entry.name_at,
                    f"{quote(entry.name)} is not a tensor of this {self._architecture} model",
                    file=file,
                    on_key=not entry.fields.name,
                    subject=name,
                )

    def _misshapen(self) -> Iterator[Problem]:
        if self._context.reported(Cause.SHAPES):
            return
        stored = self._faults.stored
        for name, expected in self._found.misshapen.items():
            if self._is_reported(name):
                continue
            actual = stored.shapes[name] or ()
            if name in stored.flattened:
                has = f"holds {actual[0]} values, not {expected[0]}"
            else:
                verb = "has" if self._faults.items[name].shape == actual else "unpacks to"
                has = f"{verb} shape {_dims(actual)}, not {_dims(expected)}"
            entry, file = self._entry(name)
            covers = (Cause.misshapen(name), Cause.misshapen(entry.name))
            message = f"{quote(name)} {has}"
            at = entry.at if entry.shape is None else entry.shape_at
            yield Problem(at, message, file=file, subject=name, covers=covers)

    def _is_misspelled(self) -> bool:
        found = self._found
        is_one_for_one = len(found.missing) == len(found.unexpected) == 1 and not found.gaps
        return is_one_for_one and is_slip(found.unexpected[0], found.missing[0])

    def _is_misnamed(self) -> bool:
        """Whether each absent tensor has a surplus one in its layer, which may be itself."""
        found = self._found
        if found.gaps or not found.missing or len(found.missing) != len(found.unexpected):
            return False
        if self._is_misspelled():
            return True
        absent = Counter(tuple(indexes_in(name)) for name in found.missing)
        return absent == Counter(tuple(indexes_in(name)) for name in found.unexpected)

    def _is_reported(self, name: str) -> bool:
        item = self._faults.items[name]
        causes = Cause.misshapen(name), Cause.misshapen(item.name)
        return self._context.reported(*causes, item.written.shape_at)

    def _entry(self, name: str) -> tuple[Tensor, str | None]:
        """The manifest's own entry if it has one, so that many shards still give one finding."""
        item = self._faults.items[name]
        if item.file is not None and item.name in self._entries:
            return self._entries[item.name], None
        return item.written, item.file


@rule("tensor-missing", "error", topic="architecture", stage=Stage.ARCHITECTURE, needs=CHECK)
def tensor_missing(model: Model, context: Context) -> list[Problem]:
    """The configuration implies a tensor that the model lacks.

    transformers only warns, and fills the tensor with random values, so the model loads and gives
    wrong output. If one setting explains every difference, the finding names it with the value that
    would fit. The tensors are known from a table for the architecture, and in a TensorFlow.js model
    from its layers.

    Example config.json:
        {"model_type": "olmo", "architectures": ["OlmoForCausalLM"], "num_hidden_layers": 1,
         "tie_word_embeddings": true}
    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {
          "model.embed_tokens.weight": "model-1.safetensors",
          "model.layers.0.self_attn.q_proj.weight": "model-1.safetensors",
          "model.layers.0.self_attn.k_proj.weight": "model-1.safetensors",
          "model.layers.0.self_attn.v_proj.weight": "model-1.safetensors",
          "model.layers.0.self_attn.o_proj.weight": "model-1.safetensors",
          "model.layers.0.mlp.gate_proj.weight": "model-1.safetensors",
      +   "model.layers.0.mlp.up_proj.weight": "model-1.safetensors",
          "model.layers.0.mlp.down_proj.weight": "model-1.safetensors"}}
    """
    return _problems_of("missing", model, context)


@rule("tensor-unexpected", "error", topic="architecture", stage=Stage.ARCHITECTURE, needs=CHECK)
def tensor_unexpected(model: Model, context: Context) -> list[Problem]:
    """The model holds a tensor that its configuration has no place for.

    transformers only warns, and runs the model without it. The usual causes are a wrong
    `model_type`, a switch such as `attention_bias`, and too few layers or experts. Old buffers,
    tied copies, the heads of other classes and layers for multi-token prediction are allowed. One
    `model.` too many before every name is a warning, since transformers 5 drops it. In `gguf` the
    rule is a warning, except for a layer beyond `block_count`.

    Example config.json:
        {"model_type": "olmo", "architectures": ["OlmoForCausalLM"], "num_hidden_layers": 1,
         "tie_word_embeddings": true}
    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {
          "model.embed_tokens.weight": "model-1.safetensors",
          "model.layers.0.self_attn.q_proj.weight": "model-1.safetensors",
      -   "model.layers.0.self_attn.q_norm.weight": "model-1.safetensors",
          "model.layers.0.self_attn.k_proj.weight": "model-1.safetensors",
          "model.layers.0.self_attn.v_proj.weight": "model-1.safetensors",
          "model.layers.0.self_attn.o_proj.weight": "model-1.safetensors",
          "model.layers.0.mlp.gate_proj.weight": "model-1.safetensors",
          "model.layers.0.mlp.up_proj.weight": "model-1.safetensors",
          "model.layers.0.mlp.down_proj.weight": "model-1.safetensors"}}
    """
    return _problems_of("unexpected", model, context)


@rule("tensor-shape-mismatch", "error", topic="architecture", stage=Stage.ARCHITECTURE, needs=CHECK)
def tensor_shape_mismatch(model: Model, context: Context) -> list[Problem]:
    """A tensor has another shape than the configuration implies.

    The loader refuses the model. A quantized weight is compared by the shape that it unpacks to. If
    one setting explains every difference, the finding names it with the value that would fit. A
    shard index has no shapes, so this needs the shards. In a TensorFlow.js model, each layer's
    settings and its input give the shapes.

    Example config.json:
        {"model_type": "olmo", "architectures": ["OlmoModel"], "num_hidden_layers": 0,
      -  "hidden_size": 4, "vocab_size": 6}
      +  "hidden_size": 4, "vocab_size": 8}
    Example model.safetensors:
        {"embed_tokens.weight": {"dtype": "F16", "shape": [8, 4], "data_offsets": [0, 64]}}
    """
    return _problems_of("misshapen", model, context)


@rule("size-impossible", "error", topic="architecture", stage=Stage.ARCHITECTURE, needs=CHECK)
def size_impossible(model: Model, context: Context) -> Iterator[Problem]:
    """A size that the architecture builds its tensors from is negative, or it has no heads.

    The loader cannot make the model. A setting that the architecture's table does not compute
    with passes, as the head count of 0 does in a Mamba model.

    Example model.gguf:
        <a tiny llama>
      - llama.attention.head_count = 0
      + llama.attention.head_count = 4
    """
    description = description_of(model, context)
    if description is None:
        return
    for setting in context.derive(examine, model).impossible:
        name = description.label(setting.key)
        if not context.reported(Cause.setting(setting.key[-1])):
            yield Problem(
                description.place(setting.key),
                f"{name} is {setting.value}, but {description.architecture} needs it above 0",
                file=description.file,
                subject=name,
                covers=(Cause.ARCHITECTURE, Cause.setting(setting.key[-1])),
            )


def _problems_of(kind: _Kind, model: Model, context: Context) -> list[Problem]:
    """A problem for each fault, or one under the first fault's kind if a setting explains all."""
    faults = context.derive(examine, model).faults
    if faults is None:
        return []
    wording = _Wording(faults, model, context)
    if not faults.blames:
        return list(wording.each(kind))
    if context.reported(*(Cause.setting(blame.setting.key[-1]) for blame in faults.blames)):
        return []
    kinds: tuple[_Kind, ...] = ("misshapen", "missing", "unexpected")
    for first in kinds:
        if problem := next(wording.each(first), None):
            return [wording.blamed(problem)] if first == kind else []
    return []


def _describe(gap: Gap) -> str:
    if gap.size == 1:
        return f"all of {quote(gap.name)} is absent"
    last = f"{gap.prefix}{gap.first + gap.size - 1}"
    return f"all of {quote(gap.name)} to {quote(last)} is absent"


def _dims(shape: Shape) -> str:
    sizes = ["?" if size is None else str(size) for size in shape[:8]]
    return f"[{', '.join(sizes)}{', ...' if len(shape) > 8 else ''}]"
