"""Prediction-error models with prior knowledge, after Johansen (1998)."""

from priorid.pem.criteria import Criteria
from priorid.pem.disturbance.noise import Noise
from priorid.pem.fitting import StoppedShortWarning
from priorid.pem.narx.base import NarxModel, NarxStructure
from priorid.pem.parametric import ParametricModel
from priorid.pem.priors.base import Prior
from priorid.pem.priors.custom import Equality, Inequality
from priorid.pem.priors.gain import FrequencyResponse, StaticGain
from priorid.pem.priors.integrating import Integrating
from priorid.pem.priors.named import Bounds, Fixed, LinearConstraint, NearValues, Sign
from priorid.pem.priors.near_model import NearModel
from priorid.pem.priors.ridge import Ridge
from priorid.pem.priors.shape import Convex, Monotone
from priorid.pem.priors.smooth import Smooth, SmoothImpulse, SmoothRegimes
from priorid.pem.priors.stable import Stable
from priorid.pem.priors.steady_state import SteadyState
from priorid.pem.structure import Flag, Structure

__all__ = [
    "Bounds",
    "Convex",
    "Criteria",
    "Equality",
    "Fixed",
    "Flag",
    "FrequencyResponse",
    "Inequality",
    "Integrating",
    "LinearConstraint",
    "Monotone",
    "NarxModel",
    "NarxStructure",
    "NearModel",
    "NearValues",
    "Noise",
    "ParametricModel",
    "Prior",
    "Ridge",
    "Sign",
    "Smooth",
    "SmoothImpulse",
    "SmoothRegimes",
    "Stable",
    "StaticGain",
    "SteadyState",
    "StoppedShortWarning",
    "Structure",
]
