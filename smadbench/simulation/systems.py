"""The systems that the simulator imitates. No other module of the simulator names a plugin's descriptor."""

from typing import NamedTuple

from smadbench import registry
from smadbench.errors import InputError
from smadbench.skeleton import Skeleton


class SimulatedSystem(NamedTuple):
    """The skeleton that a simulated source saves, and the plugin that defines it."""

    skeleton_name: str
    plugin_name: str


SYSTEMS = {  # by source name
    "kinect": SimulatedSystem("kinect-v1", "kinect"),
    "primesense": SimulatedSystem("nite", "primesense"),
    "keypoints": SimulatedSystem("body-25", "keypoints"),
    "mocap": SimulatedSystem("plug-in-gait", "mocap"),
}
MOCAP_SUFFIX = ".c3d"  # its writer comes with the marker set
TRACKER_OFFSET_SCALES = {"kinect": 1.0, "primesense": 0.6}  # the skeletal trackers, and the size of their model offsets
KEYPOINT_ESTIMATOR = "rgb-cnn"  # suggested for a study with cameras, if it is installed


def get_system_skeleton(source: str) -> Skeleton:
    """Return the skeleton of one of ``SYSTEMS``, or raise InputError if its plugin is not loaded."""
    system = SYSTEMS[source]
    skeleton = registry.get_all(Skeleton).get(system.skeleton_name)
    if skeleton is None:
        raise InputError(
            f"simulating {source} needs the skeleton {system.skeleton_name} of the plugin {system.plugin_name}, "
            "which is not loaded; check `smadbench plugins`, or reinstall smadbench"
        )
    return skeleton
