"""What the payloads hold: a sample of it, or with `--deep` all."""

#: A rule of this topic needs one of these views, unless it names its own.
VIEWS = ("shards", "payloads")
