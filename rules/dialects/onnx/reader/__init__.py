"""From a file's bytes to its parsed form. It is imported only when there is a model to read."""
