"""A tokenizer against the model that it ships with."""

#: A rule of this topic needs one of these views, unless it names its own.
VIEWS = ("describe_tokenizer", "read_settings")
