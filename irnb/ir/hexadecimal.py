"""The `"0x..."` strings that hold weights: as digits in a text, or as the bytes that those spell."""

from __future__ import annotations

import binascii
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from irnb.ir import sharing
from irnb.ir.diagnostics import Error
from irnb.ir.memory import new_bytes

PIECE = 1 << 18  # digits that are read, hashed and decoded at once, so that they stay in cache
ALIGNMENT_BYTES = 4  # that open a resource, before its data


def decode_into(data: np.ndarray, pieces: Iterable[bytes]) -> None:
    """Raises ValueError unless the pieces are pairs of digits."""
    for number, piece in enumerate(pieces):
        start = number * PIECE // 2
        data[start : start + len(piece) // 2] = np.frombuffer(binascii.a2b_hex(piece), np.uint8)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Hex:
    """Hexadecimal digits, left where they lie in a text. `start` is just past the `0x`."""

    text: str
    start: int
    end: int

    def __len__(self) -> int:
        """How many bytes they spell."""
        return (self.end - self.start) // 2

    def decode(self, owner: str, skip: int = 0, count: int | None = None) -> np.ndarray:
        """The bytes from `skip` on, read-only. Digits that were decoded before, in any text, are only hashed."""
        start = self.start + 2 * skip
        end = self.end if count is None else min(self.end, start + 2 * count)

        def pieces() -> Iterable[bytes]:
            return (self.text[at : min(at + PIECE, end)].encode() for at in range(start, end, PIECE))

        try:
            if end - start <= 2 * sharing.FEWEST_BYTES:
                return np.frombuffer(binascii.a2b_hex(self.text[start:end]), np.uint8)
            if (data := sharing.find(key := tuple(map(sharing.digest, pieces())))) is None:
                decode_into(data := new_bytes((end - start) // 2), pieces())
        except ValueError:
            raise Error(f"{owner} is not valid hexadecimal") from None
        return sharing.share(key, data)

    def __str__(self) -> str:
        return self.text[self.start - 2 : self.end]


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class DecodedHex(Hex):
    """Read-only bytes, which become digits only if they are printed. `text` spells those that come before `data`."""

    data: np.ndarray

    @classmethod
    def of(cls, data: np.ndarray, alignment: str = "") -> DecodedHex:
        return cls(f"0x{alignment}", len("0x"), len("0x") + len(alignment), data)

    def __len__(self) -> int:
        return Hex.__len__(self) + self.data.size

    def decode(self, owner: str, skip: int = 0, count: int | None = None) -> np.ndarray:
        assert skip == Hex.__len__(self)
        return self.data[:count]

    def __str__(self) -> str:
        return self.text + self.data.data.hex().upper()
