"""What all NARX models share."""
