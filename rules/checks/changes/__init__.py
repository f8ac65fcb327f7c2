"""With `--against`: what has changed since an earlier version."""

#: A rule of this topic needs one of these views, unless it names its own.
VIEWS = ("inventory", "tensors")

#: It brings the engine's comparing, and so is imported only where it is needed.
HEAVY = ("inventories",)
