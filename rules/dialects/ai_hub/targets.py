"""The precision and runtime that an export is for."""

import re
from collections.abc import Iterator

from qlint.api import Context, Problem, did_you_mean, quote, rule
from qlint.rules.dialects.ai_hub.model import AiHub

_RUNTIMES = (
    *("tflite", "qnn_dlc", "qnn_context_binary", "onnx", "precompiled_qnn_onnx", "genie"),
    *("geniex_qairt", "geniex_llamacpp", "voice_ai"),
    *("onnxruntime_genai", "llama_cpp_cpu", "llama_cpp_gpu", "llama_cpp_npu"),
)
_PRECISIONS = (
    *("float", "mixed", "mixed_with_float", "mxfp4", "q8_0", "q4_0"),
    *("w8a8", "w8a16", "w16a16", "w4a16", "w4"),
)
_KNOWN: dict[str, tuple[str, ...]] = {"precision": _PRECISIONS, "runtime": _RUNTIMES}
_WIDTHS = r"(?:w{0}(?:a{0})?|a{0}(?:w{0})?)(?:_mixed_(?:int16|fp16))?".format("(?:4|8|16)")


@rule("unknown-target", "warning", topic="settings", on=AiHub)
def unknown_target(model: AiHub, context: Context) -> Iterator[Problem]:
    """`precision` or `runtime` is not a value that AI Hub writes.

    Its own loader refuses the file. A value from a newer release of AI Hub is harmless.

    Example metadata.yaml:
      - precision: w8a61
      + precision: w8a16
        model_files:
          net.onnx: {inputs: {x: {shape: [4], dtype: uint16}}, outputs: {}}
    """
    for key, names in _KNOWN.items():
        value = context.get((key,))
        known = [f"{key}_{name}".upper() for name in names] if model.is_list_form else names
        is_widths = key == "precision" and re.fullmatch(_WIDTHS, model.target(key, context) or "")
        if value is None or value in known or is_widths:
            continue
        if value.isupper() and not model.graphs:
            continue  # without graphs, the form of the file is unknown
        yield Problem((key,), f"unknown {key} {quote(value)}", help=did_you_mean(value, known))
