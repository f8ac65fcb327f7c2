"""House rules over the inventory, which a configuration declares."""
