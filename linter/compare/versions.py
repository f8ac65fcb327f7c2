"""From a file to the whole models that it holds or is a part of."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from qlint.api import Aspect, AspectChange, Inventory
from qlint.api.aspects import COMPARISON
from qlint.compare.aspects import Wording, compare_aspects
from qlint.loading.job import Job
from qlint.loading.manifest import Manifest
from qlint.privacy import Censor, NoCensor
from qlint.workspace import Workspace


class Version(NamedTuple):
    """A model as one source has it."""

    #: As reports show it.
    path: str
    dialect: str
    #: None if it could not be read.
    manifest: Manifest | None = None
    #: Why it could not be, as in "a Git LFS pointer".
    obstacle: str | None = None
    is_pointer: bool = False
    censor: Censor = NoCensor()
    #: Empty unless the version is to be compared.
    aspects: Sequence[Aspect] = ()

    @property
    def format(self) -> str:
        """The dialect that holds its tensors, or the one that this extends."""
        manifest = self.manifest
        if manifest and manifest.model and manifest.model.stored_in:
            return manifest.model.stored_in
        return manifest.config.base_name(manifest.dialect) if manifest else self.dialect

    @property
    def inventory(self) -> Inventory:
        if self.manifest is None or self.manifest.model is None:
            return Inventory((), complete=False)
        inventory = self.manifest.context.inventory(self.manifest.model)
        return inventory._replace(
            architecture=inventory.architecture and self.censor.message(inventory.architecture),
            quantization=inventory.quantization and self.censor.message(inventory.quantization),
        )

    @property
    def is_auxiliary(self) -> bool:
        return bool(self.manifest and self.manifest.model and self.manifest.model.is_auxiliary)

    @property
    def whole(self) -> Job | None:
        """For a part, the file that describes the whole model."""
        name = self.inventory.whole
        if self.manifest is None or name is None:
            return None
        return self.manifest.job.leading_to(self.manifest.neighbours.path(name))

    @property
    def files(self) -> list[str]:
        """The paths of the manifest, its payloads, and the neighbours that were read."""
        if self.manifest is None or self.manifest.model is None:
            return []
        neighbours = self.manifest.neighbours
        payloads = (neighbours.path(payload.path) for payload in self.manifest.model.payloads)
        return [self.manifest.job.path, *payloads, *neighbours.consulted]

    def shortfall(self, noun: str) -> str | None:
        """What is not known of it, as a sentence about "the <noun>"."""
        skips = self.manifest.neighbours.skips if self.manifest else []
        causes = (self.censor.message(skip.cause) for skip in skips if skip.check == COMPARISON)
        return self.lack_of_tensors(noun) or next(
            (f"In the {noun}, {each}" for each in causes), None
        )

    def lack_of_tensors(self, noun: str) -> str | None:
        if self.manifest is None:
            return f"The {noun} is {self.obstacle}"
        inventory = self.inventory
        if inventory.scope == "part":
            return f"Only a part of the {noun} is there"
        if not inventory.complete:
            return f"A part of the {noun} is unreadable"
        bare = {item.payload for item in inventory.items if item.shape is None and not item.dtype}
        for state in map(self.manifest.neighbours.state, sorted(filter(None, bare))):
            if state.kind != "file":
                what = f"{state.keeper} pointers" if state.kind == "pointer" else state.kind
                return f"The shards of the {noun} are {what}"
        return None

    def changed_aspects(self, old: "Version", wording: Wording) -> list[AspectChange]:
        """Fit to show: a file that either side links to may lie outside its tree."""

        def censored(text: str) -> str:
            return self.censor.message(old.censor.message(text))

        def withheld(aspect: Aspect) -> Aspect:
            return aspect._replace(
                name=censored(aspect.name), setting=aspect.setting._replace(value=None)
            )

        changes = []
        for change in compare_aspects(old.aspects, self.aspects, wording):
            before, after, message = change
            if old._is_private(before) or self._is_private(after):
                changes.append(AspectChange(withheld(before), withheld(after), censored(message)))
            else:
                changes.append(change)
        return changes

    def _is_private(self, aspect: Aspect) -> bool:
        return self.manifest is not None and self.manifest.is_private_file(aspect.setting.file)

    def with_aspects(self, workspace: Workspace) -> "Version":
        manifest = self.manifest
        if manifest is None or manifest.model is None:
            return self
        aspects = list(manifest.model.aspects(manifest.context))
        return self._replace(aspects=aspects, censor=workspace.censor(manifest))


def version_of(manifest: Manifest, workspace: Workspace) -> Version:
    named = Version(workspace.source.label(manifest.job.path), manifest.dialect.name)
    if manifest.is_private:
        return named._replace(obstacle="a link out of the checked tree")
    if manifest.model is not None and not manifest.document.stand_in:
        manifest.context.inventory(manifest.model)  # which opens the files to be censored
        return named._replace(manifest=manifest, censor=workspace.censor(manifest))
    state = manifest.neighbours.state(os.path.basename(manifest.job.path))
    if state.kind == "pointer":
        return named._replace(obstacle=f"a {state.keeper} pointer", is_pointer=True)
    cause = f" ({manifest.raised[0].problem.message})" if manifest.raised else ""
    return named._replace(obstacle=f"unreadable{cause}")


def load_versions(workspace: Workspace, job: Job, like: Manifest | None = None) -> list[Version]:
    """One for each document. Raises `Skipped` and `OSError`, as `Workspace.load` does."""
    return [version_of(manifest, workspace) for manifest in workspace.load(job, like)]
