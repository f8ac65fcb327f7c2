"""A document made ready for the rules: validated, and built into its dialect's model."""

import os
from typing import NamedTuple

from qlint.api import Context, Dialect, Document, Model, Path, Skip
from qlint.api.problems import Raised
from qlint.config.settings import Config
from qlint.errors import SourceError, reason
from qlint.loading.detector import Detector
from qlint.loading.job import Job
from qlint.loading.neighbours import FolderNeighbours
from qlint.plugins.loading import imported
from qlint.syntax.limits import GAVE_UP
from qlint.syntax.text import TextDocument
from qlint.validation.schemas import KEY_TOO_LONG_FOR_SCHEMA, TOO_DEEP_FOR_SCHEMA
from qlint.validation.validator import DialectSchemas


class Manifest(NamedTuple):
    job: Job
    document: Document
    dialect: Dialect
    config: Config
    context: Context
    neighbours: FolderNeighbours
    #: None if the document did not parse and has no stand-in, or is too broken to validate.
    model: Model | None
    #: What the reader and the schema found.
    raised: list[Raised]
    #: The checks that were skipped while the model was built.
    skipped_in_build: frozenset[str]
    #: True for a link out of the tree that only its name or the configuration makes a manifest.
    is_private: bool = False

    def is_private_file(self, file: str | None) -> bool:
        """For the manifest itself, or for a neighbour that a problem lies in."""
        if file is None or file == self.context.name:
            return self.is_private
        return self.neighbours.is_private(file)

    @property
    def document_with_ignores(self) -> TextDocument | None:
        """The document, if it may hold `# qlint: ignore` comments."""
        document = self.document
        if not isinstance(document, TextDocument) or document.syntax != "yaml":
            return None
        start, end, _ = document.extent or (0, None, None)
        return document if document.text.find("qlint:", start, end) >= 0 else None


def validate(document: Document, dialect: Dialect, schemas: DialectSchemas) -> list[Raised]:
    if not document.parsed:
        return []
    validator = schemas.validator(dialect, document.definition)
    strict_integers = dialect.strict_integers and document.may_have_floats
    return validator.check(document.data, strict_integers=strict_integers)


def build(
    document: Document,
    dialect: Dialect,
    violations: list[Raised],
    neighbours: FolderNeighbours,
    config: Config,
) -> Manifest:
    context = Context(
        os.path.basename(neighbours.job.path),
        document.data,
        neighbours,
        invalid=_invalid_paths(violations),
        skips=neighbours.skips,
        payloads=config.payloads,
        deep=config.deep,
        companions=dialect.companions,
        doubts=neighbours.doubts,
        strict=config.strict,
        may_sample=config.may_sample and not neighbours.is_remote,
        settings=config.rule_settings,
    )
    unvalidated = [GAVE_UP], [TOO_DEEP_FOR_SCHEMA], [KEY_TOO_LONG_FOR_SCHEMA]
    can_be_built = document.parsed and violations[-1:] not in unvalidated
    builder = dialect.build if can_be_built else document.stand_in
    model = _model(dialect.name, builder, context, neighbours) if builder else None
    raised = [*document.faults, *violations]
    skipped = frozenset(neighbours.doubts.checks)
    return Manifest(
        neighbours.job, document, dialect, config, context, neighbours, model, raised, skipped
    )


def _invalid_paths(violations: list[Raised]) -> list[Path]:
    return [
        problem.at
        for rule, problem in violations
        if rule != "misspelled-key" and problem.severity in (None, "error")
    ]


def _model(dialect: str, builder: object, context: Context, neighbours: FolderNeighbours) -> Model:
    try:
        model: Model = imported(builder)(context)
        return model
    except (OSError, SourceError):
        raise
    except Exception as error:
        cause = type(error).__name__ if neighbours.has_read_outside() else reason(error)
        raise RuntimeError(f"dialect {dialect} crashed: {cause}") from error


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
