"""A model's tensors against those that its settings imply."""

#: A rule of this topic needs one of these views, unless it names its own.
VIEWS = ("describe_architecture",)
#: The topic is not even imported for a model that has none of these.
NEEDS = ("describe_architecture", "loaded_as")
