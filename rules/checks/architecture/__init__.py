"""A model's tensors against those that its settings imply."""
