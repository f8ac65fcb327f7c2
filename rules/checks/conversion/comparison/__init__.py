"""Pairing weights with their source, testing them, and naming what went wrong."""

#: They import numpy, and so are imported only where they are needed.
HEAVY = (
    "by_name",
    "by_value",
    "causes",
    "findings",
    "matrices",
    "run",
    "samples",
    "smoothing",
    "source",
    "tables",
)
