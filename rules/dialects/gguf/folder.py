"""The files beside a GGUF model. llama.cpp needs none of them."""

from collections.abc import Iterator

from qlint.api import Context, Model, Problem
from qlint.rules.checks.folder.rules import folder_incomplete, lost_config
from qlint.rules.companions import MODEL_CONFIG


@folder_incomplete.also(on=Model)
def model_loses_config(model: Model, context: Context) -> Iterator[Problem]:
    return lost_config(MODEL_CONFIG.name, "warning", context)
