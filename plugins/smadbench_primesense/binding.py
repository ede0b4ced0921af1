"""Imports the ``openni`` binding, adapted to current versions of ctypes."""

import ctypes
from functools import cache
from typing import Any

from smadbench.errors import import_extra

PURPOSE = "Recording from a Primesense"


def _initialize_enum(cls: type, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> None:
    """Initialise a ctypes enum class of the binding, then replace its integer members with instances."""
    ctypes_metaclass: Any = type(ctypes.c_int)
    ctypes_metaclass.__init__(cls, name, bases, namespace)
    members = {member: namespace[member] for member in namespace["_names_"] if not member.startswith("_")}
    namespace["_names_"].update(members)
    namespace["_values_"].clear()
    for member, value in members.items():
        namespace["_values_"][value] = member
        setattr(cls, member, cls(value))


@cache
def import_openni2() -> Any:
    """Import ``openni.openni2``. After this call, ``openni.nite2`` can be imported too.

    The binding's enum metaclass instantiates each class in ``__new__``. Since Python 3.13, ctypes completes a class
    only in the metaclass's ``__init__``, so the members are created there instead.

    Raises
    ------
    InputError
        If the binding is not installed or fails to import.
    """
    enum_metaclass = import_extra("openni.utils", "primesense", PURPOSE).CEnumMeta
    if "__new__" in vars(enum_metaclass):
        enum_metaclass.__new__ = staticmethod(type(ctypes.c_int).__new__)
        enum_metaclass.__init__ = _initialize_enum
    return import_extra("openni.openni2", "primesense", PURPOSE)
