"""From the paths that the user named to the files worth reading."""
