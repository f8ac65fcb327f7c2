"""The rules that are written once, over the shared views and the inventory."""
