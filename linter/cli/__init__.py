"""The `qlint` command."""
