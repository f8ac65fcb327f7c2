"""Prints rules/tables/genai-model-types.json, by asking the installed onnxruntime-genai.

It publishes no list. So each word in its library and its builder is tried as a `model.type`.
"""

import json
import re
import tempfile
from pathlib import Path

import onnxruntime_genai

_WORD = re.compile(rb"[\0\"]([a-z][a-z0-9_-]{2,30})(?=[\0\"])")


def _candidates():
    package = Path(onnxruntime_genai.__file__).parent
    files = [*package.glob("*onnxruntime-genai.*"), *package.rglob("*.py")]
    words = {word.decode() for file in files for word in _WORD.findall(file.read_bytes())}
    # A linker keeps a word that ends another only as part of that one.
    return words | {word.split(mark, 1)[-1] for word in words for mark in "_-"}


def _is_supported(name, folder):
    """A supported type gets as far as looking for the model's files."""
    config = {"model": {"type": name, "context_length": 1, "vocab_size": 1, "eos_token_id": 0}}
    Path(folder, "genai_config.json").write_text(json.dumps(config))
    try:
        onnxruntime_genai.Model(folder)
    except RuntimeError as error:
        return "Unsupported model_type" not in str(error)
    return True


def derive():
    with tempfile.TemporaryDirectory() as folder:
        types = sorted(name for name in _candidates() if _is_supported(name, folder))
    return {
        "generated": "by python -m tools.genai_model_types: do not edit",
        "onnxruntime-genai": onnxruntime_genai.__version__,
        "types": types,
    }


if __name__ == "__main__":
    print(json.dumps(derive(), indent=2))
