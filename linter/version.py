"""The version, apart from `qlint`, so that the engine need not import its own front."""

__version__ = "0.3.0"
