"""Scales, zero points, blocks and calibrated ranges."""

#: A rule of this topic needs one of these views, unless it names its own.
VIEWS = ("blocks",)
