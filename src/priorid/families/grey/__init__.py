"""Grey boxes: the user's equations, traced once and then run as data."""
