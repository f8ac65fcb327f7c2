"""A tensor's own name, dtype and shape."""

#: A rule of this topic needs one of these views, unless it names its own.
VIEWS = ("tensors",)
