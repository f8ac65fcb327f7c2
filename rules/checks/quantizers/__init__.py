"""Weights that a quantizer has packed, against its settings."""

#: A rule of this topic needs one of these views, unless it names its own.
VIEWS = ("state_dict",)
