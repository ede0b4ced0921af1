"""Estimators that refine a skeleton, and the two baselines of every leaderboard."""

from functools import partial

from smadbench.hooks import Estimator, hookimpl


@hookimpl
def smadbench_estimators() -> list[Estimator]:
    """Register the estimators. Each takes the Kinect's skeleton as its input."""
    build_estimator = partial(Estimator, inputs=("kinect",), same_clock=True, future_frames=True)
    return [
        build_estimator(
            "kinect-anthropometric",
            "Constant bone lengths, with failures bridged in time",
            f"{__name__}.anthropometric:refine_skeleton",
        ),
        build_estimator(
            "kinect-calibrated",
            "Bridged, then corrected toward the reference by ridge regression",
            f"{__name__}.calibrated:apply_calibration",
            fit=f"{__name__}.calibrated:fit_calibration",
            settings={"ridge": 0.003},
        ),
        build_estimator(
            "frozen-pose",
            "Baseline: one typical frame, held for the whole trial",
            f"{__name__}.baselines:freeze_pose",
            baseline="skeleton",
        ),
        build_estimator(
            "constant-offset",
            "Baseline: a constant offset for each joint, in the body's frame",
            f"{__name__}.baselines:apply_offsets",
            fit=f"{__name__}.baselines:fit_offsets",
            future_frames=False,
            baseline="skeleton",
        ),
    ]
