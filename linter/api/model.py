"""What a rule is given: a dialect's model, its context and its neighbours.

The three name each other, and so share a module.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeVar

from qlint.api.aspects import (
    COMPARISON,
    Aspect,
    AspectChange,
    Aspects,
    block_aspects,
    setting_aspects,
)
from qlint.api.dataflow import GraphValue
from qlint.api.dtypes import DTYPES, DTypeNames
from qlint.api.fidelity import Fidelity
from qlint.api.files import ByteRange, Chunks, Companion, FileState, PayloadMode, RecordedChecksum
from qlint.api.inventory import (
    Dimensions,
    Inventory,
    Item,
    Role,
    Trait,
    Values,
    Variant,
    count_elements,
    values_of,
)
from qlint.api.packing import PackedWeight, StateDict
from qlint.api.paths import Path, value_at
from qlint.api.problems import Problem, Severity, Skip
from qlint.api.settings import Description, ModelSettings, SavedFolder, ShownSizes
from qlint.api.tokenizer import Tokenizer
from qlint.api.views import (
    BlockLayout,
    Encoding,
    EncodingPair,
    Grouping,
    Payload,
    Shard,
    Tally,
    Tensor,
)
from qlint.api.weights import Weight

Whole = Literal["model", "adapter"]
SourceKind = Literal["checkpoint", "graph"]


class SourceRole(NamedTuple):
    """What a model is to those that are converted from it."""

    kind: SourceKind
    #: True for the one of its folder that a loader takes.
    is_default: bool = False


T = TypeVar("T")

M = TypeVar("M")


class Doubts:
    """Every time that something was withheld from a check, or that it held its tongue.

    A rule during which the count does not move has seen everything. Only then does its silence
    prove that a fault is mended.
    """

    def __init__(self) -> None:
        self.count = 0
        #: The skipped checks among them. "" stands for a doubt that has no name.
        self.checks: set[str] = set()

    def add(self, check: str = "") -> None:
        self.count += 1
        self.checks.add(check)


class Remembered(Generic[T]):
    """A computed value that passes its doubts on to everyone who uses it."""

    def __init__(self, compute: Callable[[], T], doubts: Doubts) -> None:
        before = doubts.count
        self.value = compute()
        self._is_doubtful = doubts.count > before

    def recall(self, doubts: Doubts) -> T:
        if self._is_doubtful:
            doubts.add()
        return self.value


class Model:
    """Set the views that the format has, and the shared rules apply to them."""

    tensors: Sequence[Tensor] = ()
    shards: Sequence[Shard] = ()
    blocks: Sequence[BlockLayout] = ()
    pairs: Sequence[EncodingPair] = ()
    payloads: Sequence[Payload] = ()
    #: For scales that are written out, one for each channel or block.
    groupings: Sequence[Grouping] = ()
    #: The tensors to compare across layers, if not those of the inventory.
    layered: Sequence[Tensor] = ()
    #: False if any layer may differ by design, so that the layer rules report only plain slips.
    has_uniform_layers: bool = True
    dtypes: DTypeNames = DTypeNames()
    #: False if an entry was left out, so that rules about totals and absences keep quiet.
    complete: bool = True
    #: Neighbours that are manifests too, and are checked whenever this one is.
    members: Sequence[str] = ()
    #: True for a file that is no model, such as a trainer's state. `--against` passes over it.
    is_auxiliary: bool = False
    #: The dialect of its members, if that is not its own.
    stored_in: str | None = None
    #: True if payload paths may start from a parent of the manifest's folder.
    payloads_from_parents: bool = False
    #: True if the manifest never ships without its payloads, so their absence always counts.
    needs_payloads: bool = False
    #: A regular expression for the names that the format's writers give to payloads.
    payload_names: str | None = None
    #: True if the manifest's own totals prove that no entry is lost.
    is_whole: bool = False
    #: False if a dimension of zero deserves a warning.
    allows_empty: bool = True
    #: False if its tensors never have data, so that no inventory is taken to look for any.
    has_values: bool = True
    #: True if it only describes the weights of its source, and a rule of its own compares them.
    describes_source = False
    #: What the default inventory takes the tensors for.
    role: Role = "unknown"
    #: Default severities that differ in this dialect, by rule id.
    severities: Mapping[str, Severity] = {}

    def encodings(self) -> Iterable[Encoding]:
        """A method, so that a file with millions of them need not hold them twice."""
        return ()

    def doubtful_encodings(self) -> Iterable[Encoding]:
        """For the rules on single values. A model may leave out those that it knows are sound."""
        return self.encodings()

    def inventory(self, context: "Context") -> Inventory:
        """Rules ask `context.inventory(model)`, which calls this once."""
        encodings = {encoding.at: encoding for encoding in self.encodings()}
        homes = {
            tensor.at: shard
            for shard in self.shards
            if len(shard.files) == 1
            for tensor in shard.tensors
        }
        items = [
            self.item(tensor, homes.get(tensor.at), encodings.get(tensor.at))
            for tensor in self.tensors or self.layered
        ]
        return Inventory(items, complete=self.complete)

    def locate_values(self, context: "Context") -> Iterator[Values]:
        """Where the data of each tensor lies that this manifest itself lists.

        By default, that is the `payload` and the `start` of each item of the inventory.
        """
        if not self.has_values:
            return
        for item in context.inventory(self).items:
            values = values_of(item) if item.file is None else None
            if values and not context.reported(item.written.at):
                yield values

    def weights(self, context: "Context") -> Sequence[Weight]:
        """The weights of the whole model, unpacked. Nothing is read until a `Weight` is asked.

        Raises `Skipped` if they cannot be listed, as when a shard is absent or a pointer.
        """
        return ()

    def as_source(self, context: "Context") -> SourceRole | None:
        """None unless it is a whole model that others are converted from."""
        return None

    def converted_from(self, context: "Context") -> SourceKind | None:
        """What it can be held against. None if it is no whole model, as an adapter is not."""
        return "checkpoint"

    def compare_with_source(self, context: "Context") -> Fidelity:
        """Its weights against those of `context.source`. Ask `context.fidelity(model)`."""
        return Fidelity()

    def count_parts(self, context: "Context") -> int:
        """How many manifests hold the values of its model, and so share the budget of a sample."""
        return 1

    def graph_values(self, context: "Context") -> Mapping[str, GraphValue] | None:
        """Every value of its graph, the inner ones too. None unless all of them are known."""
        return None

    def read_settings(self, context: "Context") -> ModelSettings | None:
        """None if no config describes these tensors. Rules ask `context.model_settings(model)`."""
        return None

    def saved_folder(self, context: "Context") -> SavedFolder | None:
        """None if the configs around this manifest are no concern of it, as for a shard."""
        return None

    def shown_sizes(self, context: "Context") -> ShownSizes | None:
        """What the model itself shows of its settings. None goes by its tensors' usual names."""
        return None

    def loaded_as(self, context: "Context") -> Whole | None:
        """What a loader takes these tensors for all of. None for a part, or if that is unknown."""
        return None

    def describe_architecture(self, context: "Context") -> Description | None:
        """What the model claims to be, for the rules that hold it to a table."""
        return None

    def describe_tokenizer(self, context: "Context") -> Tokenizer | None:
        """None if no tokenizer is a concern of this manifest."""
        settings = context.model_settings(self)
        return Tokenizer.from_settings(settings) if settings else None

    def aspects(self, context: "Context") -> Iterator[Aspect]:
        """What `--against` compares besides the tensors. No other run asks for it."""
        yield from setting_aspects(context.model_settings(self) or ModelSettings())
        yield from block_aspects(self.blocks)

    def kept_aspects(self, own: Aspects, source: Aspects, context: "Context") -> Iterable[Aspect]:
        """Those of its own that a faithful conversion shares with its source, spelled as there."""
        cause = "It is not known which settings the format keeps"
        context.skip(COMPARISON, cause, "comparisons of settings with the source")
        return ()

    def state_dict(self, context: "Context") -> StateDict | None:
        """For the rules that hold a checkpoint against its `quantization_config`."""
        return None

    def packed_weights(self, context: "Context") -> Sequence[PackedWeight]:
        """The weights that are split up in the format's own way, and not by a known quantizer."""
        return ()

    def siblings(self, context: "Context") -> Inventory:
        """The entries to compare across layers. A part leaves that to the whole model."""
        if self.layered:
            return Inventory([self.item(tensor) for tensor in self.layered], complete=self.complete)
        inventory = context.inventory(self)
        return inventory if inventory.scope == "model" else Inventory(())

    def traits(self, item: Item, context: "Context") -> Mapping[str, Trait]:
        """By name, what one of `siblings` shares with the others besides its shape and dtype."""
        return {}

    def magnitude(self, item: Item) -> float | None:
        """A positive number of one of `siblings`, of which theirs should not be a far multiple."""
        return None

    def variants(self, context: "Context") -> list[list[Variant]]:
        """The graphs of the inventory that are variants of each other, in groups."""
        return []

    def rank_files(self, context: "Context") -> list[str]:
        """The files of its distributed run, its own included. They have the same `siblings`."""
        return []

    def sets_apart(self, name: str, context: "Context") -> bool:
        """Whether its settings explain why a tensor is absent, or unlike that of other layers."""
        return False

    def file_of(self, tensor: Tensor, context: "Context") -> str | None:
        """The neighbour that a tensor's paths lie in, when it is not the manifest itself."""
        return None

    def tally(self, context: "Context") -> Tally:
        """What else shows whether a tensor is lost, which `--fix` must rule out."""
        return Tally()

    def item(
        self,
        tensor: Tensor,
        shard: Shard | None = None,
        encoding: Encoding | None = None,
        file: str | None = None,
    ) -> Item:
        """What the views say of a tensor. `shard` is the range of one file that holds it."""
        shape: Dimensions | None = tensor.shape
        if tensor.shape and min(tensor.shape) < 0:
            shape = tuple(None if size < 0 else size for size in tensor.shape)
        dtype = self.dtypes.get(tensor.dtype) if tensor.dtype else None
        stored = DTYPES[tensor.stored_as] if tensor.stored_as else dtype
        nbytes = tensor.nbytes
        if nbytes is None and stored and (elements := count_elements(shape)) is not None:
            nbytes = stored.nbytes(elements)
        if encoding and encoding.scale is None and encoding.zero_point is None:
            encoding = None
        payload = shard.files[0] if shard else None
        start = shard.start + tensor.offset if shard and tensor.offset is not None else None
        return Item(
            name=tensor.name,
            role=self.role,
            written=tensor,
            shape=shape,
            dtype=dtype,
            nbytes=nbytes,
            encoding=encoding,
            payload=payload,
            start=start,
            file=file,
        )


