"""Rational transfer functions with free coefficients, in discrete or continuous time."""
