"""Direct Weight Optimization (Roll, Nazin and Ljung, 2005)."""

from priorid.dwo.blend import Blend
from priorid.dwo.estimator import DWO
from priorid.dwo.function_class import FunctionClass
from priorid.dwo.hybrid.model import Corrected, HybridModel
from priorid.dwo.model import DwoModel
from priorid.dwo.online import Learner
from priorid.dwo.query import Estimates, Query

__all__ = [
    "DWO",
    "Blend",
    "Corrected",
    "DwoModel",
    "Estimates",
    "FunctionClass",
    "HybridModel",
    "Learner",
    "Query",
]
