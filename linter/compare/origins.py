"""Finding the model that a conversion was made from."""

import os
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from qlint.api import (
    AspectChange,
    Model,
    Skipped,
    SourceKind,
    SourceModel,
    SourceRole,
    listing,
    plural,
)
from qlint.api.aspects import COMPARISON
from qlint.api.fidelity import uncompared
from qlint.compare.aspects import OF_SOURCE, by_name
from qlint.compare.removed import short_path
from qlint.compare.versions import Version, version_of
from qlint.discovery.arguments import named_job
from qlint.discovery.walk import ENVIRONMENT_MARKS, TOOL_FOLDERS
from qlint.errors import UsageError
from qlint.loading.manifest import Manifest
from qlint.sources.source import Source
from qlint.workspace import Workspace

#: As deep as the Hub's cache keeps a model below its own folder.
_DEEPEST = 2
_KEPT_FOLDERS = 4


class Origin(NamedTuple):
    """A model that can be a source."""

    version: Version
    role: SourceRole
    workspace: Workspace
    #: Absolute.
    path: str

    def is_converted_to(self, new: Version) -> bool:
        if wanted_kind(new) != self.role.kind:
            return False
        if new.format != self.version.format:
            return True
        is_quantized = new.inventory.quantization is not None
        is_known = self.version.manifest is not None
        return is_quantized and is_known and self.version.inventory.quantization is None

    def is_at(self, path: str) -> bool:
        source = self.workspace.source
        return source.real_path(self.path) == source.real_path(path)

    def compare(self, new: Version, workspace: Workspace) -> "Comparison":
        """`workspace` is that of the conversion."""
        obstacle = self.version.lack_of_tensors("source")
        source, new = self.version, new.with_aspects(workspace)
        manifest, own, changes = new.manifest, by_name(new.aspects), []
        if own and source.manifest and manifest and manifest.model:
            source = source.with_aspects(self.workspace)
            kept = manifest.model.kept_aspects(own, by_name(source.aspects), manifest.context)
            changes = new._replace(aspects=list(kept)).changed_aspects(source, OF_SOURCE)
        return Comparison(self.version, obstacle, changes, self)


class Comparison(NamedTuple):
    #: None if the model is new.
    old: Version | None
    #: What kept the comparison, or a part of it, from being made.
    obstacle: str | None = None
    aspects: Sequence[AspectChange] = ()
    #: Set if the old version is what the model was converted from.
    origin: Origin | None = None

    def hand_to(self, manifest: Manifest) -> None:
        """Let the new model's rules see it."""
        old, context = self.old, manifest.context
        context._is_paired = old is not None
        if self.obstacle:
            context.skip(COMPARISON, self.obstacle, "comparisons")
        if not (old and old.manifest and old.manifest.model and manifest.model):
            return
        context._changed_aspects = self.aspects
        if self.origin:
            workspace = self.origin.workspace
            is_remote = workspace.source.is_remote
            context._source = SourceModel(
                old.manifest.model, old.manifest.context, old.path, is_remote
            )
            manifest.neighbours.secrets_of_source = partial(workspace.secrets, old.manifest)
            if not _compares_weights(manifest.model):
                context.skip(*uncompared("The format's weights are not decoded"))
        else:
            context._earlier = old.inventory
            tensors = plural(len(context.inventory(manifest.model).items), "tensor")
            context.verified(f"{tensors} against {old.path}")


def _compares_weights(model: Model) -> bool:
    has_comparison = type(model).compare_with_source is not Model.compare_with_source
    return has_comparison or model.describes_source


def wanted_kind(new: Version) -> SourceKind | None:
    manifest = new.manifest
    return manifest.model.converted_from(manifest.context) if manifest and manifest.model else None


def origin_of(manifest: Manifest, workspace: Workspace) -> Origin | None:
    role = manifest.model.as_source(manifest.context) if manifest.model else None
    if role is None:
        return None
    version = version_of(manifest, workspace)
    return Origin(version, role, workspace, os.path.abspath(manifest.job.path))


class Origins:
    def __init__(self, workspace: Workspace, source: Source, link_bound: str | None = None) -> None:
        """What lies outside `link_bound` is not quoted, unless it is a manifest."""
        self._workspace = workspace = workspace.unconfigured(source)
        # Conversions in several folders share what was read of their source.
        self._workspace_for = lru_cache(_KEPT_FOLDERS)(lambda _: workspace.on(source))
        self._link_bound = link_bound

    def in_file(self, path: str) -> Origin | None:
        """A shard stands for its whole."""
        workspace = self._workspace_for(os.path.dirname(path))
        job = named_job(short_path(path), workspace.source)._replace(named=False)
        job = job._replace(link_bound=self._link_bound or job.link_bound)
        try:
            manifest = workspace.load(job)[0]
            if whole := version_of(manifest, workspace).whole:
                manifest = workspace.load(whole)[0]
        except (Skipped, OSError):
            return None
        return origin_of(manifest, workspace)

    def in_folder(self, folder: str, kind: SourceKind) -> list[Origin]:
        """The one that a loader takes, or else all."""
        paths = (os.path.join(folder, name) for name in self.model_names(folder))
        found = filter(None, map(self.in_file, paths))
        distinct = list({each.path: each for each in found if each.role.kind == kind}.values())
        return [each for each in distinct if each.role.is_default] or distinct

    def model_names(self, folder: str) -> list[str]:
        entries, detector = self._workspace.files.listing(folder), self._workspace.detector
        return [
            name
            for name in sorted(entries)
            if entries[name] != "folder"
            if detector.by_name(name)
            or detector.by_usual_name(name, entries)
            or detector.by_opening(os.path.join(folder, name), self._workspace.files)
        ]

    def folders_below(self, folder: str, depth: int = _DEEPEST) -> Iterator[str]:
        entries = self._workspace.files.listing(folder)
        if depth and ENVIRONMENT_MARKS.isdisjoint(entries):
            for name in sorted(entries):
                if entries[name] == "folder" and name not in TOOL_FOLDERS:
                    yield os.path.join(folder, name)
                    yield from self.folders_below(os.path.join(folder, name), depth - 1)


def only_one(origins: Sequence[Origin], named_as: str) -> Origin | None:
    if len(origins) > 1:
        paths = listing([each.version.path for each in origins])
        raise UsageError(f"{named_as} holds several {origins[0].role.kind}s: name one of {paths}")
    return origins[0] if origins else None
