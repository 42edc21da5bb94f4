"""Parametric models as CasADi functions, and through those as C and FMUs."""

from priorid.control.export.c_source import to_c
from priorid.control.export.fmu import to_fmu
from priorid.control.export.functions import to_casadi

__all__ = ["to_c", "to_casadi", "to_fmu"]
