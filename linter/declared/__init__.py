"""The model of a dialect that a configuration declares."""
