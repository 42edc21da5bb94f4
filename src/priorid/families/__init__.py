"""The families of parametric models. The estimator, ``pem``, knows none of them."""

from priorid.families.chains.hammerstein_wiener import HammersteinWiener
from priorid.families.chains.wiener_hammerstein import WienerHammerstein
from priorid.families.grey.structure import GreyBox
from priorid.families.narx.arx import ARMAX, ARX, FIR
from priorid.families.narx.basis import BasisNARX
from priorid.families.narx.local_linear import LocalLinear
from priorid.families.narx.neural import NeuralNARX
from priorid.families.narx.polynomial import PolynomialNARX
from priorid.families.physical.curved import CurvedModel
from priorid.families.process.structure import ProcessModel
from priorid.families.state_space.structures import NonlinearStateSpace, StateSpace
from priorid.families.transfer.structures import BoxJenkins, OutputError, TransferFunction
from priorid.pem.structure import NAMED

__all__ = [
    "ARMAX",
    "ARX",
    "FIR",
    "NAMED",
    "BasisNARX",
    "BoxJenkins",
    "CurvedModel",
    "GreyBox",
    "HammersteinWiener",
    "LocalLinear",
    "NeuralNARX",
    "NonlinearStateSpace",
    "OutputError",
    "PolynomialNARX",
    "ProcessModel",
    "StateSpace",
    "TransferFunction",
    "WienerHammerstein",
]
