"""The data files that a manifest names."""

#: A rule of this topic needs one of these views, unless it names its own.
VIEWS = ("payloads",)
