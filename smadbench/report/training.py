"""Renders the learning curve of a trained model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from smadbench.errors import format_count
from smadbench.io.files import write_atomically
from smadbench.numerics.arrays import select_spaced_indices
from smadbench.training.model import ModelMetadata

_BARS = "▁▂▃▄▅▆▇█"
_MAX_BARS = 30
_MIN_LOSS = 1e-9  # keeps the logarithm finite


def format_learning_curve(losses: Sequence[float]) -> str:
    """Format the loss of each epoch as a sparkline on a log scale, between the first and the last loss."""
    log_losses = np.log(np.maximum(losses, _MIN_LOSS))[select_spaced_indices(len(losses), _MAX_BARS)]
    heights = (log_losses - log_losses.min()) / (np.ptp(log_losses) or 1)
    bars = "".join(_BARS[round((len(_BARS) - 1) * height)] for height in heights)
    return f"{losses[0]:.3f} {bars} {losses[-1]:.3f} in {format_count(len(losses), 'epoch')}"


def write_learning_curve(path: Path, metadata: ModelMetadata) -> None:
    """Plot the learning curve into ``path``, which must not exist: as SVG for that suffix, and else as PDF."""
    from smadbench.report.plotting import SOURCE_COLOR, Drawing, create_panels, render_figure, shorten_label, use_style

    with use_style():
        figure, (panel,) = create_panels(1, 1, "epoch", "training loss", height=2.6)
        panel.plot(np.arange(len(metadata.curve)) + 1, metadata.curve, ".-", color=SOURCE_COLOR)
        panel.set(title=shorten_label(f"{metadata.estimator}: {metadata.study}", 60), ylim=(0, None))
        rendered = render_figure(Drawing("curve", "", figure), metadata.simulated)
    write_atomically(path, rendered.svg if path.suffix.lower() == ".svg" else rendered.pdf, replace=False)
