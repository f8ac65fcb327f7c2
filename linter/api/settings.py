"""A model's settings in one vocabulary, and the architecture that they claim."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from qlint.api.paths import Path
from qlint.api.problems import Severity

#: The keys that lead to a setting, from the root of `Description.settings`.
Key = tuple[str, ...]


class Setting(NamedTuple):
    """A value, and where it is written."""

    value: Any
    at: Path
    #: The neighbour that `at` lies in, when it is not the manifest itself.
    file: str | None = None

    @property
    def key(self) -> str:
        """Its name in its own file, for messages."""
        return next(step for step in reversed(self.at) if isinstance(step, str))


class ModelSettings(NamedTuple):
    """Of a model with several towers, the text model's. Pass fields by keyword.

    A setting is None if it is absent, or not of its type. Sizes are positive integers.
    """

    model_type: Setting | None = None
    layers: Setting | None = None
    #: The layers for multi-token prediction, which follow the counted ones.
    extra_layers: Setting | None = None
    width: Setting | None = None
    feed_forward: Setting | None = None
    heads: Setting | None = None
    kv_heads: Setting | None = None
    head_size: Setting | None = None
    #: Set for latent attention, which has no key-value heads.
    latent_rank: Setting | None = None
    experts: Setting | None = None
    experts_used: Setting | None = None
    vocabulary: Setting | None = None
    context_length: Setting | None = None
    rope_base: Setting | None = None
    #: The width of the rope tables, for a runtime that is handed them.
    rope_size: Setting | None = None
    epsilon: Setting | None = None
    #: Whether the output head is the token embedding.
    tied: Setting | None = None
    #: One setting for each id, wherever it is written.
    start_ids: Sequence[Setting] = ()
    end_ids: Sequence[Setting] = ()
    padding_ids: Sequence[Setting] = ()
    #: The other parts that the config describes, such as a vision encoder.
    towers: Sequence["ModelSettings"] = ()
    #: Whose tensor names the model uses, such as "transformers". With `model_type` it chooses the
    #: architecture's table, for a model that has no `describe_architecture`.
    scheme: str | None = None
    #: Replaces the rules' severity, where the loader may read the settings in its own way.
    severity: Severity | None = None
    #: True if the loader refuses a negative epsilon, where others compute with it.
    checks_epsilon: bool = False

    def by_field(self) -> dict[str, Any]:
        """The settings themselves, without the fields that say how to read them."""
        others = ("towers", "scheme", "severity", "checks_epsilon")
        return {field: value for field, value in self._asdict().items() if field not in others}


class SavedFolder(NamedTuple):
    """Where the files lie that were saved with a model: its config, its processor and the like."""

    #: Such as "../", for a model that was exported into a folder below them.
    folder: str = ""
    #: The file there that has the `model_type`.
    config: str = "config.json"
    #: Where that file keeps the other settings.
    within: Path = ()
    #: True if the config is for another loader than transformers, which has names of its own.
    is_foreign: bool = False


class Shown(NamedTuple):
    """The value of a setting that a tensor, or an input or output of a graph, shows."""

    size: int
    #: What shows it, for messages: 'the output "logits"'.
    by: str
    #: Its place in the manifest. Without one, a mismatch is reported at the setting.
    at: Path | None = None
    #: For the finding, if the setting differs.
    severity: Severity | None = None
    subject: str | None = None


class Doubt(NamedTuple):
    """A reason why a healthy model may be laid out differently from its table."""

    #: As the cause of a skipped check: "The model brings its own code".
    reason: str
    #: For the faults that are still reported.
    severity: Severity = "warning"
    #: True if whole kinds of tensors may be left out or reshaped, and not only added or renamed.
    drops_tensors: bool = False
    #: A regular expression for the tensors that it keeps even so, under the table's names.
    keeps: str | None = None


class Description(NamedTuple):
    #: The folder of `tables/` that knows these tensor names: "transformers", for one.
    scheme: str
    #: The table's name.
    architecture: str
    #: Plain values, under the keys that the table uses.
    settings: Mapping[str, Any]
    #: The neighbour that holds the settings. None if it is the manifest itself.
    file: str | None = None
    #: Where a setting is written in that file, or would be. `()` asks for the settings' root.
    place: Callable[[Key], Path] = tuple
    #: A setting's name in messages.
    label: Callable[[Key], str] = ".".join
    #: The classes that the model says it was saved from, which choose its head.
    classes: Sequence[str] = ()
    #: False if the model is used without the head of its class.
    needs_head: bool = True
    #: True if a quantizer may have added tensors, or renamed weights, unknown to the inventory.
    is_quantized: bool = False
    doubt: Doubt | None = None
    #: True if the config may hold more than `settings`, so that the table's defaults prove nothing.
    is_partial: bool = False
    #: Settings whose values are reported as invalid, so that nothing follows from them.
    invalid: Collection[Key] = ()
    #: Settings that other loaders take from elsewhere. A fault that one explains is a warning.
    disputed: Collection[Key] = ()


#: By field of `ModelSettings`. A setting is right if it equals any size that is shown for it.
ShownSizes = Mapping[str, Sequence[Shown]]
