"""The files that make up a model, and their names."""
