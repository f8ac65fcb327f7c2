"""Whole-process comparisons of qlint with other tools. Run `python -m benchmarks`."""
