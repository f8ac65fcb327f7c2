"""A model's settings, against each other and against its tensors."""
