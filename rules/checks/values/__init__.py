"""What the payloads hold: a sample of it, or with `--deep` all."""

#: A rule of this topic needs one of these views, unless it names its own.
VIEWS = ("shards", "payloads")

#: They import numpy, and so are imported only where they are needed.
HEAVY = ("grids", "rows")
