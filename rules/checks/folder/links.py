"""What the checks share that hold one file of a model's folder against another."""

import posixpath
import re
from collections.abc import Iterable

from qlint.analysis.payloads import is_there
from qlint.api import Context, Model, Problem, Related, Setting
from qlint.rules.checks.architecture.verdict import examine

_WEIGHTS = r"(?:diffusion_)?(?:pytorch_)?model\.(?:safetensors|bin)(?:\.index\.json)?"


def mismatch(setting: Setting, message: str, others: Iterable[Setting], help: str) -> Problem:
    related = tuple(Related(each.at, f"{each.key} is set here", each.file) for each in others)
    return Problem(setting.at, message, help=help, related=related, file=setting.file)


def is_belied(setting: Setting, context: Context) -> bool:
    """Whether the weights beside a config contradict it, which is then reported with them.

    The answer must be the same for every manifest of the folder, so the weights are asked anew.
    """
    folder = posixpath.dirname(str(setting.file))
    for name in sorted(context.neighbours.names(folder)):
        if re.fullmatch(_WEIGHTS, name) and name != "model.bin":  # CTranslate2's own format
            model = context.neighbours.model(posixpath.join(folder, name), "config")
            verdict = context.derive(examine, model) if model else None
            if verdict and (verdict.faults or verdict.fitting):
                return True
    return False


def has_weights(model: Model, context: Context) -> bool:
    """A repository that keeps only an index may well leave other files out too."""
    return all(is_there(payload.path, context) for payload in model.payloads)


def is_own_folder(folder: str, context: Context) -> bool:
    return context.neighbours.names(folder) == context.neighbours.names()
