"""What a model claims to be, for the rules that hold it to a table."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from qlint.api.paths import Path
from qlint.api.problems import Severity

#: The keys that lead to a setting, from the root of `Description.settings`.
Key = tuple[str, ...]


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
