"""Gain, time constants and dead time."""
