"""One package for each topic: the rules that hold in any format, with their analysis."""
