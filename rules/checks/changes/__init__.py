"""With `--against`: what has changed since an earlier version."""
