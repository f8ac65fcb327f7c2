"""Weights that a quantizer has packed, against its settings."""
