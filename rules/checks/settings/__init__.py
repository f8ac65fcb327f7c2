"""A model's settings, against each other and against its tensors."""

#: A rule of this topic needs one of these views, unless it names its own.
VIEWS = ("read_settings",)
#: The topic is not even imported for a model that has none of these.
NEEDS = ("read_settings", "saved_folder")
