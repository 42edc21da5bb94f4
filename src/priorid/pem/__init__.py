"""Prediction-error models with prior knowledge, after Johansen (1998)."""

from priorid.pem.criteria import Criteria
from priorid.pem.disturbance.noise import Noise
from priorid.pem.fitting import StoppedShortWarning
from priorid.pem.parametric import ParametricModel
from priorid.pem.priors.base import Prior
from priorid.pem.priors.custom import Equality, Inequality
from priorid.pem.priors.gain import FrequencyResponse, StaticGain
from priorid.pem.priors.named import Bounds, Fixed, LinearConstraint, NearValues, Sign
from priorid.pem.priors.near_model import NearModel
from priorid.pem.priors.ridge import Ridge
from priorid.pem.priors.shape import Convex, Monotone
from priorid.pem.priors.smooth import Smooth, SmoothImpulse, SmoothRegimes
from priorid.pem.priors.stable import Stable
from priorid.pem.priors.steady_state import SteadyState
from priorid.pem.ranking import Ranking, rank
from priorid.pem.structure import Structure
from priorid.pem.structures.arx import ARMAX, ARX, FIR
from priorid.pem.structures.basis import BasisNARX
from priorid.pem.structures.local_linear import LocalLinear
from priorid.pem.structures.neural import NeuralNARX
from priorid.pem.structures.polynomial import PolynomialNARX

__all__ = [
    "ARMAX",
    "ARX",
    "FIR",
    "BasisNARX",
    "Bounds",
    "Convex",
    "Criteria",
    "Equality",
    "Fixed",
    "FrequencyResponse",
    "Inequality",
    "LinearConstraint",
    "LocalLinear",
    "Monotone",
    "NearModel",
    "NearValues",
    "NeuralNARX",
    "Noise",
    "ParametricModel",
    "PolynomialNARX",
    "Prior",
    "Ranking",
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
    "rank",
]
