"""Choosing between JSON and YAML, and turning a failure to parse into a document's fault."""

import re

from qlint.api.problems import Problem, Raised, Unreadable
from qlint.syntax.decoding import Decoded
from qlint.syntax.json.parser import parse_json
from qlint.syntax.text import TextDocument

YAML_SUFFIXES = (".yaml", ".yml")


def parse(decoded: Decoded, name: str, *, json_only: bool = False) -> list[TextDocument]:
    """The documents of a file: one for JSON or for a broken file, and at least one for YAML."""
    try:
        if decoded.failure:
            raise decoded.failure
        if is_yaml_name(name):
            return _parse_yaml_file(decoded)
        if json_only or name.lower().endswith(".json") or _opens_like_json(decoded.text):
            return [_with_codec_fault(parse_json(decoded))]
        return _parse_yaml(decoded)
    except Unreadable as failure:
        return [unparsed(failure, decoded)]


def unparsed(failure: Unreadable, decoded: Decoded | None = None) -> TextDocument:
    return TextDocument(decoded or Decoded(""), "json", faults=[failure.raised], parsed=False)


def is_yaml_name(name: str) -> bool:
    return name.lower().endswith(YAML_SUFFIXES)


def _opens_like_json(text: str) -> bool:
    """True for a bracket and then a double-quoted key, which sets JSON apart from flow YAML."""
    brackets = r"(?:\[[\[\s]*(?:\{\s*)?|\{\s*)"
    opening = rf'\s*(?:\Z|/[/*]|<{{7}}.*\s*[{{\[]|{brackets}(?:["\]}}</]|\Z))'
    return re.match(opening, text) is not None


def _parse_yaml_file(decoded: Decoded) -> list[TextDocument]:
    # libyaml refuses some JSON that YAML 1.2 allows, such as escaped surrogate pairs.
    if "\\ud" in decoded.text and _opens_like_json(decoded.text):
        return [parse_json(decoded)]
    return _parse_yaml(decoded)


def _parse_yaml(decoded: Decoded) -> list[TextDocument]:
    from qlint.syntax.yaml.parser import parse_yaml

    return parse_yaml(decoded)


def _with_codec_fault(document: TextDocument) -> TextDocument:
    codec = document.codec
    if codec != "utf-8":
        message = (
            "the file starts with a byte-order mark"
            if codec == "utf-8-sig"
            else f"the file is saved as {codec[:6].upper()}"
        )
        advice = "loaders expect plain UTF-8: save the file as UTF-8 without a mark"
        problem = Problem((), message, help=advice, span=(0, 0))
        document.faults.append(Raised("byte-order-mark", problem))
    return document
