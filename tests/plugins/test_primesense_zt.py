"""Validation in the 16zT decoder."""

import struct

import pytest

from smadbench_primesense.zt import DecodeError, decode_16zt

TABLE_AND_FIRST_INDEX = struct.pack("<4H", 2, 1000, 2000, 0)


def test_decode_applies_deltas_and_runs():
    # 0x56 is the deltas +1 and 0, 0xE1 is two repeats, and 0x7D is the delta -1 with padding.
    assert decode_16zt(TABLE_AND_FIRST_INDEX + b"\x56\xe1\x7d", 6).tolist() == [1000, 2000, 2000, 2000, 2000, 1000]


@pytest.mark.parametrize(
    ("payload", "message"),
    [
        (TABLE_AND_FIRST_INDEX[:5], "expected at least 8 bytes, got 5"),
        (TABLE_AND_FIRST_INDEX + b"\x56\xe1", "expected 3 pixels, got 5"),
        (TABLE_AND_FIRST_INDEX + b"\x55", "expected depth indices below 2, got 2"),
    ],
)
def test_decode_rejects_invalid_payload(payload, message):
    with pytest.raises(DecodeError, match=message):
        decode_16zt(payload, 3)
