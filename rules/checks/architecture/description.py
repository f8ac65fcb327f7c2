"""How a dialect tells the architecture rules what a model claims to be."""

from qlint.api import Context, Description, Key, Model, ModelSettings, Path, Setting
from qlint.rules.checks.settings.reading import table_names

#: The name of the skipped check.
CHECK = "architecture"


def skip_architecture(context: Context, cause: str) -> None:
    context.skip(CHECK, cause, "architecture checks")


def description_of(model: Model, context: Context) -> Description | None:
    return context.derive(_describe, model)


def _describe(model: Model, context: Context) -> Description | None:
    if description := model.describe_architecture(context):
        return description
    settings = context.model_settings(model)
    if settings is None or settings.scheme is None or settings.model_type is None:
        return None
    written = _by_table_name(settings, settings.scheme)

    def place(key: Key) -> Path:
        return written[key[-1]].at if key and key[-1] in written else ()

    def label(key: Key) -> str:
        return written[key[-1]].key if key[-1] in written else key[-1]

    return Description(
        settings.scheme,
        settings.model_type.value,
        {name: setting.value for name, setting in written.items()},
        file=settings.model_type.file,
        place=place,
        label=label,
        is_quantized=context.inventory(model).quantization is not None,
        is_partial=True,
    )


def _by_table_name(settings: ModelSettings, scheme: str) -> dict[str, Setting]:
    names = table_names(scheme)
    return {
        name: setting
        for field, setting in settings.by_field().items()
        if isinstance(setting, Setting)
        for name in names.get(field, ())
    }
