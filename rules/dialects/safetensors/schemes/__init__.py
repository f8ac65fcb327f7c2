"""How each quantizer stores a weight: `quantizers.toml` has the names, and the modules the shapes.

K counts a module's inputs, and N its outputs.
"""
