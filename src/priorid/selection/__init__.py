"""Choosing between structures."""
