"""Scales, zero points, blocks and calibrated ranges."""
