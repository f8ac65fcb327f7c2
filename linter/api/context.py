"""What a model builder or a rule knows besides the model."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from qlint.api.doubts import Doubts, Remembered
from qlint.api.inventory import Inventory
from qlint.api.model import Model
from qlint.api.neighbours import Neighbours, PayloadMode
from qlint.api.paths import Path, value_at
from qlint.api.problems import Problem, Skip

M = TypeVar("M")
T = TypeVar("T")


def _with_ancestors(path: Path) -> Iterator[Path]:
    return (path[:length] for length in range(len(path) + 1))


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
        header_bytes: int | None,
        doubts: Doubts | None = None,
        strict: bool = False,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        #: The manifest's file name, without its folder.
        self.name = name
        self.data = data
        self.neighbours = neighbours
        self.deep = deep
        #: What the configuration holds for rules, by its key.
        self.settings = settings or {}
        self._strict = strict
        self._verified: dict[str, None] = {}
        #: The length of the JSON header, if the data was extracted from a binary file.
        self.header_bytes = header_bytes
        self._invalid = {ancestor for path in invalid for ancestor in _with_ancestors(path)}
        self._reported: set[Hashable] = set(self._invalid)
        self._skips = skips
        self._payloads = payloads
        self._earlier: Inventory | None = None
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
    def earlier(self) -> Inventory | None:
        """The model as it was in the version that `--against` names, if it is compared."""
        if self._earlier is None or not self._earlier.complete:
            self._doubts.add()
        return self._earlier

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
        """State a check that could not run: "<cause> for 2 manifests, so their <what> were..."."""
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

    def _restart(self) -> None:
        """Forget what rules have found, so that a loaded manifest can be checked again."""
        self._reported = set(self._invalid)
        self._derived = {}

    def _finish_stage(self, problems: Iterable[Problem]) -> None:
        for problem in problems:
            for place in problem.covers if problem.file else (problem.at, *problem.covers):
                self._reported.update(
                    _with_ancestors(place) if isinstance(place, tuple) else [place]
                )


def _take_inventory(model: Model, context: Context) -> Inventory:
    inventory = model.inventory(context)
    return inventory if context.valid(()) else inventory._replace(complete=False)
