"""Linear filters and static curves in series."""
