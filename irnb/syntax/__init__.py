"""The parser and the printer, both driven by one format string per op."""

from irnb.syntax.parser import parse_module
from irnb.syntax.printer import print_module, print_op

__all__ = ["parse_module", "print_module", "print_op"]
