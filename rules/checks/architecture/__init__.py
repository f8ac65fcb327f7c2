"""A model's tensors against those that its settings imply."""

#: A rule of this topic needs one of these views, unless it names its own.
VIEWS = ("describe_architecture",)
