"""`--show`: what a model holds, and how it differs from an earlier version."""
