"""Pairing weights, testing them and naming causes. This imports numpy, so import it late."""
