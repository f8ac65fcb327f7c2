"""The parts of a split model against their names, and against each other."""

from collections.abc import Iterator

from qlint.api import Cause, Context, Problem, Related, Stage, Tensor, plural, quote, rule
from qlint.rules.checks.tensors.rules import duplicate_tensor
from qlint.rules.dialects.gguf import SUFFIX
from qlint.rules.dialects.gguf.keys import (
    METADATA,
    SPLIT_COUNT,
    SPLIT_NUMBER,
    SPLIT_TENSORS,
    key_at,
)
from qlint.rules.dialects.gguf.model import (
    Gguf,
    PartName,
    parse_part_name,
    read_parts,
    read_siblings,
)

_MIXED_SPLITS = "the parts come from different splits: download them all again"


@rule("split-name-mismatch", "error", topic="folder", on=Gguf, needs="split")
def split_name_mismatch(gguf: Gguf, context: Context) -> Iterator[Problem]:
    """A part of a split GGUF model is not named as its header says.

    llama.cpp works out the other parts' names from that of the first, which must end in
    `-00001-of-NNNNN.gguf`, and checks each part's number. A name without `.gguf`, such as a
    blob's, is not judged.

    Example data-00001-of-00002.gguf:
        <part 1 of 2, with 2 tensors in all>
        a: F32 [4]
    Example data-00002-of-00002.gguf:
      - <part 1 of 2, with 2 tensors in all>
      + <part 2 of 2, with 2 tensors in all>
        b: F32 [4]
    """
    if gguf.part_name:
        yield from _whole_files_among_parts(gguf, context)
        if not gguf.payloads and not gguf.members:
            context.skip("split", "The other parts cannot be reached", "checks of the whole model")
    elif gguf.is_split and not context.name.lower().endswith(SUFFIX):
        context.skip("split", "The name does not lead to the other parts", "checks of the set")
    elif gguf.is_split:
        yield from _misnamed(gguf, context)


def _misnamed(gguf: Gguf, context: Context) -> Iterator[Problem]:
    named = parse_part_name(context.name)
    is_count_wrong = named is not None and named.number == gguf.part_number
    has_first_part = named is not None and named.sibling(1) in context.neighbours.names()
    if is_count_wrong and gguf.kind == "part" and has_first_part:
        return  # llama.cpp reads only a later part's number, and the first part compares the rest
    ending = PartName("", gguf.part_number, gguf.part_count).sibling(gguf.part_number)
    says = f"says {named.number} of {named.of}" if named else "is not that of a part"
    key = SPLIT_COUNT if is_count_wrong or SPLIT_NUMBER not in gguf.metadata else SPLIT_NUMBER
    yield Problem(
        key_at(key),
        f"the file is part {gguf.part_number} of {gguf.part_count}, but its name {says}",
        help=f"its name must end in {quote(ending)}, like those of the other parts",
        subject="name",
    )


def _whole_files_among_parts(first: Gguf, context: Context) -> Iterator[Problem]:
    """A whole file does not know that it is misnamed: only the set that counts on it does."""
    for file, sibling in context.derive(read_siblings, first).items():
        if not sibling.is_split and sibling.part_number == 1:
            yield Problem(
                METADATA,
                f"{quote(file)} has the name of a part of this model, but is a file by itself",
                help="download the part again, or split the model again",
                file=file,
                subject="name",
            )


@rule(
    "split-count-mismatch",
    "error",
    topic="folder",
    on=Gguf,
    stage=Stage.RELATIONS,
    needs="payloads",
)
def split_count_mismatch(gguf: Gguf, context: Context) -> Iterator[Problem]:
    """The parts of a split GGUF model do not hold as many tensors as the first part says.

    The parts come from different splits, and llama.cpp refuses them. It is a warning if only a
    later part states another total or count of parts, since the loader does not read those.

    Example data-00001-of-00002.gguf:
        <part 1 of 2, with 3 tensors in all>
        a: F32 [4]
    Example data-00002-of-00002.gguf:
        <part 2 of 2, with 3 tensors in all>
        b: F32 [4]
      + c: F32 [4]
    """
    parts = context.derive(read_parts, gguf)
    declared = gguf.metadata.integer(SPLIT_TENSORS)
    actual = gguf.tensor_count + sum(part.tensor_count for part in parts.values())
    if parts and len(parts) == gguf.part_count - 1 and declared not in (None, actual):
        yield Problem(
            key_at(SPLIT_TENSORS),
            f"{SPLIT_TENSORS} is {declared}, "
            f"but the {gguf.part_count} parts hold {plural(actual, 'tensor')}",
            help=_MIXED_SPLITS,
            covers=(Cause.NAMES,),
        )
        return
    for file, part in parts.items():
        for key in (SPLIT_COUNT, SPLIT_TENSORS):
            theirs, ours = part.metadata.integer(key), gguf.metadata.integer(key)
            if None not in (theirs, ours) and theirs != ours:
                yield Problem(
                    key_at(key),
                    f"{key} is {theirs} here, but {ours} in the first part",
                    help=_MIXED_SPLITS,
                    related=(Related(key_at(key), "in the first part"),),
                    severity="warning",
                    file=file,
                )
                break


@duplicate_tensor.also(on=Gguf)
def repeated_across_parts(gguf: Gguf, context: Context) -> Iterator[Problem]:
    homes: dict[str, tuple[str, Tensor]] = {}
    for file, part in {context.name: gguf, **context.derive(read_parts, gguf)}.items():
        for tensor in part.tensors:
            home, first = homes.setdefault(tensor.name, (file, tensor))
            if home != file:
                yield Problem(
                    tensor.name_at,
                    f"{quote(tensor.name)} is in {quote(home)} too",
                    help=_MIXED_SPLITS,
                    related=(Related(first.name_at, "first used here", home),),
                    file=file,
                    group=file,
                    covers=(Cause.NAMES,),
                )
