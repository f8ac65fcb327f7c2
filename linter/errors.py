"""Failures that are about the run, not about a manifest."""


class UsageError(Exception):
    """A mistake in the options, the configuration, a baseline or a plugin."""

    def __init__(self, message: str, place: str = "") -> None:
        super().__init__(message)
        #: Where in its file the mistake is, in words that reveal none of the file's text.
        self.place = place


class SourceError(UsageError):
    """A remote source has failed. It ends the run, since nothing more can be trusted."""


def reason(error: BaseException) -> str:
    """The cause of an exception in a few words, without a traceback."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror[0].lower() + error.strerror[1:]
    return f"{type(error).__name__}: {error}"
