"""The best fit of two recordings' features at every lag at once, from masked FFT cross-correlations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from smadbench.alignment.problem import Convention
from smadbench.numerics.arrays import Floats, Ints, fill_nan, is_present, vector_dot
from smadbench.numerics.rigid import fit_rotations

type Spectra = NDArray[np.complex128]

MAX_SCALE_RATIO = 1.25  # the fit absorbs an error of scale up to this factor, in the pose and in the path separately
_XYZ = slice(0, 3)  # the rows of a feature's spectra
_MASK = 3
_SQUARE = 4
_POSE = slice(0, -1)  # the columns of the features
_PATH = slice(-1, None)


@dataclass(frozen=True)
class LagFits:
    """The fits under one convention. Each array is (..., L), for L lags; variances are m² per sample."""

    convention: Convention
    sample_count: Floats  # joint samples that both recordings have
    motion: Floats  # the variance of the movement about each column's mean, averaged over both recordings
    residual: Floats  # the variance of that movement that the fit leaves
    shape_residual: Floats  # the mean squared difference of the columns' means

    @property
    def residual_fraction(self) -> Floats:
        """0 for identical movement, and about 1 for unrelated movement."""
        return self.residual / (2 * self.motion + 1e-12)


@dataclass(frozen=True)
class _Moments:
    """Sums over a group of feature columns at each lag, about each column's mean."""

    counts: Floats  # (C, ..., L)
    source_sums: Floats  # (C, 3, ..., L), not centred
    reference_sums: Floats
    source_squares: Floats  # (..., L)
    reference_squares: Floats
    covariance: Floats  # (3, 3, ..., L)

    def compute_residual(self, rotations: Floats) -> Floats:
        """Compute the residual sum of squares (..., L) after ``rotations`` (3, 3, ..., L) and a bounded scale."""
        ratio = np.sqrt((self.reference_squares + 1e-12) / (self.source_squares + 1e-12))
        ratio = ratio.clip(1 / MAX_SCALE_RATIO, MAX_SCALE_RATIO)
        squares = self.source_squares * ratio + self.reference_squares / ratio
        return squares - 2 * np.einsum("ba...,ab...->...", rotations, self.covariance)


def choose_fft_length(min_length: int) -> int:
    """Choose the smallest even length of at least ``min_length`` that is a power of two times 1, 3, 5 or 9."""
    return min(2 * factor << int(np.ceil(np.log2(max(min_length / factor / 2, 1)))) for factor in (1, 3, 5, 9))


def compute_spectra(features: Floats, length: int) -> Spectra:
    """Compute the spectra (C, 5, F) of each column's x, y, z, mask and squared norm, from features (T, C, 3)."""
    values = fill_nan(features)
    series = np.empty((features.shape[1], 5, len(features)))
    series[:, _XYZ] = values.transpose(1, 2, 0)
    series[:, _MASK] = is_present(features).T
    series[:, _SQUARE] = vector_dot(values, values).T
    return np.fft.rfft(series, length)


def _compute_moments(source: Spectra, reference: Spectra, lags: Ints) -> _Moments:
    """Compute the moments of spectra (C, 5, ..., F) at ``lags`` (L). ``source`` is conjugated already."""
    length = 2 * (source.shape[-1] - 1)

    def invert_spectrum(spectrum: Spectra) -> Floats:
        return np.fft.irfft(spectrum, length).take(lags, axis=-1)

    counts = invert_spectrum(source[:, _MASK] * reference[:, _MASK]).round()
    source_sums = invert_spectrum(source[:, _XYZ] * reference[:, _MASK, None])
    reference_sums = invert_spectrum(source[:, _MASK, None] * reference[:, _XYZ])
    source_means = source_sums / np.maximum(counts, 1)[:, None]
    reference_means = reference_sums / np.maximum(counts, 1)[:, None]
    source_squares = invert_spectrum((source[:, _SQUARE] * reference[:, _MASK]).sum(axis=0))
    source_squares -= np.einsum("ja...,ja...->...", source_means, source_sums)
    reference_squares = invert_spectrum((source[:, _MASK] * reference[:, _SQUARE]).sum(axis=0))
    reference_squares -= np.einsum("ja...,ja...->...", reference_means, reference_sums)
    covariance = invert_spectrum(np.einsum("ja...,jb...->ab...", source[:, _XYZ], reference[:, _XYZ]))
    covariance -= np.einsum("ja...,jb...->ab...", source_means, reference_sums)
    return _Moments(counts, source_sums, reference_sums, source_squares.clip(0), reference_squares.clip(0), covariance)


def _compute_shape_moments(pose: _Moments) -> tuple[Floats, Floats]:
    """Compute the covariance (3, 3, ..., L) and sum of squares (..., L) of the joints' centred means."""
    total = np.maximum(pose.counts.sum(axis=0), 1)
    source, reference = (
        (sums / np.maximum(pose.counts, 1)[:, None] - sums.sum(axis=0) / total) * np.sqrt(pose.counts.clip(0))[:, None]
        for sums in (pose.source_sums, pose.reference_sums)
    )
    squares = np.einsum("ja...,ja...->...", source, source) + np.einsum("ja...,ja...->...", reference, reference)
    return np.einsum("ja...,jb...->ab...", source, reference), squares


def fit_lags(
    source: Spectra, reference: Spectra, lags: Ints, twins: Ints, conventions: Sequence[Convention], *, rigid: bool
) -> Iterator[LagFits]:
    """Fit a rotation, a scale of the pose and a scale of the path at each lag, under each convention.

    Parameters
    ----------
    source, reference
        (J + 1, 5, ..., F) from `compute_spectra`. The axes in between are batches, and broadcast.
    lags
        (L) frames by which the reference's index exceeds the source's.
    twins
        (J) the column of each joint's counterpart on the other side.
    conventions
        The conventions to fit under.
    rigid
        False if the source is in the reference's frame already, so that no rotation is fitted.
    """
    source = source.conj()
    path = _compute_moments(source[_PATH], reference[_PATH], lags)
    for swapped in dict.fromkeys(convention.swapped for convention in conventions):
        pose = _compute_moments(source[twins if swapped else _POSE], reference[_POSE], lags)
        shape_covariance, shape_squares = _compute_shape_moments(pose)
        covariance = pose.covariance + path.covariance + shape_covariance
        count = np.maximum(pose.counts.sum(axis=0), 1)
        motion = sum(moments.source_squares + moments.reference_squares for moments in (pose, path)) / count / 2
        for convention in conventions:
            if convention.swapped != swapped:
                continue
            signs = np.array([-1.0 if convention.mirrored else 1.0, 1.0, 1.0])
            if rigid:
                rotations = fit_rotations(signs[:, None, None] * covariance.reshape(3, 3, -1)) * signs[:, None]
                rotations = rotations.reshape(covariance.shape)
            else:
                rotations = np.diag(signs).reshape(3, 3, *[1] * count.ndim)
            residual = pose.compute_residual(rotations) + path.compute_residual(rotations)
            shape_residual = shape_squares - 2 * np.einsum("ba...,ab...->...", rotations, shape_covariance)
            yield LagFits(convention, count, motion, residual.clip(0) / count, shape_residual.clip(0) / count)
