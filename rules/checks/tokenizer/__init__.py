"""A tokenizer against the model that it ships with."""

#: A rule of this topic needs one of these views, unless it names its own.
VIEWS = ("describe_tokenizer", "read_settings")
#: The topic is not even imported for a model that has none of these.
NEEDS = ("describe_tokenizer", "read_settings")
