"""Encodes cached results as MessagePack, so that reading the cache never runs code or imports a module.

msgspec does the encoding. Its typed decoders cannot tell the union of tallies apart, and would turn tuples and
dataclasses into lists and dicts, so each such value is wrapped in an extension type first.
"""

import sys
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

import msgspec
import numpy as np
from msgspec.msgpack import Ext

from smadbench.io.cache import decode_array, encode_array

PLAIN_TYPES = (str, int, float, bool, bytes, type(None))
# The codes of the extension types. A record is one of smadbench's dataclasses, named tuples or structs.
ARRAY_CODE = 0
TUPLE_CODE = 1
RECORD_CODE = 2
FUNCTION_CODE = 3


class MissingFunctionError(LookupError):
    """A cached value names a function or a class of a module that is not loaded."""


class UnsupportedValueError(Exception):
    """A value holds something other than plain data and module-level functions."""


def _get_qualified_name(value: Any) -> str:
    return f"{value.__module__}:{getattr(value, '__qualname__', '')}"


def _find_loaded(qualified_name: str) -> Any:
    """Return a module's attribute, if that module is loaded already."""
    module_name, _, name = qualified_name.partition(":")
    return getattr(sys.modules.get(module_name), name, None)


@cache
def _get_field_names(record_type: Any) -> tuple[str, ...] | None:
    """Return the fields of one of smadbench's record types; None for any other type."""
    if not isinstance(record_type, type) or not record_type.__module__.startswith("smadbench."):
        return None
    if is_dataclass(record_type):
        return tuple(field.name for field in fields(record_type))
    return getattr(record_type, "_fields", None) or getattr(record_type, "__struct_fields__", None)


def _wrap_value(value: Any) -> Any:
    """Return ``value`` in the types that MessagePack has."""
    value_type: Any = type(value)
    if value_type in PLAIN_TYPES:
        return value
    if value_type is np.ndarray and value.dtype.kind in "fiub":
        return Ext(ARRAY_CODE, encode_array(value))
    if value_type in (list, range):
        return [item if type(item) in PLAIN_TYPES else _wrap_value(item) for item in value]
    if value_type is tuple:
        return Ext(TUPLE_CODE, encode_value(list(value)))
    if value_type is dict:
        return {key: _wrap_value(item) for key, item in value.items()}
    if isinstance(value, np.generic):
        return value.item()
    if field_names := _get_field_names(value_type):
        field_values = {name: getattr(value, name) for name in field_names}
        return Ext(RECORD_CODE, encode_value([_get_qualified_name(value_type), field_values]))
    if callable(value) and _find_loaded(_get_qualified_name(value)) is value:
        return Ext(FUNCTION_CODE, _get_qualified_name(value).encode())
    raise UnsupportedValueError(f"a {value_type.__name__} cannot be cached")


def _unwrap_value(code: int, data: memoryview) -> Any:
    if code == ARRAY_CODE:
        return decode_array(data)
    if code == TUPLE_CODE:
        return tuple(decode_value(data))
    if code == FUNCTION_CODE:
        name = bytes(data).decode()
        if (function := _find_loaded(name)) is None:
            raise MissingFunctionError(name)
        return function
    name, field_values = decode_value(data)
    record_type = _find_loaded(name)
    if not _get_field_names(record_type):
        raise MissingFunctionError(name)
    return record_type(**field_values)


decode_value: Callable[[bytes | memoryview], Any] = msgspec.msgpack.Decoder(ext_hook=_unwrap_value).decode


def encode_value(value: object) -> bytes:
    """Encode ``value``, or raise `UnsupportedValueError`."""
    return msgspec.msgpack.encode(_wrap_value(value))
