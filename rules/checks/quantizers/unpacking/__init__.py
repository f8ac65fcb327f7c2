"""A checkpoint's weights as numbers. These modules import numpy, so import them late."""
