"""From a file to the others that must be checked with it.

pre-commit passes only the files that changed, and that may be a shard or a config alone.
"""

import os
from collections.abc import Iterator
from itertools import islice

from qlint.api import Dialect
from qlint.discovery.walk import unread_kind
from qlint.loading.detector import TEXT_SUFFIXES, match_companion, match_name
from qlint.loading.job import Job
from qlint.loading.manifest import Manifest
from qlint.sources.paths import beside, folder_of, relative_within
from qlint.workspace import Workspace

# How far to look upward for a manifest when neither Git nor the working folder sets a bound.
_LEVELS_WITHOUT_TREE = 4


def follow_ups(workspace: Workspace, job: Job, manifests: list[Manifest]) -> list[Job]:
    """The members of its manifests, and for a named file the manifests that it belongs to."""
    reached = _members(job, manifests)
    anchored = workspace.detector.anchors.get(os.path.basename(job.path))
    if anchored and job.tree and not manifests and not job.anchor_of and not job.is_gone:
        reached.append(job.leading_to(job.path)._replace(anchor_of=anchored.name))
    if job.is_gone:
        reached += _bereft_anchors(workspace, job)
        reached += _unlisted_members(workspace, job)
    if job.named and job.tree and not workspace.options.dialect:
        reached += _companion_owners(workspace, job)
        if not any(map(_stands_alone, manifests)):
            reached += _readers(workspace, job)
            reached += _payload_owners(workspace, job)
    if reached and job.is_gone and workspace.source.is_commit:
        # Ignored weights stay on the disk when their model is taken out of the repository.
        ignored = workspace.source.ignored_paths(folder_of(job.path))
        reached = [other for other in reached if os.path.abspath(other.path) not in ignored]
    return [other for other in reached if not _is_excluded(workspace, other, reached_from=job)]


def _members(job: Job, manifests: list[Manifest]) -> list[Job]:
    return [
        job.leading_to(manifest.neighbours.path(name))
        for manifest in manifests
        if manifest.model
        for name in manifest.model.members
    ]


def _stands_alone(manifest: Manifest) -> bool:
    """False for a binary file that is a part, or whose dialect has indexes that it may be in."""
    dialect, model = manifest.dialect, manifest.model
    is_only_binary = dialect.reader is not None and dialect.detect is None
    if manifest.document.text is not None:
        return True
    if not (is_only_binary and manifest.document.parsed):
        return False
    return model is None or manifest.context.inventory(model).whole is None


def _is_excluded(workspace: Workspace, job: Job, reached_from: Job) -> bool:
    """Excludes hold for a file reached through another, unless they were lifted for that one."""
    path = os.path.abspath(job.path)
    if workspace.configs.flag_excludes.matches(path):
        return True
    exclude = workspace.configs.for_file(job.path).exclude
    is_lifted = exclude.matches(os.path.abspath(reached_from.path)) and not reached_from.is_gone
    return exclude.matches(path) and not is_lifted


def _companion_owners(workspace: Workspace, job: Job) -> Iterator[Job]:
    for dialect in workspace.detector.dialects:
        match = match_companion(dialect, os.path.basename(job.path))
        if match is None:
            continue
        stem = match.groupdict().get("stem")
        paths = [each.path for each in workspace.siblings(job) if each.dialect is dialect]
        for path in paths:
            if stem is None or os.path.basename(path).startswith(f"{stem}."):
                yield job.leading_to(path)
        yield from _owners_below(workspace, job, dialect)
        if not paths:
            yield from _anchor(workspace, job, dialect)
        if not workspace.siblings(job):
            yield from _owners_above(workspace, job, dialect)


def _manifests_beside(workspace: Workspace, job: Job, dialect: Dialect) -> Iterator[Job]:
    siblings = workspace.siblings(job)
    return (job.leading_to(each.path) for each in siblings if each.dialect is dialect)


def _owners_below(workspace: Workspace, job: Job, dialect: Dialect) -> Iterator[Job]:
    for companion in dialect.companions:
        if companion.subfolders is None or companion.name != os.path.basename(job.path):
            continue
        for folder in sorted(workspace.files.listing(folder_of(job.path))):
            if match_name(companion.subfolders, folder):
                below = job.leading_to(beside(job.path, f"{folder}/{companion.name}"))
                yield from _manifests_beside(workspace, below, dialect)


