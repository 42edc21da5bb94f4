"""The NARX families, one to a file."""
