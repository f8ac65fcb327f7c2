"""One package for each file format: its reader, its model and the rules that only it needs."""
