"""Selects the low-pass filter that both systems get before peaks and ranges of motion are taken."""

from collections.abc import Sequence

DEFAULT_CUTOFF_HZ = 6.0  # customary for human movement (Winter 2009); noise above it inflates every extreme
_MAX_NYQUIST_FRACTION = 0.99  # a measured rate of 12.001 Hz is 12 Hz, which has no content above 6 Hz


def select_outcome_cutoff(
    study_cutoff_hz: float | None, source_cutoffs_hz: Sequence[float | None], rates_hz: Sequence[float | None]
) -> float | None:
    """Select the cutoff for one trial's peaks and ranges of motion.

    Parameters
    ----------
    study_cutoff_hz
        The study's ``lowpass_hz``: None for the default, 0 for no filter.
    source_cutoffs_hz
        Each system's ``lowpass_hz``. Where both have one, the default does not apply.
    rates_hz
        Each system's frame rate; None where it is unknown.

    Returns
    -------
    float or None
        The cutoff in Hz. None if neither system is filtered, as when one is too slow for the cutoff.
    """
    if study_cutoff_hz is None and all(source_cutoffs_hz):
        return None
    cutoff_hz = DEFAULT_CUTOFF_HZ if study_cutoff_hz is None else study_cutoff_hz
    is_applicable = all(rate and 0 < cutoff_hz < _MAX_NYQUIST_FRACTION * rate / 2 for rate in rates_hz)
    return cutoff_hz if is_applicable else None


def is_prefiltered(source_cutoff_hz: float | None, outcome_cutoff_hz: float) -> bool:
    """Decide whether a system's configured filter already removes what the outcome filter would."""
    return source_cutoff_hz is not None and source_cutoff_hz <= outcome_cutoff_hz
