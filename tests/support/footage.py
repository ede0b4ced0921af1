"""Generates and encodes colour and depth recordings, independently of the readers under test."""

import io
import struct
from dataclasses import dataclass, field
from enum import IntEnum
from fractions import Fraction

import numpy as np
from PIL import Image

FOV = (1.0226, 0.7966)  # horizontal and vertical, in radians
FRAME_PERIOD_USEC = 33_333
ONI_DEPTH_NODE = 2
ONI_COLOUR_NODE = 3
ZT_MAX_NIBBLE_STEP = 6
ZT_MAX_BYTE_STEP = 63


def generate_depth_images(count, size=(640, 480), seed=0):
    """Yield ``count`` depth images in mm, with slopes, noise, a moving disc and invalid pixels."""
    width, height = size
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width]
    for index in range(count):
        depth = 2500 + 2 * y + x // 9 * 5 + rng.integers(-5, 6, x.shape) * (x > width // 3)
        depth[(x - width // 3 - 3 * index) ** 2 + (y - height // 2) ** 2 < (height // 4) ** 2] -= 1500
        depth += 40 * (rng.random(x.shape) < 0.02)
        yield np.where((rng.random(x.shape) < 0.01) | (x < 8), 0, depth).astype(np.uint16)


def generate_colour_images(count, size=(320, 240)):
    """Return ``count`` RGB gradients whose blue channel is 5 times the frame index, modulo 250."""
    width, height = size
    y, x = np.mgrid[:height, :width]
    return [
        np.dstack([x * 200 // width, y * 200 // height, np.full_like(x, 5 * index % 250)]).astype(np.uint8)
        for index in range(count)
    ]


def encode_jpeg(image):
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=95)
    return buffer.getvalue()


def encode_16zt(depth):
    """Compress a depth image as OpenNI does: a table of its values, then the differences of indices into it."""
    table, indices = np.unique(depth.ravel(), return_inverse=True)
    output = bytearray()
    high_nibble = None
    zero_pair_count = 0
    for step, index in zip((-np.diff(indices)).tolist(), indices[1:].tolist()):
        fits_nibble = abs(step) <= ZT_MAX_NIBBLE_STEP
        if fits_nibble and high_nibble is None:
            high_nibble = step + ZT_MAX_NIBBLE_STEP
            continue
        is_zero_pair = high_nibble == ZT_MAX_NIBBLE_STEP and step == 0
        zero_pair_count += is_zero_pair
        if zero_pair_count and (not is_zero_pair or zero_pair_count == 15):
            output.append(0xE0 + zero_pair_count)
            zero_pair_count = 0
        if not fits_nibble:
            output.append(0xFF if high_nibble is None else high_nibble << 4 | 0xF)
            output += bytes([step + 192]) if abs(step) <= ZT_MAX_BYTE_STEP else struct.pack(">H", index)
        elif not is_zero_pair:
            output.append(high_nibble << 4 | step + ZT_MAX_NIBBLE_STEP)
        high_nibble = None
    if zero_pair_count:
        output.append(0xE0 + zero_pair_count)
    if high_nibble is not None:
        output.append(high_nibble << 4 | 0xD)  # the low nibble is padding
    return struct.pack("<H", len(table)) + table.astype("<u2").tobytes() + struct.pack("<H", indices[0]) + output


ONI_ENCODERS = {"NONE": np.ndarray.tobytes, "16zT": encode_16zt, "JPEG": encode_jpeg}


class OniRecord(IntEnum):
    INT_PROPERTY = 3
    GENERAL_PROPERTY = 6
    NODE_REMOVED = 7
    NODE_DATA_BEGIN = 8
    NODE_STATE_READY = 9
    NEW_DATA = 10
    END = 11
    NODE_ADDED = 13
    SEEK_TABLE = 14


@dataclass
class OniNode:
    """A stream, and the file offsets of its records."""

    id: int
    kind: int
    images: list
    codec: str
    added_offset: int = 0
    seek_pointer_offset: int = 0
    frame_offsets: list = field(default_factory=list)

    def get_timestamp(self, frame_index):
        return FRAME_PERIOD_USEC * frame_index + 1000 * self.id

    @property
    def last_timestamp(self):
        return self.get_timestamp(len(self.images) - 1)


def _append_record(output, kind, node_id, fields=b"", payload=b"", undo_offset=0):
    """Append a record to ``output``, and return its offset."""
    offset = len(output)
    output += struct.pack("<4sIIIIQ", b"NIR\0", kind, node_id, 28 + len(fields), len(payload), undo_offset)
    output += fields + payload
    return offset


def _encode_string(text):
    return struct.pack("<I", len(text) + 1) + text.encode() + b"\0"


def _append_node_header(output, node, mirrored):
    fields = struct.pack("<I4sIQQQ", node.kind, node.codec.encode(), len(node.images), 0, node.last_timestamp, 0)
    node.added_offset = _append_record(output, OniRecord.NODE_ADDED, node.id, _encode_string(f"node{node.id}") + fields)
    node.seek_pointer_offset = len(output) - 8
    if node.kind == ONI_DEPTH_NODE:
        integers = {"xnDeviceMaxDepth": 10_000, "xnPixelFormat": 4, "oniPixelFormat": 100}
    else:
        integers = {"xnPixelFormat": 1, "oniPixelFormat": 200}
    for name, value in (integers | {"xnSupportedMapOutputModesCount": 1, "xnMirror": mirrored}).items():
        _append_record(output, OniRecord.INT_PROPERTY, node.id, _encode_string(name) + struct.pack("<IQ", 8, value))
    height, width = node.images[0].shape[:2]
    mode = struct.pack("<III", width, height, 30)
    buffers = {
        "xnSupportedMapOutputModes": mode,
        "xnMapOutputMode": mode,
        "xnFOV": struct.pack("<dd", *FOV),
        "xnCropping": bytes(12),
    }
    for name, value in buffers.items():
        fields = _encode_string(name) + struct.pack("<I", len(value)) + value
        _append_record(output, OniRecord.GENERAL_PROPERTY, node.id, fields)


def _append_frame(output, node, frame_index):
    fields = struct.pack("<QI", node.get_timestamp(frame_index), frame_index + 1)
    payload = ONI_ENCODERS[node.codec](node.images[frame_index])
    undo_offset = node.frame_offsets[-1] if node.frame_offsets else 0
    node.frame_offsets.append(_append_record(output, OniRecord.NEW_DATA, node.id, fields, payload, undo_offset))


def _append_seek_table(output, node):
    entries = (
        struct.pack("<QIQ", node.get_timestamp(index), 0, offset) for index, offset in enumerate(node.frame_offsets)
    )
    table_offset = _append_record(output, OniRecord.SEEK_TABLE, node.id, payload=bytes(20) + b"".join(entries))
    struct.pack_into("<Q", output, node.seek_pointer_offset, table_offset)


def encode_oni(depth_images=(), colour_images=(), codecs=("16zT", "JPEG"), mirrored=False):
    """Return an OpenNI recording at 30 Hz. ``codecs`` are those of depth and of colour."""
    nodes = []
    for kind, images, codec in zip((ONI_DEPTH_NODE, ONI_COLOUR_NODE), map(list, (depth_images, colour_images)), codecs):
        if images:
            nodes.append(OniNode(len(nodes) + 1, kind, images, codec))
    output = bytearray(struct.pack("<4sBBHIQI", b"NI10", 1, 0, 1, 0, 2**64 - 1, len(nodes)))
    for node in nodes:
        _append_node_header(output, node, mirrored)
    for node in nodes:
        _append_record(output, OniRecord.NODE_STATE_READY, node.id)
        fields = struct.pack("<IQ", len(node.images), node.last_timestamp)
        _append_record(output, OniRecord.NODE_DATA_BEGIN, node.id, fields)
    for frame_index in range(max((len(node.images) for node in nodes), default=0)):
        for node in nodes:
            if frame_index < len(node.images):
                _append_frame(output, node, frame_index)
    for node in nodes:
        _append_record(output, OniRecord.NODE_REMOVED, node.id, undo_offset=node.added_offset)
        _append_seek_table(output, node)
    _append_record(output, OniRecord.END, 0)
    return bytes(output)


MATROSKA_IDS = {
    "EBML": "1A45DFA3",
    "DocType": "4282",
    "DocTypeVersion": "4287",
    "DocTypeReadVersion": "4285",
    "Segment": "18538067",
    "Void": "EC",
    "Info": "1549A966",
    "TimestampScale": "2AD7B1",
    "Duration": "4489",
    "Tracks": "1654AE6B",
    "TrackEntry": "AE",
    "TrackNumber": "D7",
    "TrackUID": "73C5",
    "TrackType": "83",
    "Name": "536E",
    "CodecID": "86",
    "CodecPrivate": "63A2",
    "DefaultDuration": "23E383",
    "Video": "E0",
    "PixelWidth": "B0",
    "PixelHeight": "BA",
    "Tags": "1254C367",
    "Tag": "7373",
    "Targets": "63C0",
    "SimpleTag": "67C8",
    "TagName": "45A3",
    "TagString": "4487",
    "Attachments": "1941A469",
    "AttachedFile": "61A7",
    "FileName": "466E",
    "FileMediaType": "4660",
    "FileData": "465C",
    "FileUID": "46AE",
    "Cluster": "1F43B675",
    "Timestamp": "E7",
    "SimpleBlock": "A3",
}


def _encode_value(value):
    if isinstance(value, int):
        return value.to_bytes(4)
    return value.encode() if isinstance(value, str) else value


def _encode_element(name, *values, **children):
    """Encode an EBML element with an 8-byte size. Its payload is ``values``, then an element for each child."""
    payload = b"".join(map(_encode_value, values))
    payload += b"".join(_encode_element(child_name, value) for child_name, value in children.items())
    return bytes.fromhex(MATROSKA_IDS[name]) + (len(payload) | 1 << 56).to_bytes(8) + payload


def _encode_track(number, name, fourcc, image):
    height, width = image.shape[:2]
    return _encode_element(
        "TrackEntry",
        TrackNumber=number,
        TrackUID=number,
        TrackType=1,
        Name=name,
        CodecID="V_MS/VFW/FOURCC",
        CodecPrivate=struct.pack("<IiiHH4sI16x", 40, width, height, 1, 16, fourcc, 2 * width * height),
        DefaultDuration=33_333_333,
        Video=_encode_element("PixelWidth", width) + _encode_element("PixelHeight", height),
    )


def encode_mkv(depth_images, colour_images, calibration, depth_fourcc=b"b16g"):
    """Return an Azure Kinect recording: depth and MJPEG colour at 30 Hz. Early recorders tag depth as YUY2."""
    depth_images = list(depth_images)
    colour_images = list(colour_images)
    depth_dtype = "<u2" if depth_fourcc == b"YUY2" else ">u2"
    clusters = [
        _encode_element(
            "Cluster",
            _encode_element("Timestamp", FRAME_PERIOD_USEC * index),
            _encode_element("SimpleBlock", b"\x81\0\0\x80", encode_jpeg(colour)),
            _encode_element("SimpleBlock", b"\x82\0\0\x80", depth.astype(depth_dtype).tobytes()),
        )
        for index, (depth, colour) in enumerate(zip(depth_images, colour_images))
    ]
    duration = struct.pack(">d", FRAME_PERIOD_USEC * (len(clusters) - 1))
    colour_track = _encode_track(1, "COLOR", b"MJPG", colour_images[0])
    depth_track = _encode_track(2, "DEPTH", depth_fourcc, depth_images[0])
    mode_tag = _encode_element("SimpleTag", TagName="K4A_DEPTH_MODE", TagString="NFOV_UNBINNED")
    attachment = _encode_element(
        "AttachedFile",
        FileName="calibration.json",
        FileMediaType="application/octet-stream",
        FileData=calibration,
        FileUID=1,
    )
    header = _encode_element("EBML", DocType="matroska", DocTypeVersion=2, DocTypeReadVersion=2)
    return header + _encode_element(
        "Segment",
        _encode_element("Void", bytes(16)),
        _encode_element("Info", TimestampScale=1000, Duration=duration),
        _encode_element("Tracks", colour_track, depth_track),
        _encode_element("Tags", _encode_element("Tag", _encode_element("Targets"), mode_tag)),
        _encode_element("Attachments", attachment),
        *clusters,
    )


def write_video(path, images, times_ms, codec="libx264", rotation=0, options=None):
    """Write RGB ``images`` with the timestamps ``times_ms`` to ``path``, and return ``path``."""
    import av

    time_base = Fraction(1, 25 if path.suffix == ".avi" else 1000)
    with av.open(str(path), "w", options=options or {}) as container:
        stream = container.add_stream(codec, rate=25)
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        stream.codec_context.time_base = time_base
        if rotation:
            stream.set_display_rotation(rotation)
        for image, time_ms in zip(images, times_ms):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            frame.pts = round(time_ms / 1000 / time_base)
            frame.time_base = time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
