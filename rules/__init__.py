"""The built-in rules: `common`, and one package for each dialect."""
