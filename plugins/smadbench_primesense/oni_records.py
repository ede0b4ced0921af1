"""The container format of OpenNI's .oni files: a sequence of records that declare nodes, properties and frames."""

import struct
from array import array
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from smadbench.errors import InputError

_FILE_HEADER = struct.Struct("<4sBBHIQI")  # magic, major, minor, maintenance, build, last timestamp, last node id
_FILE_MAGIC = b"NI10"
_SUPPORTED_VERSION = (1, 0, 1)
_RECORD_HEADER = struct.Struct("<4sIIIIQ")
_RECORD_MAGIC = b"NIR\0"
_MAX_FIELDS_SIZE = 1 << 20  # bytes; the largest property, a shift-to-depth table, has 20 kB
# Record types
_INTEGER_PROPERTY = 3
_GENERAL_PROPERTY = 6
_FRAME = 10
_END = 11
_NODE_ADDED = 13

_STREAM_KINDS = {2: "depth", 3: "colour"}  # by node type


class _RecordHeader(NamedTuple):
    magic: bytes
    record_type: int
    node_id: int
    fields_size: int  # bytes, including this header
    payload_size: int
    undo_offset: int


@dataclass
class Node:
    """One stream of a file: its properties before the first frame, and an index of its frames."""

    kind: str | None  # "depth" or "colour"; None for any other sensor
    codec: bytes
    properties: dict[bytes, bytes] = field(default_factory=dict)
    timestamps_us: array[int] = field(default_factory=lambda: array("Q"))
    payload_offsets: array[int] = field(default_factory=lambda: array("Q"))
    payload_sizes: array[int] = field(default_factory=lambda: array("Q"))

    def get_integer(self, name: bytes, default: int) -> int:
        """Return an integer property, or ``default`` if it is absent."""
        return int.from_bytes(self.properties[name][:4], "little") if name in self.properties else default

    def add_frame(self, timestamp_us: int, payload_offset: int, payload_size: int) -> None:
        """Append a frame to the index, unless its timestamp does not increase."""
        if not self.timestamps_us or timestamp_us > self.timestamps_us[-1]:
            self.timestamps_us.append(timestamp_us)
            self.payload_offsets.append(payload_offset)
            self.payload_sizes.append(payload_size)


def unpack_fields(layout: str, data: bytes, location: str) -> tuple[Any, ...]:
    """Unpack the start of ``data`` with a ``struct`` format; raise InputError at ``location`` if it is too short."""
    size = struct.calcsize(layout)
    if len(data) < size:
        raise InputError(f"{location}: expected {size} bytes, got {len(data)}; copy the file again")
    return struct.unpack_from(layout, data)


def scan_nodes(path: Path) -> tuple[list[Node], bool]:
    """Index a file without reading its images.

    Parameters
    ----------
    path
        The .oni file.

    Returns
    -------
    nodes : list of Node
        The nodes, with the frames that precede the first invalid record.
    is_complete : bool
        Whether the end record was reached.
    """
    nodes: dict[int, Node] = {}
    file_size = path.stat().st_size
    with path.open("rb") as file:
        file_header = unpack_fields(_FILE_HEADER.format, file.read(_FILE_HEADER.size), f"{path.name}, header")
        if file_header[:4] != (_FILE_MAGIC, *_SUPPORTED_VERSION):
            raise InputError(f"{path.name}: expected an .oni file of version 1.0.1; record it with OpenNI 1.1 or later")
        offset = _FILE_HEADER.size
        while offset + _RECORD_HEADER.size <= file_size:
            file.seek(offset)
            header = _RecordHeader(*_RECORD_HEADER.unpack(file.read(_RECORD_HEADER.size)))
            next_offset = offset + header.fields_size + header.payload_size
            is_valid = header.magic == _RECORD_MAGIC and _RECORD_HEADER.size <= header.fields_size < _MAX_FIELDS_SIZE
            if not is_valid or next_offset > file_size:
                break
            if header.record_type == _END:
                return list(nodes.values()), True
            _apply_record(path, offset, header, file.read(header.fields_size - _RECORD_HEADER.size), nodes)
            offset = next_offset
    return list(nodes.values()), False


def _apply_record(path: Path, offset: int, header: _RecordHeader, fields: bytes, nodes: dict[int, Node]) -> None:
    """Update ``nodes`` with the record at the byte ``offset``."""
    location = f"{path.name}, byte {offset}"
    node = nodes.get(header.node_id)
    name_end = 4 + int.from_bytes(fields[:4], "little")  # a name is its length, then null-terminated text
    if header.record_type == _NODE_ADDED:
        node_type, codec = unpack_fields("<I4s", fields[name_end:], location)
        nodes[header.node_id] = Node(_STREAM_KINDS.get(node_type), codec)
    elif node and header.record_type in (_INTEGER_PROPERTY, _GENERAL_PROPERTY) and not node.timestamps_us:
        node.properties[fields[4 : name_end - 1]] = fields[name_end + 4 :]  # the value follows its length
    elif node and header.record_type == _FRAME:
        (timestamp_us,) = unpack_fields("<Q", fields, location)
        node.add_frame(timestamp_us, offset + header.fields_size, header.payload_size)
