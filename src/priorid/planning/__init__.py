"""The design of the next test."""

from priorid.planning.design import design
from priorid.planning.plan import Plan

__all__ = ["Plan", "design"]