class Orphan(Model):
    """The model of a companion that implies a manifest, when its folder has none."""


class Neighbours(Protocol):
    """Cached, read-only access to the files around a manifest.

    Names are relative to the manifest's folder and match in exact case. Whatever lies outside
    the checked tree counts as missing, and only regular files are opened.
    """

    #: True if every read is a request.
    is_remote: bool

    def names(self, folder: str = "") -> frozenset[str]:
        """What a folder holds."""

    def parents(self) -> list[str]:
        """The prefixes "../", "../../" and so on, as far as the checked tree goes."""

    def companion(self, name: str) -> str:
        """A name with its suffix in the letter case that the folder has it in.

        `data` and `model` apply this themselves.
        """

    def companions(self, declared: Sequence[Companion]) -> list[str]:
        """The files that are declared by name, or were parsed for this manifest. No manifests."""

    def recorded_checksums(self, name: str) -> list[RecordedChecksum]:
        """What the source, `SHA256SUMS` and the Hub's client say of a file. It is not hashed."""

    def claimed(self) -> frozenset[str]:
        """The payloads that the manifests of the folder name."""

    def state(self, name: str) -> FileState:
        """Whether a file is there, and its size."""

    def read(self, name: str, start: int, length: int) -> bytes:
        """Up to `length` bytes of a file."""

    def stream_groups(
        self, label: str, groups: Sequence[Sequence[ByteRange]], consume: Callable[[int, Chunks], T]
    ) -> list[T]:
        """Call `consume` with each group's number and its stream, in several threads at once.

        A stream yields each chunk with the index of its range. A chunk is valid until the next.
        Progress is shown under `label`, unless that is empty.
        """

    def whole(self, name: str, check: str) -> bytes | None:
        """A companion that a rule parses by itself, or None. Skips are recorded as in `data`."""

    def data(self, name: str, check: str) -> Any:
        """A parsed JSON or YAML file, or None.

        A file that does not parse is reported. One that is unreadable or a pointer is recorded
        as the skipped check `check`.
        """

    def validate(self, companion: Companion) -> list[Path]:
        """Hold a file that `data` has read to its declaration, and return the faulty paths.

        Violations, repeated keys and a byte-order mark are reported. Call it once the file is
        known to be this model's, since other tools may use its name.
        """

    def model(self, name: str, check: str) -> Model | None:
        """The model of another manifest, in any dialect. Failures are handled as in `data`."""

    def peek(self, name: str) -> Model | None:
        """Like `model`, for a manifest whose failures are no concern of this one."""

    def context_of(self, model: object) -> "Context | None":
        """The context of a model that `model` has returned."""

    def unshared_problems(self, first: str, second: str, stage: int) -> list[Problem]:
        """What the stages before `stage` find in only one of two manifests that should match.

        Each has its severity. This checks both anew, without their values, so ask only once the
        two are known to differ.
        """

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute a value once for all the manifests of this folder."""


class Context:
    def __init__(
        self,
        name: str,
        data: Any,
        neighbours: Neighbours,
        *,
        invalid: Iterable[Path],
        skips: list[Skip],
        payloads: PayloadMode,
        deep: bool,
        companions: Sequence[Companion] = (),
        doubts: Doubts | None = None,
        strict: bool = False,
        may_sample: bool = False,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        #: The manifest's file name, without its folder.
        self.name = name
        self.data = data
        self.neighbours = neighbours
        self.deep = deep
        #: Set by whoever samples the values, for the summary.
        self.has_sampled = False
        self._may_sample = may_sample
        #: What the configuration holds for rules, by its key.
        self.settings = settings or {}
        self._strict = strict
        self._verified: dict[str, None] = {}
        #: Those of the manifest's dialect.
        self.companions = companions
        self._invalid = {ancestor for path in invalid for ancestor in _with_ancestors(path)}
        self._reported: set[Hashable] = set(self._invalid)
        self._skips = skips
        self._payloads = payloads
        #: Whether `--against` has found something to compare with, readable or not.
        self._is_paired = False
        self._earlier: Inventory | None = None
        self._changed_aspects: Sequence[AspectChange] = ()
        self._source: SourceModel | None = None
        self._adopted_skips = 0
        self._doubts = doubts or Doubts()
        #: Each result keeps its model alive, whose id is a part of the key.
        self._derived: dict[object, tuple[object, Remembered[Any]]] = {}

    @property
    def payloads(self) -> PayloadMode:
        if self._payloads == "skip":
            self._doubts.add("payloads")
        return self._payloads

    @property
    def strict(self) -> bool:
        """Whether the folder must be complete. In a repository, a partial one is normal."""
        if not self._strict:
            self._doubts.add()
        return self._strict

    @property
    def may_sample(self) -> bool:
        """Whether some values may be read without `--deep`. Either way, others go unread."""
        self._doubts.add()
        return self._may_sample

    @property
    def earlier(self) -> Inventory | None:
        """The model as it was in the version that `--against` names, if it is compared."""
        if self._earlier is None or not self._earlier.complete:
            self._doubts.add()
        return self._earlier

    @property
    def source(self) -> "SourceModel | None":
        """What the model was converted from, if it is held against that."""
        if self._source is None or self._adopted_skips:
            self._doubts.add()
        return self._source

    @property
    def changed_aspects(self) -> Sequence[AspectChange]:
        """The settings, tokenizer and templates that differ from those of that version."""
        is_compared = self._earlier is not None or self._source is not None
        if not is_compared or COMPARISON in self._doubts.checks:
            self._doubts.add()
        return self._changed_aspects

    def valid(self, at: Path) -> bool:
        """Whether the value at a path, and all inside it, passed the schema."""
        return at not in self._invalid

    def get(self, at: Path, default: Any = None) -> Any:
        """The value at a path if it is there and valid."""
        return value_at(self.data, at, default) if self.valid(at) else default

    def members(self, at: Path) -> dict[str, Any]:
        """The object at a path, valid or not. Empty if there is none."""
        value = value_at(self.data, at)
        return value if isinstance(value, dict) else {}

    def elements(self, at: Path) -> list[Any]:
        """The array at a path, valid or not. Empty if there is none."""
        value = value_at(self.data, at)
        return value if isinstance(value, list) else []

    def reported(self, *places: Hashable) -> bool:
        """Whether an earlier stage found a fault at or inside one of these paths, or covers it."""
        if self._reported.isdisjoint(places):
            return False
        self._doubts.add()
        return True

    def skip(self, check: str, cause: str, what: str) -> None:
        """State a check that could not run: "<cause> for 2 model files, so their <what>..."."""
        self._skips.append(Skip(check, cause, what))
        self._doubts.add(check)

    def verified(self, what: str) -> None:
        """State, for `-v`, what the model was held against: "290 tensors against config.json"."""
        self._verified[what] = None

    def derive(self, analysis: Callable[[M, "Context"], T], model: M) -> T:
        """Run an analysis that several rules share, once for each model.

        A model from `neighbours.model` is analysed in its own context.
        """
        key = analysis, id(model)
        if key not in self._derived:
            self._derived[key] = model, Remembered(lambda: self._run(analysis, model), self._doubts)
        result: T = self._derived[key][1].recall(self._doubts)
        return result

    def _run(self, analysis: Callable[[M, "Context"], T], model: M) -> T:
        other = self.neighbours.context_of(model)
        if other is None or other is self:
            return analysis(model, self)
        doubts_before = other._doubts.count
        result = other.derive(analysis, model)
        if other._doubts.count > doubts_before:
            self._doubts.add()
        return result

    def inventory(self, model: Model) -> Inventory:
        """The tensors of this manifest's model, or of a neighbour's model."""
        return self.derive(_take_inventory, model)

    def model_settings(self, model: Model) -> ModelSettings | None:
        """What the model's config says, in the same terms for every dialect."""
        return self.derive(type(model).read_settings, model)

    def fidelity(self, model: Model) -> Fidelity:
        """How far the model's weights lie from those of `source`."""
        return self.derive(type(model).compare_with_source, model) if self.source else Fidelity()

    def _restart(self) -> None:
        """Forget what rules have found, so that a loaded manifest can be checked again."""
        self._reported = set(self._invalid)
        self._derived = {}

    def _adopt_skips(self) -> None:
        """What could not be read of the source was not checked in this model."""
        skips = self._source.context._skips if self._source else []
        for check, cause, what in skips[self._adopted_skips :]:
            self.skip(check, f"In the source, {cause}", what)
        self._adopted_skips = len(skips)

    def _finish_stage(self, problems: Iterable[Problem]) -> None:
        for problem in problems:
            for place in problem.covers if problem.file else (problem.at, *problem.covers):
                self._reported.update(
                    _with_ancestors(place) if isinstance(place, tuple) else [place]
                )


class SourceModel(NamedTuple):
    model: Model
    context: Context
    #: Its path or address, for messages.
    label: str
    #: True if every read is a request.
    is_remote: bool = False


def _with_ancestors(path: Path) -> Iterator[Path]:
    return (path[:length] for length in range(len(path) + 1))


def _take_inventory(model: Model, context: Context) -> Inventory:
    inventory = model.inventory(context)
    return inventory if context.valid(()) else inventory._replace(complete=False)
