"""What decides a model's output besides its tensors, in terms that hold across formats."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from qlint.api.paths import Path
from qlint.api.settings import ModelSettings, Setting
from qlint.api.views import BlockLayout

AspectKind = Literal["setting", "tokenizer", "template"]
#: The check to skip where an aspect cannot be read.
COMPARISON = "comparison"
#: The tokenizer's aspect whose value has each token's text by its id.
TOKENS = "tokens"


class Aspect(NamedTuple):
    """Two models are compared in the aspects that both have. Pass the later fields by keyword."""

    #: A field of `ModelSettings` or another name that formats share, or else the file's own key.
    name: str
    setting: Setting
    kind: AspectKind = "setting"
    #: For a block size, the tensor that it is of.
    tensor: str | None = None
    #: False if the file leaves it out. The value is then the loader's, or None if that is unknown.
    is_written: bool = True
    #: For a set of ids, where each is written.
    members: Sequence[Setting] = ()


#: Those of a whole model, by kind and name.
Aspects = Mapping[tuple[AspectKind, str], Aspect]


class AspectChange(NamedTuple):
    before: Aspect
    after: Aspect
    #: As in "rope_theta is 10000, but was 500000".
    message: str


def unwritten(
    name: str, value: object, file: str | None, kind: AspectKind = "setting", within: Path = ()
) -> Aspect:
    return Aspect(name, Setting(value, within, file), kind, is_written=False)


def setting_aspects(settings: ModelSettings) -> Iterator[Aspect]:
    for field, written in settings.by_field().items():
        if isinstance(written, Setting):
            yield Aspect(field, written)
        elif written:
            ids = sorted({each.value for each in written})
            yield Aspect(field, written[0]._replace(value=ids), members=written)


def block_aspects(blocks: Iterable[BlockLayout]) -> Iterator[Aspect]:
    by_tensor: dict[str, list[BlockLayout]] = defaultdict(list)
    for block in blocks:
        by_tensor[block.tensor.name].append(block)
    for name, layouts in by_tensor.items():
        tensor = layouts[0].tensor
        sizes = [each.size for each in layouts]
        axes = [each.axis % len(tensor.shape) if tensor.shape else each.axis for each in layouts]
        for aspect, values, at in (
            ("block_size", sizes, tensor.fields.block_size),
            ("block_axis", axes, tensor.fields.block_axis),
        ):
            value = values[0] if len(values) == 1 else values
            yield Aspect(aspect, Setting(value, tensor.at + at), tensor=name)
