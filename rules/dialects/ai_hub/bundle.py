"""The files of an export, as its manifest and `genie_config.json` name them."""

import ntpath
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any

from qlint.analysis.payloads import is_local, is_lost, is_there
from qlint.api import Context, Path, Payload, value_at
from qlint.api.wording import closest
from qlint.rules.dialects.ai_hub import GENIE_CONFIG

ENGINE = ("dialog", "engine")
CTX_BINS = (*ENGINE, "model", "binary", "ctx-bins")
EXTENSIONS = (*ENGINE, "backend", "extensions")
_OTHER_FILES = (("dialog", "tokenizer", "path"), EXTENSIONS, ("dialog", "embedding", "lut-path"))
_VOCABULARY = ("tokenizer", "vocab_file")
#: An entry without a suffix is a graph, which lies inside some binary.
_SUFFIX = re.compile(r"\.[A-Za-z]\w*\Z")


def entries(at: Path, name_key: str, context: Context) -> Iterator[tuple[str, Path, Path]]:
    """The name and the place of each entry of an object or a list, and where it keeps its name."""
    for name in context.members(at):
        yield name, (*at, name), ()
    for index in range(len(context.elements(at))):
        if isinstance(written := context.get((*at, index, name_key)), str):
            yield written, (*at, index), (name_key,)


class Bundle:
    def __init__(self, model_files: list[tuple[str, Path]], genie: Any, context: Context) -> None:
        self.binaries = [Payload(name, at) for name, at in model_files if _SUFFIX.search(name)]
        self.supplements = [
            Payload(name, at + name_field)
            for name, at, name_field in entries(("supplementary_files",), "filename", context)
        ]
        if vocabulary := context.get(_VOCABULARY):
            self.supplements.append(Payload(vocabulary, _VOCABULARY))
        listed = value_at(genie, CTX_BINS)
        places = [(*CTX_BINS, i) for i in range(len(listed))] if isinstance(listed, list) else []
        self.genie_binaries = _named_by_genie(genie, places, context)
        self.genie_supplements = _named_by_genie(genie, _OTHER_FILES, context)

    def meant_by(self, file: Payload) -> str | None:
        """The listed file that Genie's name for a tokenizer or the like is nearest to."""
        listed = [each.path for each in self.supplements if each.path != GENIE_CONFIG]
        return file.path if file.path in listed else closest(file.path, listed, cutoff=0.8)

    def payloads(self, context: Context) -> list[Payload]:
        # Some releases export an ONNX model as a folder.
        binaries = [
            each
            for each in self.binaries or _once_each(self.genie_binaries)
            if not context.neighbours.names(each.path)
        ]
        unlisted = [
            each
            for each in self.genie_supplements
            if is_there(each.path, context) or not self.meant_by(each)
        ]
        others = self.supplements + unlisted
        if context.payloads not in ("present", "require"):
            # A repository may keep the small files without the binaries, and an app the reverse.
            has_binaries = any(is_there(each.path, context) for each in binaries)
            others = [each for each in others if has_binaries and is_lost(each.path, context)]
        taken = {each.path for each in binaries}
        return binaries + [each for each in _once_each(others) if each.path not in taken]


def _named_by_genie(genie: Any, places: Sequence[Path], context: Context) -> list[Payload]:
    """Genie's paths are those of the device, so a folder that is not here says nothing."""
    files = []
    for at in places:
        path = value_at(genie, at)
        if isinstance(path, str) and (name := ntpath.basename(path)):
            is_here = is_local(path) and is_there(path, context)
            files.append(
                Payload(posixpath.normpath(path) if is_here else name, at, file=GENIE_CONFIG)
            )
    return files


def _once_each(files: list[Payload]) -> list[Payload]:
    first: dict[str, Payload] = {}
    for file in files:
        first.setdefault(file.path, file)
    return list(first.values())
