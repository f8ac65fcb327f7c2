"""A JSON Schema for each dialect, and for what qlint itself stores."""
