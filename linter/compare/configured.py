"""Holding a model against the source that its configuration names."""

from typing import get_args

from qlint.api import SourceKind
from qlint.api.aspects import COMPARISON
from qlint.api.model import Doubts, Remembered
from qlint.compare.origins import Origin, Origins, only_one, wanted_kind
from qlint.compare.versions import version_of
from qlint.config.settings import NamedSource
from qlint.errors import UsageError
from qlint.loading.job import Job
from qlint.loading.manifest import Manifest
from qlint.sources.disk import Disk
from qlint.workspace import Workspace


def attach_configured(workspace: Workspace, manifest: Manifest, named: NamedSource) -> list[Job]:
    """A part leaves the comparison to its whole, which is returned."""
    new = version_of(manifest, workspace)
    if whole := new.whole:
        return [whole]
    if wanted_kind(new) is None:
        return []
    if named not in workspace.memos:
        workspace.memos[named] = Remembered(lambda: _find(workspace, named), Doubts())
    found: list[Origin] = workspace.memos[named].value
    origin = only_one([each for each in found if each.is_converted_to(new)], named.wording)
    if origin:
        origin.compare(new, workspace).hand_to(manifest)
    elif not any(each.is_at(manifest.job.path) for each in found):
        cause = "The model is no conversion of its configured source"
        manifest.context.skip(COMPARISON, cause, "comparisons")
    return []


def _find(workspace: Workspace, named: NamedSource) -> list[Origin]:
    """A source is read from the disk, since a commit need not hold it."""
    disk = Disk()
    origins = Origins(workspace, disk, link_bound=named.tree)
    if disk.is_folder(named.path):
        kinds = get_args(SourceKind)
        found = [each for kind in kinds for each in origins.in_folder(named.path, kind)]
    else:
        try:
            disk.size(named.path)
        except (OSError, ValueError):
            raise UsageError(
                f"{named.wording} is not there: fetch it, or correct the path"
            ) from None
        found = list(filter(None, [origins.in_file(named.path)]))
    if not found:
        raise UsageError(f"{named.wording} holds no checkpoint: name the folder of its weights")
    return found
