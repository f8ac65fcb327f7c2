"""With `--deep`: what the payloads hold."""

#: A rule of this topic needs one of these views, unless it names its own.
VIEWS = ("shards", "payloads")
