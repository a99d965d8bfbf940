"""The calling convention that the interpreter and compiled programs share: entry points, arguments and parameters."""

from irnb.abi.entry import entry_point, entry_points
from irnb.abi.parameters import Parameters, initial_globals
from irnb.abi.signature import Signature
from irnb.abi.slots import Slot
from irnb.abi.weights import with_weights

__all__ = ["Parameters", "Signature", "Slot", "entry_point", "entry_points", "initial_globals", "with_weights"]
