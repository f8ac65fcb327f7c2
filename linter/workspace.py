"""The files of one source, and the manifests loaded from them."""

import os
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

from qlint.api import Context, Dialect, Document, Model, Orphan, Rule, Skipped
from qlint.api.model import Remembered
from qlint.api.problems import Raised
from qlint.api.wording import unknown
from qlint.baseline.reading import Baselines, Key
from qlint.config.finder import ConfigFinder
from qlint.config.settings import Config
from qlint.errors import UsageError
from qlint.loading.detector import Detector
from qlint.loading.job import Job
from qlint.loading.manifest import Manifest, build, displaced_checks, validate
from qlint.loading.neighbours import FolderNeighbours
from qlint.loading.reading import Candidate, Claim, Reading, first_claim, read
from qlint.loading.texts import PARSED_TEXT_BUDGET, Texts
from qlint.options import Options, usable_cores
from qlint.plugins.loading import load_plugins
from qlint.plugins.registry import Registry
from qlint.plugins.runner import run_rules
from qlint.privacy import (
    Censor,
    NoCensor,
    Secrets,
    local_text,
    outside_if_linked,
    text_of,
    withheld,
    withholding,
)
from qlint.sources.cache import Cache
from qlint.sources.disk import Disk
from qlint.sources.files import Files
from qlint.sources.paths import beside, folder_of, tidy
from qlint.sources.source import Progress, Source
from qlint.syntax.binary import HeaderDocument
from qlint.syntax.decoding import Decoded
from qlint.syntax.text import TextDocument
from qlint.validation.validator import DialectSchemas

_Loaded = tuple[Claim | None, list[Manifest]]
_LARGE_TEXT = 1 << 18
_BINARY_DOCUMENT_WEIGHT = 1 << 18
_NO_DIALECT = Dialect(name="", description="", build=lambda _: Model())


class Sibling(NamedTuple):
    """What is kept of a manifest, to tell which files of its folder belong to it."""

    path: str
    dialect: Dialect
    kind: type[Model]
    #: The declared size of each payload, by its path.
    payloads: dict[str, int | None]


class Setup(NamedTuple):
    """The rules and the configuration, which all the workspaces of a run share."""

    registry: Registry
    configs: ConfigFinder
    schemas: DialectSchemas
    baselines: Baselines
    detector: Detector


def _set_up(options: Options, source: Source) -> Setup:
    registry = Registry()
    for module, origin in load_plugins(options.plugins):
        registry.add_plugin(module, origin)
    registry.require_known_dialects()
    wanted = [each for each in registry.dialects.values() if options.dialect in (None, each.name)]
    return Setup(
        registry,
        ConfigFinder(options, registry, source),
        DialectSchemas(registry.is_built_in),
        Baselines(),
        Detector(wanted, strict=options.strict or source.is_commit),
    )


