"""With `--against`: a conversion's weights against those of the checkpoint that it came from."""

#: A rule of this topic needs one of these views, unless it names its own.
VIEWS = ("compare_with_source",)
#: The topic is not even imported for a model that has none of these.
NEEDS = ("compare_with_source",)

#: The rules that report a difference.
DIFFERS, NOT_CONVERTED = "weight-differs-from-source", "weight-not-converted"
