"""The checks that a file loses because a `[[dialect]]` table takes it."""

import os

from qlint.api import Dialect, Document, Skip
from qlint.config.settings import Config
from qlint.loading.detector import Detector


def displaced_checks(
    path: str, document: Document, dialect: Dialect, config: Config, detector: Detector
) -> list[Skip]:
    if dialect.name not in config.dialects:
        return []
    absolute = os.path.abspath(path)
    matching = [name for name, each in config.dialects.items() if each.files.matches(absolute)]
    if matching[:1] != [dialect.name]:
        return []  # a flag or an override has chosen the dialect by name
    skips = [
        Skip(name, f"The dialect {dialect.name} shadows {name}", f"{name} checks")
        for name in matching[1:]
    ]
    known = detector.by_document(document) or detector.by_name(os.path.basename(path))
    if known and config.dialects[dialect.name].base is None:
        cause = f'The dialect {dialect.name} lacks `extends = "{known.name}"`'
        skips.append(Skip(known.name, cause, f"{known.name} checks"))
    return skips
