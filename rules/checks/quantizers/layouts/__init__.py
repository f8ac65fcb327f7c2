"""How each quantizer stores a weight. K counts a module's inputs, and N its outputs."""
