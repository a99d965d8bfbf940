"""The calling convention that the interpreter and compiled programs share: entry points, arguments and parameters."""

from irnb.abi.entry import entry_point, entry_points
from irnb.abi.parameters import Parameters, initial_globals
from irnb.abi.signature import Signature
from irnb.abi.slots import Slot

__all__ = ["Parameters", "Signature", "Slot", "entry_point", "entry_points", "initial_globals"]
