"""The config that was saved with a model of any format, and what its loaders are known to take."""

from functools import cache
from typing import Any, NamedTuple

from qlint.api import Context, Model, Path, Setting, value_at
from qlint.rules.checks.settings.reading import has_own_code
from qlint.rules.tables import read_data_file

#: How the names of the classes end that generate tokens.
GENERATIVE_CLASSES = ("CausalLM", "LMHeadModel", "ConditionalGeneration")


class Section(NamedTuple):
    """An object in a config file."""

    values: dict[str, Any]
    file: str
    at: Path = ()

    def setting(self, *steps: str) -> Setting:
        """Its value is None if it is not written."""
        return Setting(value_at(self.values, steps), (*self.at, *steps), self.file)

    def first(self, *keys: str) -> Setting:
        """The first of these that is written, or else the last."""
        return self.setting(next((key for key in keys if self.get(key) is not None), keys[-1]))

    def get(self, key: str, default: Any = None) -> Any:
        return self.values.get(key, default)

    def inner(self, key: str) -> "Section | None":
        values = self.get(key)
        return Section(values, self.file, (*self.at, key)) if isinstance(values, dict) else None


class SavedConfig(NamedTuple):
    root: Section
    model_type: str
    folder: str
    is_foreign: bool

    def has_class(self, *endings: str) -> bool:
        classes = self.root.get("architectures")
        return isinstance(classes, list) and any(str(name).endswith(endings) for name in classes)


@cache
def loader_table() -> dict[str, Any]:
    return read_data_file("loaders.toml")


@cache
def transformers_table() -> dict[str, Any]:
    return read_data_file("transformers-names.toml")


@cache
def known_names(kind: str, group: str = "names") -> frozenset[str]:
    return frozenset(transformers_table()[group][kind].split())


def read_section(context: Context, file: str) -> Section | None:
    values = context.neighbours.data(file, "config")
    return Section(values, file) if isinstance(values, dict) else None


def saved_config(model: Model, context: Context) -> SavedConfig | None:
    """None unless transformers has the model's code. Use it through `context.derive`."""
    saved = model.saved_folder(context)
    config = read_section(context, saved.folder + saved.config) if saved else None
    if saved is None or config is None or has_own_code(config.values):
        return None
    model_type, values = str(config.get("model_type")), value_at(config.values, saved.within)
    if not isinstance(values, dict) or model_type not in known_names("model_types"):
        return None
    root = Section(values, config.file, saved.within)
    return SavedConfig(root, model_type, saved.folder, saved.is_foreign)
