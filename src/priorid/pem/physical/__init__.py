"""Models with a physical structure: chains, process models, transfer functions and grey boxes."""

from priorid.pem.physical.chains.hammerstein_wiener import HammersteinWiener
from priorid.pem.physical.chains.wiener_hammerstein import WienerHammerstein
from priorid.pem.physical.curved import CurvedModel
from priorid.pem.physical.grey.structure import GreyBox
from priorid.pem.physical.process.structure import ProcessModel
from priorid.pem.physical.transfer.structures import BoxJenkins, OutputError, TransferFunction

__all__ = [
    "BoxJenkins",
    "CurvedModel",
    "GreyBox",
    "HammersteinWiener",
    "OutputError",
    "ProcessModel",
    "TransferFunction",
    "WienerHammerstein",
]
