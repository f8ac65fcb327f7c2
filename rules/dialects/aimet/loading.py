"""What AIMET's own loader demands beyond the format. Qualcomm's converters ask for less."""

from collections.abc import Iterator

from qlint.api import Context, Problem, Stage, listing, quote, rule
from qlint.rules.dialects.aimet import SECTIONS
from qlint.rules.dialects.aimet.entries import (
    Entry,
    doubtful_entries,
    is_export,
    is_torch_companion,
)
from qlint.rules.dialects.aimet.model import Encodings

_LOADED_VERSIONS = {
    "0.6.1": SECTIONS,
    "1.0.0": SECTIONS,
    "2.0.0": ("encodings",),
    "2.1.0": ("encodings",),
}
# Earlier releases wrote and read these.
_RETIRED_VERSIONS = ("0.4.0", "0.5.0", "2.0.0.beta")
_INTEGER_ITEM_KEYS = ("dtype", "is_symmetric", "scale", "offset")


@rule("encoding-not-loadable", "warning", topic="encodings", on=Encodings, stage=Stage.RELATIONS)
def encoding_not_loadable(model: Encodings, context: Context) -> Iterator[Problem]:
    """aimet-onnx refuses the file, for its version or for something that it lacks.

    The version must be one that AIMET has written. An export also needs a version, each section of
    that version, and in 0.6.1 complete items with a lower-case `dtype`. Overrides for Qualcomm's
    converters do not: a file counts as those if it has dictionaries, and neither `producer` nor
    `quantizer_args`. The `_torch` companion passes too, as aimet-torch reads it.

    Example model.encodings:
      - {"version": "1.0", "activation_encodings": [], "param_encodings": []}
      + {"version": "1.0.0", "activation_encodings": [], "param_encodings": []}
    """
    version = model.version
    if context.reported(("version",)) or version in _RETIRED_VERSIONS:
        return
    if is_torch_companion(context):
        return
    if version is not None and version not in _LOADED_VERSIONS:
        yield Problem(
            ("version",),
            f"AIMET does not know the version {quote(version)}",
            help=f"it loads {listing(list(_LOADED_VERSIONS), 4)}",
        )
    elif is_export(context):
        yield from _export_problems(version, context)


def _export_problems(version: str | None, context: Context) -> Iterator[Problem]:
    if version is None:
        message = "the file has no version, by which AIMET picks its parser"
        yield Problem((), message, subject="version", follows_from=(("version",),))
        return
    for section in _LOADED_VERSIONS[version]:
        if section not in context.members(()):
            yield Problem(
                (),
                f"the file has no {section}, which AIMET needs in version {version}",
                help="add the section, even if it is empty",
                subject=section,
                follows_from=((section,),),
            )
    for entry in doubtful_entries(context, "dictionary"):
        if problem := _item_problem(entry):
            yield problem


def _item_problem(entry: Entry) -> Problem | None:
    dtype = entry.raw.get("dtype", "int")
    if not dtype.islower():
        return Problem(
            (*entry.at, "dtype"),
            f"{quote(entry.name)} has the dtype {quote(dtype)}, which AIMET refuses in 0.6.1",
            help=f"write {quote(dtype.lower())}",
            subject=entry.name,
            group="spelling",
        )
    absent = [key for key in _INTEGER_ITEM_KEYS if key not in entry.raw]
    if entry.is_float or not absent:
        return None
    message = f"{quote(entry.name)} has no {listing(absent, 4)}, which AIMET needs"
    keys = tuple((*entry.at, key) for key in absent)
    return Problem(entry.at, message, subject=entry.name, group=tuple(absent), follows_from=keys)
