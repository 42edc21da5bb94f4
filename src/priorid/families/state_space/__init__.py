"""Linear and nonlinear state space."""
