"""Small generated files in text formats."""

import json

import numpy as np

from scenes import REST_POSE


def format_bvh(axis_order, angles):
    """Return a BVH file of one frame, in which the root `a` rotates by `angles` and `b` is offset by (0, 1, 0)."""
    channels = " ".join(f"{axis}rotation" for axis in axis_order)
    return (
        f"HIERARCHY\nROOT a\n{{\n OFFSET 0 0 0\n CHANNELS 3 {channels}\n"
        f" JOINT b\n {{\n  OFFSET 0.0 1.0 0.0\n  CHANNELS 0\n"
        f"  End Site\n  {{\n   OFFSET 0 1 0\n  }}\n }}\n}}\nMOTION\nFrames: 1\nFrame Time: 0.033333\n{angles}\n"
    )


def format_azure_json(*bodies_by_frame):
    """Return an Azure Kinect body tracking file. Each argument lists a frame's bodies as (id, translation in mm)."""
    pose_mm = np.resize(REST_POSE, (32, 3)) * 1000
    frames = [
        {
            "frame_id": frame_index,
            "timestamp_usec": 33333 * frame_index,
            "bodies": [
                {"body_id": body_id, "joint_positions": (pose_mm + translation_mm).tolist()}
                for body_id, translation_mm in bodies
            ],
        }
        for frame_index, bodies in enumerate(bodies_by_frame)
    ]
    return json.dumps({"k4abt_sdk_version": "1.1.2", "frames": frames}, indent=1, sort_keys=True)
