"""The process's entry point. It imports the engine only once Ctrl-C is taken care of."""

import gc
import io
import os
import sys

from qlint.cli import INTERRUPTED

_is_exiting = False


def run() -> None:
    try:
        _exit_on_ctrl_c()
    except KeyboardInterrupt:
        _exit_interrupted()
    _buffer_streams()
    # Parsed JSON has no cycles, so collecting while it is built only costs time.
    gc.disable()
    # No rule multiplies large matrices, and starting these threads is a quarter of numpy's import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from qlint.cli.main import main

    status = main(sys.argv[1:])
    gc.freeze()  # or Python would collect once more as it exits
    sys.exit(status)


def _buffer_streams() -> None:
    """With PYTHONUNBUFFERED, Python drops what a short write leaves. A buffer writes the rest."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if isinstance(getattr(stream, "buffer", None), io.FileIO):
            buffer = io.BufferedWriter(io.FileIO(stream.fileno(), "w", closefd=False))
            buffered = io.TextIOWrapper(buffer, stream.encoding, stream.errors, line_buffering=True)
            setattr(sys, name, buffered)
            setattr(sys, f"__{name}__", buffered)  # which keeps it open if it is redirected


def _exit_on_ctrl_c() -> None:
    """An exception would not do: finalizers and fork hooks swallow it, and imports rewrap it.

    Nothing needs unwinding. Workers watch this process, and a write holds signals back.
    """
    import signal

    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:  # as in a shell's background job
        signal.signal(signal.SIGINT, _exit_interrupted)
    # Where workers are not forked, a helper process frees their semaphores, and would say so.
    sys.warnoptions.append("ignore:resource_tracker")


def _exit_interrupted(*_: object) -> None:
    global _is_exiting
    if _is_exiting:  # a second Ctrl-C has interrupted this handler
        return
    _is_exiting = True
    try:
        may_show_progress = os.isatty(2) and os.environ.get("TERM") != "dumb"
        erase_line = b"\r\x1b[K" if may_show_progress else b""
        os.write(2, erase_line + b"qlint: interrupted\n")
    finally:
        os._exit(INTERRUPTED)