class Workspace:
    def __init__(
        self, options: Options, source: Source | None = None, setup: Setup | None = None
    ) -> None:
        """Without a `setup`, the configuration is read from `source` too."""
        source = source or Disk()
        self.options = options
        self.progress: Progress | None = None
        #: Is told how many bytes `--deep` is about to stream from a remote place.
        self.announce: Callable[[str, int], None] | None = None
        #: True while the rules run only to count what they read. Their problems mean nothing.
        self.is_rehearsal = False
        #: For streaming payloads.
        self.threads = options.jobs or usable_cores()
        #: With `--against`, readies a file's manifests, and returns the jobs that it also needs.
        self.attach_earlier: Callable[[list[Manifest]], list[Job]] | None = None
        self._setup = setup or _set_up(options, source)
        self.registry, self.configs, self.schemas, self.baselines, self.detector = self._setup
        self.accepted_by(self.configs.default)  # fail before any work is done
        self._folder = ""
        self.source = source
        self.invalidate()

    def invalidate(self) -> None:
        """Forget all that was read from the source, since a file has changed."""
        self.files = Files(self.source)
        self.texts = Texts(self.files)
        self.memos: dict[Hashable, Remembered[Any]] = {}
        self.opened: dict[str, bool] = {}
        self._manifests: Cache[Job, _Loaded] = Cache(PARSED_TEXT_BUDGET)
        self._siblings: dict[str, list[Sibling]] = {}

    def on(self, source: Source) -> "Workspace":
        """The same rules and configuration over other files."""
        other = Workspace(self.options, source, self._setup)
        other.progress = self.progress
        other.announce = self.announce
        other.threads = self.threads
        other.attach_earlier = self.attach_earlier
        return other

    def unconfigured(self, source: Source) -> "Workspace":
        """For files that are only consulted: no configuration beside them is read."""
        options = Options(payloads=self.options.payloads, deep=self.options.deep, isolated=True)
        setup = self._setup._replace(
            configs=ConfigFinder(options, self.registry, source),
            detector=Detector(self.registry.dialects.values()),
        )
        other = Workspace(options, source, setup)
        other.progress, other.threads = self.progress, self.threads
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker process that is not forked builds its own workspace."""
        configs = self.configs
        return _rebuild, (self.options, configs.source, self.source, configs.named_folders)

    def enter(self, folder: str) -> None:
        """Manifests read their own folder, so what was read in the last one can go."""
        if folder != self._folder:
            self.invalidate()
            self._folder = folder

    def dialect(self, name: str, config: Config) -> Dialect:
        dialects = config.all_dialects(self.registry)
        if name not in dialects:
            raise UsageError(unknown("dialect", name, dialects))
        return dialects[name]

    def rules_for(self, manifest: Manifest) -> list[Rule]:
        """In running order, with those that the manifest's configuration adds."""
        model = manifest.model or Model()
        rules = self.registry.rules_for(self._base_dialect(manifest), type(model))
        own = manifest.config.own_rules(manifest.dialect, os.path.abspath(manifest.job.path))
        return sorted(rules + own, key=lambda rule: rule.stage) if own else rules

    def accepted_by(self, config: Config) -> Counter[Key]:
        """The entries of a configuration's baseline."""
        path = config.baseline
        if path is None or path in self.baselines.by_path:
            return self.baselines.accepted_by(path)
        if path == self.options.baseline:
            outside = outside_if_linked(path)
        else:
            outside = [path] if path in config.outside else []
        with withholding(outside):
            return self.baselines.accepted_by(path)

    def censor(self, manifest: Manifest) -> Censor:
        """For all that is said of a manifest. Ask once its rules have run."""
        neighbours = manifest.neighbours
        secrets = list(filter(None, [self.secrets(manifest), neighbours.secrets_of_source()]))
        if not secrets:
            return NoCensor()
        data = None if manifest.is_private else manifest.document.data
        return Censor(secrets, [data, manifest.job.path, *neighbours.names()])

    def secrets(self, manifest: Manifest) -> Secrets | None:
        """None if nothing outside the tree was read."""
        neighbours, config = manifest.neighbours, manifest.config
        linked = [path for path, is_outside in self.opened.items() if is_outside]
        named = [path for path in config.outside if path != config.baseline]
        if not (linked or named or manifest.is_private):
            return None

        def private_texts(most_bytes: float) -> list[str]:
            own = [text_of(manifest.document)] if manifest.is_private else []
            chosen = [path for path in linked if self.files.look_at(path).size <= most_bytes]
            return [*own, *map(neighbours.private_text, chosen), *map(local_text, named)]

        return private_texts

    def is_manifest(self, job: Job) -> bool:
        """Whether the content of a file that is outside the tree shows it to be one."""
        try:
            manifest = self.load(job)[0]
        except Skipped:
            return False
        return manifest.model is not None and not manifest.is_private

    def keeps_coverage(self, config: Config) -> bool:
        return bool(config.baseline) or not self.options.use_baseline

    def _base_dialect(self, manifest: Manifest) -> Dialect:
        name = manifest.config.base_name(manifest.dialect)
        return self.registry.dialects.get(name, manifest.dialect)

    def load(self, job: Job, like: Manifest | None = None) -> list[Manifest]:
        """Detect, read, validate and build: one manifest for each document of the file.

        `like` is another version of the file, whose configuration and declared dialect it takes.
        Raises `Skipped` if the file is no manifest, and `OSError` if it cannot be read.
        """
        config = like.config if like else self.configs.for_file(job.path)
        if self.source.is_remote and config.payloads != "skip":
            # A loader gets just what is served: no other file, and no pointer's content.
            config = config._replace(payloads="require")
        forced = self.options.dialect if job.named else None
        if like and like.dialect.name in config.dialects:
            forced = like.dialect.name
        dialect = self.dialect(forced, config) if forced else None
        file = Candidate(job, config, self.files, self.detector, dialect)
        claim = first_claim(file)
        key = job.leading_to(job.path)
        cached = self._manifests.get(key)
        if cached and cached[0] == claim:
            return cached[1]
        readings = read(file, claim, self.texts, self._neighbours(job, config))
        manifests = [self._build(job, config, reading) for reading in readings]
        self._manifests.keep(key, (claim, manifests), _weight(manifests[0].document))
        return manifests

    def _neighbours(self, job: Job, config: Config) -> FolderNeighbours:
        return FolderNeighbours(self, job, size_limit=config.max_manifest_mib * 2**20)

    def _build(self, job: Job, config: Config, reading: Reading) -> Manifest:
        document, dialect, is_recognised = reading
        neighbours = self._neighbours(job, config)
        if config.dialects:
            neighbours.skips += displaced_checks(job.path, document, dialect, config, self.detector)
        violations = validate(document, dialect, self.schemas)
        manifest = build(document, dialect, violations, neighbours, config)
        if not document.text or is_recognised or not neighbours.is_outside(None):
            return manifest
        if self.detector.by_document(document):
            return manifest
        if manifest.raised and not (manifest.model and manifest.model.tensors):
            return build(withheld(dialect.name), dialect, [], neighbours, config)
        return manifest._replace(is_private=True)

    def load_orphan(self, job: Job, dialect: Dialect) -> list[Manifest]:
        """A companion stands in for the manifest that it implies, if the folder has none."""
        names = self.files.listing(folder_of(job.path))
        if any(self.detector.by_name(name) is dialect for name in names):
            return []
        if any(sibling.dialect is dialect for sibling in self.siblings(job)):
            return []
        config = self.configs.for_file(job.path)
        nothing = TextDocument(Decoded(""), "json", parsed=False)
        name = os.path.basename(job.path)
        nothing.stand_in = next((c.orphan for c in dialect.companions if c.name == name), None)
        manifest = build(nothing, dialect, [], self._neighbours(job, config), config)
        return [manifest._replace(model=manifest.model or Orphan())]

    def load_unchecked(self, job: Job, fault: Raised) -> Manifest:
        """A path that nothing reads, as a manifest with this one fault."""
        document = Document(None)
        document.parsed = False
        document.faults = [fault]
        config = self.configs.for_file(job.path)
        return build(document, _NO_DIALECT, [], self._neighbours(job, config), config)

    def load_first(self, job: Job) -> tuple[Document, Model | None]:
        manifest = self.load(job)[0]
        return manifest.document, manifest.model

    def context_for(self, job: Job) -> Context:
        return self.load(job)[0].context

    def raised_before(self, job: Job, stage: int) -> list[Raised]:
        """What the earlier stages find in a manifest. The loaded one may be in mid-check."""
        loaded = self.load(job)[0]
        config = loaded.config._replace(deep=False, may_sample=False)
        manifest = self._build(job, config, Reading(loaded.document, loaded.dialect, True))
        raised = list(manifest.raised)
        if manifest.model:
            rules = [rule for rule in self.rules_for(manifest) if rule.stage < stage]
            context = manifest.context
            run = run_rules(rules, manifest.model, context, raised, lambda _: True, job.path)
            raised += run.raised
        return [self._with_default_severity(each, config) for each in raised]

    def _with_default_severity(self, raised: Raised, config: Config) -> Raised:
        rule, problem = raised
        severity = problem.severity or self.registry.rule(rule, config.policies).severity
        return Raised(rule, problem._replace(severity=severity))

    def siblings(self, job: Job) -> list[Sibling]:
        """The manifests in a file's folder."""
        folder = os.path.dirname(job.path)
        if folder not in self._siblings:
            self._siblings[folder] = list(self._load_siblings(job))
        return self._siblings[folder]

    def _load_siblings(self, job: Job) -> Iterator[Sibling]:
        for name in sorted(self.files.listing(folder_of(job.path))):
            path = beside(job.path, name)
            named_like = self.detector.by_name(name) or self.detector.by_opening(path, self.files)
            is_declared = self.configs.for_file(path).declared_dialect(os.path.abspath(path))
            if not (named_like or is_declared or name.lower().endswith(self.detector.suffixes)):
                continue
            try:
                manifest = self.load(job.leading_to(path))[0]
            except Skipped:
                continue
            except OSError:
                if named_like:
                    yield Sibling(path, named_like, Model, {})
                continue
            model = manifest.model or Model()
            sizes = {tidy(payload.path): payload.size for payload in model.payloads}
            yield Sibling(path, self._base_dialect(manifest), type(model), sizes)

    def claimed_beside(self, job: Job) -> frozenset[str]:
        return frozenset(name for sibling in self.siblings(job) for name in sibling.payloads)

    def release(self, manifests: list[Manifest]) -> None:
        """Free a large manifest that read no other file: no other is likely to read it either."""
        for manifest in manifests:
            is_large = len(manifest.document.text or "") > _LARGE_TEXT
            if is_large and not manifest.neighbours.consulted:
                self.texts.drop(manifest.job.path)
                self._manifests.drop(manifest.job.leading_to(manifest.job.path))


def _weight(document: Document) -> int:
    if isinstance(document, HeaderDocument):
        return document.length
    return len(document.text or "") or _BINARY_DOCUMENT_WEIGHT


def _rebuild(
    options: Options, configured_from: Source, source: Source, named_folders: set[str]
) -> Workspace:
    workspace = Workspace(options, configured_from)
    workspace.configs.named_folders = named_folders
    return workspace.on(source)
