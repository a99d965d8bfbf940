"""The parser and the printer, both driven by one format string per op."""

from irnb.syntax.files import parse_module
from irnb.syntax.printer import print_module, print_op
from irnb.syntax.text import clean, decode, read_abridged, read_source, split_sources

__all__ = [
    "clean",
    "decode",
    "parse_module",
    "print_module",
    "print_op",
    "read_abridged",
    "read_source",
    "split_sources",
]
