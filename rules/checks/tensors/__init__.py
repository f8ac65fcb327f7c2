"""A tensor's own name, dtype and shape."""
