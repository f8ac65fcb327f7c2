"""What rules of several topics, policies and `--show` work out alike.

Plugins can build on the names that are exported here. Pass an analysis to `context.derive`, so
that it runs once for a model.
"""

from qlint.analysis.names import name_pattern
from qlint.analysis.payloads import locate_payloads
from qlint.analysis.settings import settings_at
from qlint.analysis.shapes import place_of_difference
from qlint.analysis.sizes import needed_bytes
from qlint.analysis.voting import majority

__all__ = [
    "locate_payloads",
    "majority",
    "name_pattern",
    "needed_bytes",
    "place_of_difference",
    "settings_at",
]
