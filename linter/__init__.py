"""qlint checks a model's files against each other. Plugins use `qlint.api`."""

from qlint.version import __version__ as __version__

# The command can handle Ctrl-C only once this module has run, so it imports no more up front.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from qlint.library import (
        CheckedFile,
        Edit,
        Finding,
        RelatedPlace,
        Report,
        UsageError,
        lint,
        show,
    )
    from qlint.showing.results import Change, ModelSummary, Overview, SettingChange, TensorSummary

__all__ = ["CheckedFile", "Edit", "Finding", "RelatedPlace", "Report", "UsageError", "lint"]
__all__ += ["Change", "ModelSummary", "Overview", "SettingChange", "TensorSummary", "show"]

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'qlint' has no attribute {name!r}")
        from qlint import library

        if name in library.__all__:
            return getattr(library, name)
        from qlint.showing import results

        return getattr(results, name)
