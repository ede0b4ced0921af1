"""The GIST pathological gaits (Jun, Lee, Lee, Lee and Kim, IEEE Access 8, 2020)."""

import re
from pathlib import Path

from smadbench.study import Source, Study, Trial

_FILE_NAME = re.compile(
    r"(?P<trial_id>(?P<subject>human\d+)_(?P<action>\D+)(?P<repetition>\d+))_SkeletonData(?P<sensor>\d)\.csv"
)


def build_study(directory: Path) -> Study:
    """Build the study of the files under ``directory``.

    Each sensor is a source, ``kinect1`` to ``kinect6``. The data set has no motion capture, so the highest-numbered
    sensor is the reference.
    """
    trials: dict[str, Trial] = {}
    sources = {}
    for path in sorted(directory.glob("**/human*/*.csv")):
        match = _FILE_NAME.fullmatch(path.name)
        if match:
            trial_id = match["trial_id"]
            fields = {field: match[field] for field in ("subject", "action", "repetition")}
            source_name = f"kinect{match['sensor']}"
            trials.setdefault(trial_id, Trial(trial_id, fields)).files[source_name] = path
            sources[source_name] = Source(layout="gist")
    return Study(
        "GIST pathological gaits",
        directory,
        dict(sorted(sources.items())),
        list(trials.values()),
        credit="GIST pathological gaits: Jun, Lee, Lee, Lee and Kim, IEEE Access 8, 2020",
        reference=max(sources, default=None),
    )
