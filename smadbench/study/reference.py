"""Identifies the reference of a study that does not declare one. The order of the sources is never evidence."""

import re
from collections.abc import Mapping
from pathlib import PurePosixPath

ROLE_NAMES = "reference|ref|truth|groundtruth|gt"
MARKER_SYSTEM_NAMES = "vicon|mocap|qualisys|qtm|optitrack|motive|phasespace|markers?"
TESTED_SYSTEM_NAMES = "kinect|azure|xsens|theia|opencap|openpose|mediapipe|primesense|nite|recap|motionbuilder|sensor"


def _contains_word(source_name: str, alternatives: str) -> bool:
    words = re.split(r"[\W_]+", source_name.lower())
    return any(re.fullmatch(rf"({alternatives})(v?\d+d?)?", word) for word in words)


def is_tested_system(source_name: str) -> bool:
    """Return whether ``source_name`` names a system that studies usually evaluate, such as ``kinect``."""
    return _contains_word(source_name, TESTED_SYSTEM_NAMES)


def infer_reference(patterns: Mapping[str, str | None]) -> str | None:
    """Infer the reference from the sources' names and file types.

    Parameters
    ----------
    patterns
        Each source's file pattern, by source name.

    Returns
    -------
    str or None
        The only source; else the one source named as a reference; else the one named after a marker-based system;
        else the one with C3D files. None if the first criterion that matches selects several, or if none matches.
    """
    if len(patterns) == 1:
        return next(iter(patterns))
    candidates = [name for name in patterns if not is_tested_system(name)]
    criteria = (
        [name for name in candidates if _contains_word(name, ROLE_NAMES)],
        [name for name in candidates if _contains_word(name, MARKER_SYSTEM_NAMES)],
        [name for name in candidates if ".c3d" in PurePosixPath((patterns[name] or "").lower()).suffixes],
    )
    matches = next(filter(None, criteria), [])
    return matches[0] if len(matches) == 1 else None
