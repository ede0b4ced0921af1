"""95% confidence intervals whose sampling unit is the subject, not the frame."""

from functools import cache

import numpy as np

from smadbench.numerics.arrays import Floats

MIN_SUBJECTS = 5
MAX_FOLDS = 25  # with more subjects, the jackknife omits this many groups of subjects in turn
_RESAMPLE_COUNT = 4000
_TAIL_INDEX = int(0.025 * _RESAMPLE_COUNT)
_MIN_VARIANCE = 1e-12  # keeps the t statistic of a constant resample finite


@cache
def _draw_resample_weights(subject_count: int) -> Floats:
    """Draw each subject's fraction of each resample, as (resamples, subjects). The seed is fixed."""
    rng = np.random.default_rng(subject_count)
    return rng.multinomial(subject_count, np.full(subject_count, 1 / subject_count), _RESAMPLE_COUNT) / subject_count


def get_t_quantile(degrees_of_freedom: int) -> float:
    """Approximate the 97.5% quantile of Student's t, to 0.5% from four degrees of freedom on.

    Published intervals depend on this approximation: SciPy's exact quantile would change them.
    """
    return 1.96 + 2.37 / degrees_of_freedom + 3.5 / degrees_of_freedom**2


def compute_jackknife_sums(sums: Floats) -> Floats:
    """Sum over all subjects, and over each jackknife sample.

    Parameters
    ----------
    sums
        Each subject's sums, of shape (S, ...).

    Returns
    -------
    Floats
        Shape (1 + F, ...): the total, then the total without each of F folds. F is 0 with fewer than
        ``MIN_SUBJECTS`` subjects, and otherwise S, up to ``MAX_FOLDS``.
    """
    fold_count = min(len(sums), MAX_FOLDS) if len(sums) >= MIN_SUBJECTS else 0
    subject_folds = np.arange(len(sums)) % max(fold_count, 1)
    omitted_folds = np.arange(-1, fold_count)  # -1 omits none
    is_included = subject_folds != omitted_folds[:, None]
    return np.einsum("ks,s...->k...", is_included.astype(float), sums)


def compute_studentised_interval(estimate: Floats, jackknife_values: Floats) -> Floats:
    """Compute bootstrap-t intervals from jackknife pseudo-values.

    The jackknife turns any statistic into one pseudo-value per subject. These are resampled, and each resample's
    mean is divided by its standard error.

    Parameters
    ----------
    estimate
        The statistics of the complete sample, of any shape (...).
    jackknife_values
        Their values without each subject, of shape (S, ...).

    Returns
    -------
    Floats
        The lower and upper bounds (..., 2); NaN where any input is.
    """
    subject_count = len(jackknife_values)
    deviations = (jackknife_values.mean(axis=0) - jackknife_values).reshape(subject_count, -1)
    pseudo_values = (subject_count - 1) * deviations
    standard_errors = pseudo_values.std(axis=0, ddof=1) / np.sqrt(subject_count)
    scaled = np.nan_to_num(pseudo_values / np.where(standard_errors > 0, standard_errors, 1))
    weights = _draw_resample_weights(subject_count).T
    means = scaled.T @ weights
    variances = np.maximum((scaled**2).T @ weights - means**2, _MIN_VARIANCE) / (subject_count - 1)
    t_statistics = np.sort(means / np.sqrt(variances), axis=1)
    # Few subjects cannot justify a margin below Student's. Where most subjects share one value, resamples without
    # variance would make a margin unbounded.
    min_quantile = get_t_quantile(subject_count - 1)
    max_quantile = 2 * subject_count / np.sqrt(subject_count - 1) + 2
    quantiles = abs(t_statistics[:, [-1 - _TAIL_INDEX, _TAIL_INDEX]]).clip(min_quantile, max_quantile)
    margins = quantiles * [-1, 1] * standard_errors[:, None]
    return estimate[..., None] + margins.reshape(*estimate.shape, 2)


def restrict_to_range(interval: Floats, values: Floats, low: float, high: float) -> Floats:
    """Replace an end of ``interval`` that leaves the statistic's range by that of an interval that cannot.

    Clipping would claim, say, that an RMSE of 20° may be 0. The replacement is Student's jackknife interval on
    the log scale, or on the logit scale if ``high`` is finite.

    Parameters
    ----------
    interval
        Shape (2,).
    values
        The estimate, followed by its values without each subject. If one is not strictly inside the range,
        ``interval`` is returned unchanged.
    low, high
        The range of the statistic.
    """
    is_outside = np.array([interval[0] < low, interval[1] > high])
    if not (is_outside.any() and np.isfinite(low) and ((values > low) & (values < high)).all()):
        return interval
    is_bounded = np.isfinite(high)
    transformed = np.log((values - low) / (high - values if is_bounded else 1))
    freedom = len(values) - 2
    margin = get_t_quantile(freedom) * np.sqrt(freedom * transformed[1:].var())
    ratios = np.exp(transformed[0] + np.array([-margin, margin]))
    return np.where(is_outside, low + ((high - low) * ratios / (1 + ratios) if is_bounded else ratios), interval)
