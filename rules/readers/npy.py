"""Checking a `.npy` file by its header. Its data is never read, and so never unpickled."""

import io
import warnings
from math import prod

from qlint.api import plural

HEAD_BYTES = 1 << 14


def npy_damage(head: bytes, file_size: int) -> str | None:
    from numpy.lib import format as npy

    stream = io.BytesIO(head)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            major, _ = npy.read_magic(stream)
            readers = {1: npy.read_array_header_1_0, 2: npy.read_array_header_2_0}
            shape, _, dtype = readers[2 if major == 3 else major](stream)
    except Exception:  # numpy lets the errors of Python's own parser through
        return "has no valid .npy header"
    if min(shape, default=0) < 0:
        return "has a .npy header with a negative dimension"
    declared, held = prod(shape) * dtype.itemsize, file_size - stream.tell()
    if held < declared and not dtype.hasobject:  # objects are pickled, to no known size
        amount = declared if declared < 2**64 else "more than any file holds"
        return f"holds {plural(held, 'byte')} of data, but its own header declares {amount}"
    return None
