"""Where tensors lie in their files, and the totals that count them."""

#: A rule of this topic needs one of these views, unless it names its own.
VIEWS = ("shards",)
