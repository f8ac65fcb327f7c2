"""Rules about the names of entries: one that its payload contradicts, and one that is lacking."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator

from qlint.analysis.names import module_pattern
from qlint.analysis.voting import majority
from qlint.api import Cause, Context, Payload, Problem, Related, Stage, listing, quote, rule
from qlint.rules.dialects.mx_dump.layouts import KNOWN_WORDS
from qlint.rules.dialects.mx_dump.model import Entry, MxDump
from qlint.rules.dialects.mx_dump.operands import former_misfit
from qlint.rules.dialects.mx_dump.operations import kind_by_name, read_operations

_ROLES = {
    "linear layer": ("input", "weight", "output"),
    "norm": ("input", "weight", "output"),
    "embedding": ("weight", "output"),
    "binary operation": ("input", "other", "output"),
    "activation": ("input", "output"),
}
_FEWEST_IN_ONE_FOLDER = 8
_FEWEST_OTHER_LAYERS = 6
_PARTNERS = {"cos": "sin", "sin": "cos", "query_states": "key_states", "key_states": "query_states"}


def _are_exceptions(odd: int, usual: int) -> bool:
    """Whether so few break a habit of the dump that they must be mistakes."""
    return usual >= 2 and odd <= max(1, usual // 5)


def _stem(payload: Payload) -> str:
    return posixpath.basename(payload.path.replace("\\", "/")).removesuffix(".npy")


def _misnamed(dump: MxDump) -> list[Payload]:
    odd = [payload for payload in dump.payloads if _stem(payload) != payload.at[0]]
    return odd if _are_exceptions(len(odd), len(dump.payloads) - len(odd)) else []


@rule("payload-name-mismatch", "warning", topic="payloads", on=MxDump, stage=Stage.LAST)
def payload_name_mismatch(dump: MxDump, context: Context) -> Iterator[Problem]:
    """An entry's payload is not named after it, though the others are.

    Either the name or the path was edited, and the one that is less like the rest of the dump is
    reported. So is a payload that alone lies in another folder, or lacks `.npy`.

    Example tensors.json:
        {"a": {"int": "a.npy",
           "tensor_meta": {"is_emulated": false, "dtype": "torch.int64", "shape": [2]}},
         "b": {"int": "b.npy",
           "tensor_meta": {"is_emulated": false, "dtype": "torch.int64", "shape": [2]}},
      -  "ids": {"int": "isd.npy",
      +  "ids": {"int": "ids.npy",
           "tensor_meta": {"is_emulated": false, "dtype": "torch.int64", "shape": [2]}}}
    """
    names = {tensor.name for tensor in dump.tensors}
    words = Counter(word for name in names for word in set(name.split(".")))
    parents = Counter(name.rpartition(".")[0] for name in names)

    def familiarity(candidate: str, own: str) -> tuple[int, bool]:
        """How much of a name the entries other than `own` bear out."""
        own_words = set(own.split("."))
        strange = sum(
            word not in KNOWN_WORDS and words[word] <= (word in own_words)
            for word in candidate.split(".")
        )
        parent = candidate.rpartition(".")[0]
        return -strange, parents[parent] > (parent == own.rpartition(".")[0])

    misnamed = _misnamed(dump)
    for payload in misnamed:
        name, stem = str(payload.at[0]), _stem(payload)
        if context.reported(payload.at, Cause.absent(stem)):
            continue
        message = f"{quote(name)} is saved as {quote(posixpath.basename(payload.path))}"
        message += ", but other payloads are named after their entries"
        if stem not in names and familiarity(stem, name) > familiarity(name, name):
            yield Problem(
                (name,),
                message,
                help=f"did you mean {quote(stem)}?",
                related=(Related(payload.at, "the payload"),),
                on_key=True,
            )
        else:
            yield Problem(payload.at, message, help=f"did you mean {quote(name + '.npy')}?")
    if not misnamed:
        yield from _misplaced(dump, context)


def _misplaced(dump: MxDump, context: Context) -> Iterator[Problem]:
    folders = [posixpath.dirname(posixpath.normpath(each.path)) for each in dump.payloads]
    if len(folders) < _FEWEST_IN_ONE_FOLDER:
        return
    folder = majority(folders)
    odd = [
        payload
        for payload, own in zip(dump.payloads, folders, strict=True)
        if own != folder or not payload.path.endswith(".npy")
    ]
    if len(odd) == 1 and not context.reported(odd[0].at):
        meant = posixpath.join(folder, f"{_stem(odd[0])}.npy")
        yield Problem(
            odd[0].at,
            f"{quote(odd[0].path)} is unlike the other payloads, "
            f"which are .npy files in {quote(folder or '.')}",
            help=f"did you mean {quote(meant)}?",
        )


@rule("operand-missing", "warning", topic="graphs", on=MxDump, stage=Stage.LAST)
def operand_missing(dump: MxDump, context: Context) -> Iterator[Problem]:
    """An operation lacks an operand or its result, though the dump has them for the others.

    The operation cannot be replayed or checked. A rotary cosine needs its sine too, and the rotated
    queries their keys. A step such as the softmax is needed if six or more layers, all the others,
    have it. A dump that leaves out a role throughout, such as every weight, passes.

    Example tensors.json:
        {"act1.input": {"hex": "act1.input.npy",
           "tensor_meta": {"is_emulated": false, "dtype": "torch.bfloat16", "shape": [8]}},
         "act1.output": {"hex": "act1.output.npy",
           "tensor_meta": {"is_emulated": false, "dtype": "torch.bfloat16", "shape": [8]}},
      +  "rope.sin": {"hex": "rope.sin.npy",
      +    "tensor_meta": {"is_emulated": false, "dtype": "torch.bfloat16", "shape": [8]}},
         "rope.cos": {"hex": "rope.cos.npy",
           "tensor_meta": {"is_emulated": false, "dtype": "torch.bfloat16", "shape": [8]}}}
    """
    # A misspelled entry is there all the same, and is no operation of its own.
    misnamed = _misnamed(dump)
    accounted_for = set(map(_stem, misnamed))
    doubtful = {str(payload.at[0]) for payload in misnamed}
    recovered = {each.name: each for each in context.derive(read_operations, dump)}
    for operation, lost in _lost_roles(dump).items():
        entries = [entry.tensor for entry in dump.operations[operation].values()]
        names = [f"{operation}.{role}" for role in lost]
        if accounted_for.intersection(names) or doubtful.issuperset(e.name for e in entries):
            continue
        if not context.reported(*map(Cause.absent, names)):
            yield Problem(
                entries[0].at,
                f"{quote(operation)} has {listing(list(dump.operations[operation]))}, "
                f"but no {listing(lost)}",
                help=f"restore {listing([quote(name) for name in names])}",
                on_key=True,
                subject=names[0],
                formerly=former_misfit(recovered.get(operation), dump),
            )


def _lost_roles(dump: MxDump) -> dict[str, list[str]]:
    lost: dict[str, list[str]] = defaultdict(list)
    having: Counter[tuple[str, bool]] = Counter()
    lacking: dict[tuple[str, bool], list[str]] = defaultdict(list)
    for operation, roles in dump.operations.items():
        kind = _kind(operation, roles)
        for role in _ROLES.get(kind or "", ()):
            # In some models, no norm has a weight.
            habit = role, role == "weight" and kind == "norm"
            if role in roles:
                having[habit] += 1
            else:
                lacking[habit].append(operation)
        if operation.rpartition(".")[2] == "rope":
            for role in roles:
                if _PARTNERS.get(role, role) not in roles:
                    lost[operation].append(_PARTNERS[role])
    for habit, operations in lacking.items():
        if _are_exceptions(len(operations), having[habit]):
            for operation in operations:
                lost[operation].append(habit[0])
    for operation, role in _lost_steps(dump):
        lost.setdefault(operation, [role])
    return lost


def _lost_steps(dump: MxDump) -> Iterator[tuple[str, str]]:
    """A well-known activation that is all that one layer lacks of a module."""
    alike: dict[str, dict[str, set[str]]] = defaultdict(dict)
    for operation, roles in dump.operations.items():
        alike[module_pattern(operation)][operation] = (roles.keys() & KNOWN_WORDS) - {"weight"}
    for layers in alike.values():
        counts = Counter(role for roles in layers.values() for role in roles)
        usual = {role for role, count in counts.items() if count == len(layers) - 1}
        if len(layers) > _FEWEST_OTHER_LAYERS:
            for operation, steps in layers.items():
                if len(lacking := usual - steps) == 1:
                    yield operation, lacking.pop()


def _kind(operation: str, roles: dict[str, Entry]) -> str | None:
    if "other" in roles:
        return "binary operation"
    if kind := kind_by_name(operation):
        return kind if roles.keys() & set(_ROLES[kind]) else None
    return "linear layer" if roles.keys() >= {"input", "weight"} else None
