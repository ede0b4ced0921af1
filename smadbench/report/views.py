"""The layouts of the tables: their titles, columns and captions."""

from collections.abc import Sequence
from typing import NamedTuple


class Column(NamedTuple):
    """The statistic in one column."""

    metric: str
    stat: str
    header: str
    digits: int | None = 1  # decimals; None selects them by magnitude


class View(NamedTuple):
    """A table of parts by statistics, shown if the result has values for its first column."""

    name: str
    title: str
    row_header: str
    columns: Sequence[Column]
    caption: str = ""


MIXTURE = View(
    "mixture",
    "Distances to the reference: inliers and outliers",
    "joint",
    [
        Column("mixture", "mean", "mean error"),
        Column("mixture", "mu", "μ"),
        Column("mixture", "sigma", "σ"),
        Column("mixture", "rho", "ρ", 2),
        Column("mixture", "outliers", "outliers"),
        Column("mixture", "indicated_inliers", "indic. inliers", 0),
        Column("mixture", "indicated_outliers", "indic. outliers", 0),
        Column("position", "coverage", "coverage"),
    ],
    "μ is mostly a difference between the two skeleton models, not tracking error. "
    "Indicated: inliers that the source called tracked, and outliers that it did not.",
)
POSITION = View(
    "position",
    "Position error: constant model offset and tracking error",
    "joint",
    [
        Column("position", "mpjpe", "mean error"),
        Column("position", "model_offset", "model offset"),
        Column("position", "tracking_error", "tracking error"),
        Column("position", "between_trial_error", "between trials"),
        Column("position", "within_trial_error", "within trial"),
        Column("position", "coverage", "coverage"),
    ],
    "The model offset is one vector per joint for the whole study, in the body's frame. The tracking error is the "
    "mean distance that remains: each trial's deviation from that offset (between trials) and the error about the "
    "trial's own offset (within trial). Mean distances do not add.",
)
BIAS = View(
    "bias",
    "Signed position error along the body's axes, and amplitude of movement",
    "joint",
    [
        Column("position", "bias_forward", "bias forward", 0),
        Column("position", "bias_left", "bias left", 0),
        Column("position", "bias_up", "bias up", 0),
        Column("position", "amplitude_ratio", "amplitude ratio", 2),
    ],
)
RELATIVE = View(
    "relative",
    "Position error relative to the root",
    "joint",
    [
        Column("position", "root_mpjpe", "root-relative"),
        Column("position", "n_mpjpe", "N-MPJPE"),
        Column("position", "pa_mpjpe", "PA-MPJPE"),
        Column("position", "root_pck", "PCK"),
        Column("position", "coverage", "coverage"),
    ],
)
POSE = View(
    "pose",
    "Error of the Procrustes-aligned pose",
    "joint",
    [Column("position", "pa_mpjpe", "PA-MPJPE"), Column("position", "coverage", "coverage")],
)
BONES = View(
    "bone-length",
    "Bone lengths within a trial",
    "bone",
    [
        Column("bone-length", "mean", "mean"),
        Column("bone-length", "sd", "SD"),
        Column("bone-length", "range", "range"),
        Column("bone-length", "cv", "CV", 3),
        Column("bone-length", "reference_sd", "ref. SD"),
        Column("bone-length", "bias", "bias to ref."),
        Column("bone-length", "tape_bias", "bias to tape"),
    ],
)
HEADLINES = [
    Column("position", "mpjpe", "MPJPE"),
    Column("position", "model_offset", "  model offset, constant across the study"),
    Column("position", "tracking_error", "  tracking error"),
    Column("position", "between_trial_error", "    between trials"),
    Column("position", "within_trial_error", "    within a trial"),
    Column("position", "mpjpe_tracked", "  on tracked samples"),
    Column("position", "mpjpe_inferred", "  on inferred samples"),
    Column("position", "root_mpjpe", "Root-relative MPJPE"),
    Column("position", "n_mpjpe", "N-MPJPE"),
    Column("position", "pa_mpjpe", "PA-MPJPE"),
    Column("position", "pck", "PCK at 150 mm"),
    Column("position", "auc", "AUC"),
    Column("position", "velocity_error", "Velocity error", 0),
    Column("position", "acceleration_error", "Acceleration error", 0),
    Column("position", "coverage", "Coverage"),
    Column("mixture", "outliers", "Outliers"),
    Column("bone-length", "sd", "Bone-length SD"),
]
# Results of 0.2.0 have a model offset for each trial, so their labels differ.
PER_TRIAL_OFFSET_POSITION = POSITION._replace(
    caption="The model offset was fitted to each trial. The tracking error is the mean distance that remains."
)
PER_TRIAL_OFFSET_HEADLINES = [
    column._replace(header="  model offset, fitted to each trial") if column.stat == "model_offset" else column
    for column in HEADLINES
]
MANIFOLD = [
    Column("manifold", "mse", "MSE", 4),
    Column("manifold", "relative_mse", "Relative MSE", 3),
    Column("manifold", "off_manifold", "Distance off the manifold"),
    Column("manifold", "reference_off_manifold", "  the reference's own"),
    Column("manifold", "coverage", "Frames with every joint"),
]
BY_GROUP = [
    Column("position", "mpjpe", "MPJPE"),
    Column("position", "tracking_error", "tracking error"),
    Column("position", "pa_mpjpe", "PA-MPJPE"),
    Column("mixture", "outliers", "outliers"),
    Column("bone-length", "sd", "bone SD"),
    Column("manifold", "relative_mse", "relative MSE", 3),
    Column("position", "coverage", "coverage"),
]

VIEWPOINT = View(
    "viewpoint",
    "Error by the body's angle to the sensor, and its distance",
    "where",
    [
        Column("viewpoint", "mpjpe", "mean error"),
        Column("viewpoint", "tracking_error", "tracking error"),
        Column("viewpoint", "samples", "samples", 0),
    ],
    "At 0° the hips face the sensor.",
)
CONFIDENCE = View(
    "confidence",
    "Does the source foresee its failures?",
    "joint",
    [
        Column("confidence", "failures", "failures"),
        Column("confidence", "flagged_failures", "flagged", 0),
        Column("confidence", "false_alarms", "false alarms", 0),
        Column("confidence", "auc", "AUC", 2),
    ],
    "A failure has a tracking error over 100 mm. An AUC of 0.5 is chance.",
)
