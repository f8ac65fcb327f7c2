"""An entry against its counterparts in other layers, ranks and variants."""

#: A rule of this topic needs one of these views, unless it names its own.
VIEWS = ("tensors", "inventory", "layered")
