"""Holding a manifest against the model configuration that ships beside it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from qlint.analysis.shapes import without_point
from qlint.api import (
    Cause,
    Context,
    Model,
    Path,
    Problem,
    Related,
    Severity,
    Tensor,
    plural,
    value_at,
)
from qlint.rules.checks.architecture.description import description_of
from qlint.rules.checks.tensors.text_models import decoder_layers


class Difference(NamedTuple):
    config_says: str
    manifest_has: str
    at: Path
    config_at: Path
    #: The value at `config_at` that the tensors have, if one number is the whole difference.
    fits: int | None = None


class Setting(NamedTuple):
    at: Path
    value: int


def corrections_of(found: Iterable[Difference | None]) -> dict[tuple[str, ...], int]:
    """For `Description.corrections`, where a setting's key is its path in the file."""
    return {tuple(map(str, each.config_at)): each.fits for each in found if each and each.fits}


def weigh_differences(
    found: Iterable[Difference | None], model: Model, context: Context
) -> tuple[list[Difference], bool]:
    """The differences that the model's table leaves standing, and whether it confirms them."""
    differences = [
        each
        for each in found
        if each and not context.reported(Cause.setting(str(each.config_at[-1])))
    ]
    if not differences or description_of(model, context) is None:
        return differences, False
    from qlint.rules.checks.architecture.verdict import examine

    verdict = context.derive(examine, model)
    return [] if verdict.is_sound else differences, verdict.confirms_corrections


def disagreement(
    config_name: str, found: Iterable[Difference | None], severity: Severity | None = None
) -> Iterator[Problem]:
    """One problem for all the differences, since they have one cause."""
    differences = [each for each in found if each]
    if differences:
        says = " and ".join(each.config_says for each in differences)
        has = " and ".join(each.manifest_has for each in differences)
        yield Problem(
            differences[0].at,
            f"{config_name} says {says}, but the manifest has {has}",
            help="one of the two files probably belongs to another model or export",
            related=tuple(
                Related(each.config_at, each.config_says, config_name) for each in differences
            ),
            severity=severity,
            subject=config_name,
        )


def setting(config: Any, *paths: Path) -> Setting | None:
    """The first of these places that holds a positive integer."""
    values = ((at, without_point(value_at(config, at))) for at in paths)
    return next((Setting(at, n) for at, n in values if type(n) is int and 0 < n < 2**63), None)


def _text_setting(config: Any, root: Path, *keys: str) -> Setting | None:
    return setting(
        config, *((*root, *part, key) for part in (("text_config",), ()) for key in keys)
    )


def hidden_size(config: Any, root: Path = ()) -> Setting | None:
    return _text_setting(config, root, "hidden_size", "n_embd")


def layer_count_difference(
    tensors: Sequence[Tensor], config: Any, root: Path = ()
) -> Difference | None:
    declared = _text_setting(config, root, "num_hidden_layers", "n_layer")
    layers = decoder_layers(tensors)
    if not declared or not layers:
        return None
    count = max(layers) + 1
    # Layers for multi-token prediction follow the counted ones.
    extra = _text_setting(config, root, "num_nextn_predict_layers", "num_mtp_modules")
    if count in (declared.value, declared.value + (extra.value if extra else 0)):
        return None
    at = layers.get(declared.value, layers[count - 1]).name_at
    says, has = plural(declared.value, "layer"), plural(count, "layer")
    return Difference(says, has, at, declared.at, count)
