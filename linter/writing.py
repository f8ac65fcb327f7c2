"""Replacing a file so that it is either whole and old, or whole and new, or adding to a stream."""

import contextlib
import errno
import os
import re
import signal
import stat
import threading
from collections.abc import Iterator

from qlint.sources.disk import Disk
from qlint.sources.paths import folder_of

_STOP_SIGNALS = [
    each for each in signal.Signals if each.name in ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM")
]


def write_named_file(path: str, content: bytes) -> None:
    """Write a report or a baseline. The checked tree may hold a link under its name."""
    if (descriptor := stream_behind(path)) is not None:
        with open(descriptor, "wb", closefd=False) as stream:
            stream.write(content)
        return
    disk = Disk()
    tree = disk.enclosing_tree(folder_of(path))
    is_device = os.path.abspath(path).startswith("/dev/")
    if tree and not is_device and disk.leaves(path, tree):
        raise OSError(errno.EPERM, "it is a link out of the checked tree: name its target", path)
    if os.path.isfile(path) and (obstacle := disk.why_unwritable(path)):
        raise OSError(errno.EPERM, obstacle, path)
    os.makedirs(folder_of(path), exist_ok=True)
    write_atomically(path, content)


def stream_behind(path: str) -> int | None:
    """The open descriptor that a path stands for, such as 1 for /dev/stdout.

    Opening the path anew would start at the beginning of a log that the descriptor appends to.
    """
    folder, name = os.path.split(path)
    if re.fullmatch(r"[0-9]{1,9}", name) and os.path.realpath(folder) == os.path.realpath(
        "/dev/fd"
    ):
        return int(name)
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None


def write_atomically(path: str, content: bytes) -> None:
    """Keeps the file's mode, its owner where allowed, and a symlink that points at it."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        status = None
    if status and not stat.S_ISREG(status.st_mode):
        with open(path, "wb") as device:  # such as /dev/null, which must not be replaced
            device.write(content)
        return
    with _stop_signals_deferred():
        _replace(os.path.realpath(path), content, status)


@contextlib.contextmanager
def _stop_signals_deferred() -> Iterator[None]:
    """A signal mask would not do, since the signal then goes to a thread that numpy started."""
    if threading.current_thread() is not threading.main_thread():
        yield  # only the main thread may set handlers
        return
    received: list[int] = []
    handlers = {
        each: signal.signal(each, lambda number, _: received.append(number))
        for each in _STOP_SIGNALS
    }
    try:
        yield
    finally:
        for each, handler in handlers.items():
            signal.signal(each, handler)
        for number in received:
            signal.raise_signal(number)


def _replace(target: str, content: bytes, status: os.stat_result | None) -> None:
    temporary = os.path.join(os.path.dirname(target), f".qlint-{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if status:
            if hasattr(os, "chown"):
                with contextlib.suppress(OSError):
                    os.chown(temporary, status.st_uid, status.st_gid)
            os.chmod(temporary, stat.S_IMODE(status.st_mode))
        os.replace(temporary, target)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
