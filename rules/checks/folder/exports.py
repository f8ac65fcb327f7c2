"""Where the configs of an exported model lie: beside it, or beside a folder such as `onnx/`."""

from qlint.api import Context, SavedFolder
from qlint.rules.checks.tokenizer.files import has_tokenizer
from qlint.rules.companions import MODEL_CONFIG


def config_folder(context: Context, export_folder: str) -> SavedFolder:
    has_config = MODEL_CONFIG.name in context.neighbours.names()
    return SavedFolder("../" if _lies_in(export_folder, context) and not has_config else "")


def tokenizer_folder(context: Context, export_folder: str) -> str | None:
    if has_tokenizer(context):
        return ""
    return "../" if _lies_in(export_folder, context) and has_tokenizer(context, "../") else None


def _lies_in(folder: str, context: Context) -> bool:
    return context.neighbours.names(f"../{folder}") == context.neighbours.names()
