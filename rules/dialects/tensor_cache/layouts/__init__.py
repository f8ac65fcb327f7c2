"""How each kind of preset stores a quantized weight."""
