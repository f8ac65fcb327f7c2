"""The files that `genie_config.json` names, against the manifest."""

import posixpath
from collections.abc import Iterator
from typing import Any

from qlint.analysis.payloads import is_there
from qlint.api import (
    Cause,
    Context,
    Payload,
    Problem,
    Related,
    Stage,
    quote,
    rule,
    show,
    value_at,
)
from qlint.rules.dialects.ai_hub import BACKEND_CONFIG, GENIE_CONFIG
from qlint.rules.dialects.ai_hub.bundle import EXTENSIONS
from qlint.rules.dialects.ai_hub.model import AiHub, parse_part

_CHIP = ("chipset_attributes",)
#: A key of the backend's device, and the attribute that it repeats.
_CHIP_KEYS = {"soc_model": "soc_model", "soc_id": "soc_model", "dsp_arch": "htp_version"}


@rule("genie-file-mismatch", "error", topic="settings", on=AiHub, stage=Stage.CONSEQUENCES)
def genie_file_mismatch(model: AiHub, context: Context) -> Iterator[Problem]:
    """`genie_config.json` names other files than the export has.

    `ctx-bins` must name each part once, or Genie cannot load the model. It is a warning if the
    parts are only out of order, if all of them go by other names, or if the name of the tokenizer
    or the backend's configuration is nearly one of `supplementary_files`. A file that is there
    under the name that Genie uses is fine.

    Example metadata.yaml:
        model_files:
          part1_of_2.bin: {inputs: {}, outputs: {hidden: {shape: [1, 1, 8], dtype: float16}}}
          part2_of_2.bin: {inputs: {hidden: {shape: [1, 1, 8], dtype: float16}}, outputs: {}}
    Example genie_config.json:
        {"dialog": {"engine": {"model": {"binary": {
      -   "ctx-bins": ["part1_of_2.bin", "part1_of_2.bin"]}}}}}
      +   "ctx-bins": ["part1_of_2.bin", "part2_of_2.bin"]}}}}}
    """
    binaries = model.bundle.genie_binaries
    # `config-mismatch` reports another number of parts.
    if any(part.of == len(binaries) for _, part in model.parts):
        yield from (
            list(_repeated(binaries))
            or list(_unknown(binaries, model, context))
            or list(_out_of_place(binaries))
        )
    for file in model.bundle.genie_supplements:
        meant = model.bundle.meant_by(file)
        if meant and meant != file.path and not is_there(file.path, context):
            message = f"{quote(file.path)} is not a file of the export"
            yield _in_genie(file, message, f"did you mean {quote(meant)}?", is_certain=False)


def _in_genie(file: Payload, message: str, advice: str, *, is_certain: bool) -> Problem:
    problem = Problem(file.at, message, advice, file=GENIE_CONFIG, subject=file.path)
    return problem if is_certain else problem._replace(severity="warning")


def _repeated(binaries: list[Payload]) -> Iterator[Problem]:
    first: dict[str, Payload] = {}
    for number, file in enumerate(binaries, start=1):
        earlier = first.setdefault(file.path, file)
        if earlier is not file:
            part = parse_part(posixpath.basename(file.path))
            odd = earlier if part and part.number == number else file
            message = f"ctx-bins names {quote(file.path)} twice"
            yield _in_genie(odd, message, "name each part once, in order", is_certain=True)


def _unknown(binaries: list[Payload], model: AiHub, context: Context) -> Iterator[Problem]:
    parts = {graph.name: part.number for graph, part in model.parts if part.merged}
    named = {file.path for file in binaries}
    unnamed = sorted((name for name in parts if name not in named), key=parts.__getitem__)
    unknown = [
        file for file in binaries if file.path not in parts and not is_there(file.path, context)
    ]
    # With fewer, it is the manifest that has lost a part.
    if len(unnamed) == len(unknown) and not context.reported(Cause.PAYLOADS):
        for file, meant in zip(unknown, unnamed, strict=True):
            problem = _in_genie(
                file,
                f"ctx-bins names {quote(file.path)}, which is not a file of the export",
                f"the manifest has {quote(meant)}",
                is_certain=len(unknown) < len(binaries) or is_there(meant, context),
            )
            yield problem._replace(group="unknown")


def _out_of_place(binaries: list[Payload]) -> Iterator[Problem]:
    for number, file in enumerate(binaries, start=1):
        part = parse_part(posixpath.basename(file.path))
        if part and (part.number, part.of) != (number, len(binaries)):
            message = f"ctx-bins has {quote(file.path)} as part {number} of {len(binaries)}"
            yield _in_genie(file, message, "name each part once, in order", is_certain=False)
            return


@rule("chipset-mismatch", "warning", topic="settings", on=AiHub, stage=Stage.HINTS)
def chipset_mismatch(model: AiHub, context: Context) -> Iterator[Problem]:
    """The backend's configuration is for another chip than the binaries were compiled for.

    `soc_model` and `dsp_arch` in the file that `genie_config.json` names under `extensions` are
    held against `chipset_attributes`. A context binary is compiled for one generation of the NPU.

    Example metadata.yaml:
        chipset_attributes: {htp_version: 79, soc_model: 69}
        model_files:
          part1_of_1.bin: {inputs: {input_ids: {shape: [1, 1], dtype: int32}}, outputs: {}}
    Example htp_backend_ext_config.json:
      - {"devices": [{"soc_model": 57, "dsp_arch": "v75"}]}
      + {"devices": [{"soc_model": 69, "dsp_arch": "v79"}]}
    """
    if not context.get(_CHIP):
        return
    named = (file.path for file in model.bundle.genie_supplements if file.at == EXTENSIONS)
    name = next(named, BACKEND_CONFIG.name)
    devices = value_at(context.neighbours.data(name, "chipset"), ("devices",))
    if not isinstance(devices, list) or not devices:
        return
    context.verified(f"the chip against {name}")
    conflicts = [_chip_conflicts(device, context) for device in devices]
    if all(conflicts):
        says = " and ".join(f"{key} {show(devices[0][key])}" for key, _ in conflicts[0])
        places = [(*_CHIP, key) for _, key in conflicts[0]]
        has = " and ".join(f"{at[-1]} {show(context.get(at))}" for at in places)
        yield Problem(
            ("devices", 0, conflicts[0][0][0]),
            f"the backend is set up for {says}, but {context.name} has {has}",
            help="use the backend configuration of this export, or export for that chip",
            related=tuple(Related(at, "compiled for this", context.name) for at in places),
            file=name,
            subject="chipset",
        )


def _chip_conflicts(device: Any, context: Context) -> list[tuple[str, str]]:
    """Each key of a device that differs, with its counterpart in the manifest."""
    conflicts = []
    for key, attribute in _CHIP_KEYS.items():
        value, expected = value_at(device, (key,)), context.get((*_CHIP, attribute))
        # A model of 0 leaves it to the device.
        if value and expected and str(value).lower().removeprefix("v") != str(expected):
            conflicts.append((key, attribute))
    return conflicts
