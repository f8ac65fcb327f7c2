"""Writing to the standard streams, whatever state they are in."""

import contextlib
import os
import sys
import time
from typing import TextIO

from qlint.api.wording import defused, printable, readable, shorten
from qlint.errors import UsageError, reason


def _write(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(defused(text).encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError:
        # Python flushes again on exit, and would print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


def write_report(text: str) -> None:
    """A reader that has gone, as after `| head`, changes nothing about the result."""
    try:
        if sys.stdout:
            _write(sys.stdout, text)
    except BrokenPipeError:
        pass
    except OSError as error:
        raise UsageError(f"cannot write to standard output: {reason(error)}") from None


def write_status(text: str, end: str = "\n") -> None:
    with contextlib.suppress(OSError):
        if sys.stderr:
            _write(sys.stderr, text + end)


def complain(message: str) -> None:
    write_status(f"qlint: error: {readable(message)}")


def announce_download(place: str, size: int) -> None:
    from qlint.showing.page import bytes_text

    write_status(
        f"--deep will read {bytes_text(size)} from {printable(place)}, and store none of it."
    )


def is_terminal(stream: TextIO | None) -> bool:
    return bool(stream and stream.isatty()) and os.environ.get("TERM") != "dumb"


def wants_color(choice: str) -> bool:
    if choice != "auto":
        return choice == "always"
    return not os.environ.get("NO_COLOR") and is_terminal(sys.stdout)


class ProgressBar:
    """One line on standard error, erased when the work is done."""

    _WIDTH = 20
    _SECONDS_BETWEEN_DRAWS = 0.1

    def __init__(self) -> None:
        self._drawn_at = 0.0

    def __call__(self, label: str, done: int, total: int) -> None:
        if self._drawn_at and done >= total:
            self._drawn_at = 0.0
            write_status("\r\x1b[K", end="")
        elif done < total and time.monotonic() - self._drawn_at >= self._SECONDS_BETWEEN_DRAWS:
            self._drawn_at = time.monotonic()
            bar = ("#" * (self._WIDTH * done // total)).ljust(self._WIDTH, "-")
            amount = f"{100 * done // total:3}% of {total >> 20} MiB"
            write_status(f"\r[{bar}] {amount} {shorten(printable(label), 36)}\x1b[K", end="")
