"""The files that make up a model, and their names."""

#: The topic is not even imported for a model that has none of these.
NEEDS = ("required companions", "saved_folder")
