"""Disturbance models, and the estimator that chooses one for any parametric plant."""