def _owners_above(workspace: Workspace, job: Job, dialect: Dialect) -> Iterator[Job]:
    """The owners of each companion in the parent folder that spans this file's folder."""
    folder = os.path.basename(folder_of(job.path))
    for parent in islice(_upward(workspace, job), 1, 2):
        names = workspace.files.listing(folder_of(parent.path))
        for each in dialect.companions:
            if each.subfolders and each.name in names and match_name(each.subfolders, folder):
                above = parent.leading_to(beside(parent.path, each.name))
                yield from _manifests_beside(workspace, above, dialect)
                yield from _owners_below(workspace, above, dialect)


def _anchor(workspace: Workspace, job: Job, dialect: Dialect) -> Iterator[Job]:
    names = workspace.files.listing(folder_of(job.path))
    for name, anchored in workspace.detector.anchors.items():
        if anchored is dialect and name in names:
            yield job.leading_to(beside(job.path, name))._replace(anchor_of=dialect.name)


def _bereft_anchors(workspace: Workspace, job: Job) -> Iterator[Job]:
    """The files that a deleted model may leave with nothing to describe."""
    name = os.path.basename(job.path)
    if dialect := workspace.detector.by_name(name):
        # A config that two dialects require is the anchor of only one.
        known = workspace.detector.anchors
        required = (each.name for each in dialect.companions if each.required)
        others = {known[name].name: known[name] for name in required if name in known}
        for owner in (others | {dialect.name: dialect}).values():
            yield from _anchor(workspace, job, owner)
        # An orphan with views of its own may list the files of the folders below it.
        listing = {each.name for each in dialect.companions if each.orphan}
        for level in _upward(workspace, job) if listing else ():
            anchors = _anchor(workspace, level, dialect)
            yield from (each for each in anchors if os.path.basename(each.path) in listing)
    elif unread_kind(name, workspace):
        for dialect in workspace.detector.dialects:
            yield from _anchor(workspace, job, dialect)


def _unlisted_members(workspace: Workspace, job: Job) -> Iterator[Job]:
    """The models that are left of a bundle whose list of files is deleted."""
    name = os.path.basename(job.path)
    for dialect in workspace.detector.dialects:
        if any(each.orphan and each.name == name for each in dialect.companions):
            yield from _members(job, workspace.load_orphan(job, dialect))


def _readers(workspace: Workspace, job: Job) -> Iterator[Job]:
    """The manifests with a plugin's rule that declares this file as one that it reads."""
    name = os.path.basename(job.path)
    for sibling in workspace.siblings(job):
        rules = workspace.registry.rules_for(sibling.dialect, sibling.kind)
        if any(match_name(rule.reads, name) for rule in rules if rule.reads):
            yield job.leading_to(sibling.path)


def _payload_owners(workspace: Workspace, job: Job) -> list[Job]:
    """The manifests of the nearest folder that name this file, or may have lost it to a rename."""
    if job.path.lower().endswith(TEXT_SUFFIXES + workspace.detector.shared_suffixes):
        return []
    absolute = os.path.abspath(job.path)
    steps = absolute.split(os.sep)
    endings = {"/".join(steps[start:]) for start in range(len(steps))}
    for level in _upward(workspace, job):
        relative = relative_within(absolute, folder_of(level.path)) or ""
        reaching = {ending for ending in endings if len(ending) >= len(relative)}
        owners = [each for each in workspace.siblings(level) if reaching & each.payloads.keys()]
        if owners:
            return [level.leading_to(owner.path) for owner in owners]
    sized_alike = (each for each in workspace.siblings(job) if job.size in each.payloads.values())
    return [job.leading_to(each.path) for each in sized_alike if job.size]


def _upward(workspace: Workspace, job: Job) -> Iterator[Job]:
    """The file as if it lay in its folder and then in each parent, as far as the tree goes."""
    folder = folder_of(job.path)
    tree = workspace.source.enclosing_tree(folder)
    inside = relative_within(folder, tree) if tree else None
    depth = inside.count("/") + 1 if inside else 0
    levels = _LEVELS_WITHOUT_TREE if inside is None else depth
    repository = workspace.source.repository_root(folder)
    path, name = job.path, os.path.basename(job.path)
    for _ in range(levels + 1):
        yield Job(path, tree or folder_of(path), repository or folder_of(path))
        path = beside(path, f"../{name}")
