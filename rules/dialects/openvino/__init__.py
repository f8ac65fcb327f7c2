"""OpenVINO models: a graph in an `.xml`, and its constants in the `.bin` of the same stem."""

from qlint.api import Companion, Dialect
from qlint.rules.companions import exported_files

WEIGHTS_SUFFIX = ".bin"
#: Exporters often put the models into a folder of this name, below their configs.
EXPORT_FOLDER = "openvino"
#: The name under which optimum-intel saves weights.
USUAL_WEIGHTS = Companion("openvino_model.bin", implies_manifest="always")

_PROLOG = rb"(?:\xef\xbb\xbf)?(?:\s|<\?[^>]*>|<!--(?:(?!-->).)*-->)*"
# Road networks have a root `net` too, but no layers.
_NET = rb"""(?:<!DOCTYPE\s+net\b(?:(?!<net\s).)*)?<net(?=[^>]*\sversion\s*=\s*["']\d+["'])\s"""
#: A file that ends before its root, a web page, zeros, or a `net` that has lost something.
_RUINED = rb"(?:<\?[^>]*|<[net]*)?\Z|<(?i:!doctype\s+html|html)|\0|<net[\s>]"

dialect = Dialect(
    name="openvino",
    description="OpenVINO models (*.xml) and their *.bin",
    views=("tensors", "payloads"),
    build="qlint.rules.dialects.openvino.translation:TranslatedNet",
    names=r"openvino_(?:\w+_)?(?:model|tokenizer|detokenizer)(?:_\w*quantized)?\.xml",
    companions=(USUAL_WEIGHTS, *exported_files(EXPORT_FOLDER)),
    reader="qlint.rules.dialects.openvino.reading:read_net",
    magic=_PROLOG + _NET + rb".*?<layers[\s/>]",
    shared_suffix=".xml",
    remains=(WEIGHTS_SUFFIX, _PROLOG + b"(?:" + _RUINED + b")"),
)
