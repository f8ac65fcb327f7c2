"""Reading the containers that several formats use."""
