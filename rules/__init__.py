"""What qlint knows: file formats in `dialects`, and what holds for any format in `checks`."""
