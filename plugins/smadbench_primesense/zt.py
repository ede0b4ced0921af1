"""Vectorised decoder of OpenNI's 16zT depth codec.

A payload is a table of the depths that occur, the first pixel's index into it, and codes that change the index:

- A byte below 0xE0 holds two deltas, each 6 minus a nibble. A low nibble of 0xD is padding.
- 0xE0 to 0xFE repeat the previous pixel, twice for each count above 0xE0.
- 0xFF, or a low nibble of 0xF, is an escape. Its operand is a byte from 0x80 on, for a delta of 192 minus that byte,
  or else an absolute index in two big-endian bytes.
"""

import struct

import numpy as np

from smadbench.numerics.arrays import Ints

_NIBBLE_BIAS = 6
_PADDING_NIBBLE = 0xD
_ESCAPE_NIBBLE = 0xF
_RUN_CODE = 0xE0  # a run of length 0
_ESCAPE_CODE = 0xFF
_MIN_DELTA_OPERAND = 0x80
_OPERAND_BIAS = 192
_MAX_ESCAPE_SIZE = 3  # bytes, with the operand

# Lookup tables by byte. A byte has two slots, each with a delta and the count of pixels that it emits. The two slots
# are packed into one word, so that a single `take` fetches both.
_BYTES = np.arange(256)
_HIGH_NIBBLES = _BYTES >> 4
_LOW_NIBBLES = _BYTES & 0xF
_HAS_FIRST_DELTA = _BYTES < _RUN_CODE
_HAS_SECOND_DELTA = _HAS_FIRST_DELTA & (_LOW_NIBBLES != _PADDING_NIBBLE) & (_LOW_NIBBLES != _ESCAPE_NIBBLE)
_IS_ESCAPE = (_BYTES == _ESCAPE_CODE) | (_HAS_FIRST_DELTA & (_LOW_NIBBLES == _ESCAPE_NIBBLE))
_FIRST_DELTAS = np.where(_HAS_FIRST_DELTA, _NIBBLE_BIAS - _HIGH_NIBBLES, 0)
_SECOND_DELTAS = np.where(_HAS_SECOND_DELTA, _NIBBLE_BIAS - _LOW_NIBBLES, 0)
_FIRST_COUNTS = np.select([_HAS_FIRST_DELTA, _IS_ESCAPE], [1, 0], 2 * (_BYTES - _RUN_CODE))
_PACKED_DELTAS = np.column_stack([_FIRST_DELTAS, _SECOND_DELTAS]).astype(np.int16).view(np.int32)[:, 0]
_PACKED_COUNTS = np.column_stack([_FIRST_COUNTS, _HAS_SECOND_DELTA]).astype(np.uint8).view(np.uint16)[:, 0]


class DecodeError(ValueError):
    """A frame's payload is invalid."""


def decode_16zt(payload: bytes, pixel_count: int) -> Ints:
    """Decode one depth image.

    Parameters
    ----------
    payload
        The compressed frame.
    pixel_count
        The image's width times its height.

    Returns
    -------
    Ints
        Shape (pixel_count,), uint16 in the stream's depth unit.

    Raises
    ------
    DecodeError
        If the payload is truncated, has another pixel count, or indexes outside its table.
    """
    table_length = int.from_bytes(payload[:2], "little")
    table_end = 2 + 2 * table_length
    if len(payload) < table_end + 2:
        raise DecodeError(f"expected at least {table_end + 2} bytes, got {len(payload)}")
    depth_table = np.frombuffer(payload, "<u2", table_length, 2)
    (first_index,) = struct.unpack_from("<H", payload, table_end)
    # Encode the first pixel as an escape, and append empty runs so that no operand extends past the end.
    code_bytes = struct.pack(">BH", _ESCAPE_CODE, first_index) + payload[table_end + 2 :] + bytes([_RUN_CODE] * 2)
    deltas, pixel_counts = _expand_codes(np.frombuffer(code_bytes, np.uint8))
    if pixel_counts.sum() != pixel_count:
        raise DecodeError(f"expected {pixel_count} pixels, got {pixel_counts.sum()}")
    table_indices = deltas.cumsum(dtype=np.int16).view(np.uint16).repeat(pixel_counts)
    if table_indices.max() >= table_length:
        raise DecodeError(f"expected depth indices below {table_length}, got {table_indices.max()}")
    return depth_table.take(table_indices)


def _expand_codes(codes: Ints) -> tuple[Ints, Ints]:
    """Return the index delta and the pixel count of each slot of ``codes`` (N,), both of shape (2 N,)."""
    packed_deltas = _PACKED_DELTAS.take(codes)
    packed_counts = _PACKED_COUNTS.take(codes)
    operand_offsets = _find_operand_offsets(codes)
    is_delta = codes[operand_offsets] >= _MIN_DELTA_OPERAND
    delta_offsets = operand_offsets[is_delta]
    absolute_offsets = operand_offsets[~is_delta]
    for packed in (packed_deltas, packed_counts):  # operand bytes are not codes
        packed[operand_offsets] = 0
        packed[absolute_offsets + 1] = 0
    deltas = packed_deltas.view(np.int16)
    pixel_counts = packed_counts.view(np.uint8)
    pixel_counts[2 * operand_offsets] = 1
    deltas[2 * delta_offsets] = _OPERAND_BIAS - codes[delta_offsets].astype(np.int16)
    # Convert each absolute index to a delta from the index at the end of the preceding segment.
    absolute_indices = codes[absolute_offsets].astype(np.int16) * 256 + codes[absolute_offsets + 1]
    segment_end_indices = absolute_indices + np.add.reduceat(deltas, 2 * absolute_offsets, dtype=np.int16)
    deltas[2 * absolute_offsets] = absolute_indices - np.insert(segment_end_indices[:-1], 0, 0)
    return deltas, pixel_counts


def _find_operand_offsets(codes: Ints) -> Ints:
    """Return the offset of each escape's operand. An operand byte that has an escape's value is not an escape."""
    candidates = np.flatnonzero(_IS_ESCAPE.take(codes[:-2]))
    starts = candidates.tolist()
    stops = (candidates + 2 + (codes[candidates + 1] < _MIN_DELTA_OPERAND)).tolist()
    is_escape = [True] * len(candidates)
    # Only a candidate that closely follows another can be in the operand of one of the two preceding candidates.
    for index in (np.flatnonzero(np.diff(candidates) < _MAX_ESCAPE_SIZE) + 1).tolist():
        is_escape[index] = not (
            (is_escape[index - 1] and stops[index - 1] > starts[index])
            or (index > 1 and is_escape[index - 2] and stops[index - 2] > starts[index])
        )
    return candidates[np.array(is_escape, bool)] + 1
