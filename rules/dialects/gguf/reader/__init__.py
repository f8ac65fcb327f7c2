"""The reader. It is a package of its own so that listing the rules does not import it."""
