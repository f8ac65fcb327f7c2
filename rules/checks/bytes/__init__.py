"""Where tensors lie in their files, and the totals that count them."""
