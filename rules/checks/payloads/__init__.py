"""The data files that a manifest names."""
