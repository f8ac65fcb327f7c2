"""JSON Schema validation, reported in plain words."""
