"""Weights that a quantizer has packed, against its settings."""

#: A rule of this topic needs one of these views, unless it names its own.
VIEWS = ("state_dict",)
#: The topic is not even imported for a model that has none of these.
NEEDS = ("state_dict", "packed_weights")
