"""An entry against its counterparts in other layers, ranks and variants."""
