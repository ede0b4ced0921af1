"""Searches for the time offset: scores every lag, and returns the candidates that are worth refining."""

from dataclasses import dataclass

import numpy as np

from smadbench.alignment.correlation import LagFits, Spectra, choose_fft_length, compute_spectra, fit_lags
from smadbench.alignment.features import compute_features, sample_grid, select_centroid_joints
from smadbench.alignment.problem import Convention, Problem, Signal
from smadbench.numerics.arrays import Floats

PROBE_S = 30.0  # a long recording is searched in windows of this duration, within which drift does not matter
MAX_PROBES = 25
AMPLE_MOTION = 0.1**2  # m²; above this variance of movement, only the residual affects the score
SCORE_MARGIN = 0.7  # candidates whose score is this close to the best are refined
SHAPE_WEIGHT = 0.05  # of the static residual, which separates the conventions but says little about time
MIN_OVERLAP_FRACTION = 0.2  # of the probe; or MIN_OVERLAP_S, if that is less
MIN_OVERLAP_S = 4.0
# Any two smooth movements look alike for a moment, so an overlap below both of these limits must agree very well.
SHORT_OVERLAP_FRACTION = 0.5
SHORT_OVERLAP_S = 2.0
MIN_SHORT_AGREEMENT = 0.9
MIN_SAMPLES = 5
MAX_PEAKS = 12  # for each convention
SAME_OFFSET_S = 0.3  # candidates of two probes that are this close confirm each other
MAX_LAGS = 1 << 17


@dataclass(frozen=True)
class Candidate:
    """An offset worth refining."""

    offset: float  # reference time minus source time, at the anchor
    anchor: float  # a source time in the middle of the overlap
    convention: Convention
    score: float = 0
    agreement: float = 0  # the fraction of the movement's variance that the two recordings have in common
    overlap_s: float = 0
    is_peak: bool = True  # False for the offset 0, which is always tried because the clocks may agree
    drift: float = 0


@dataclass(frozen=True)
class Curve:
    """The residual in metres at each offset in seconds, under one convention."""

    offsets: Floats
    residuals: Floats


@dataclass(frozen=True)
class SearchResult:
    """The candidates, the best first, and the residual curves that they come from."""

    candidates: list[Candidate]
    curves: dict[Convention, Curve]


def compute_evidence(motion: Floats | float, residual: Floats | float, overlap_s: Floats | float) -> Floats:
    """Compute the log variance ratio of motion to residual (both m²), minus a short overlap's chance gain."""
    return np.log((np.minimum(motion, AMPLE_MOTION) + 1e-6) / (residual + 1e-6)) - 1.0 / np.asarray(overlap_s)


def interpolate_minima(residuals: Floats) -> Floats:
    """Lower each local minimum along the last axis to its parabola's vertex, so that the grid favours no offset."""
    before = residuals[..., :-2]
    current = residuals[..., 1:-1]
    after = residuals[..., 2:]
    curvature = np.where((current < before) & (current < after), before + after - 2 * current, np.inf)
    lowered = residuals.copy()
    lowered[..., 1:-1] = np.maximum(current - (after - before) ** 2 / (8 * curvature), current / 10)
    return lowered


def sample_features(problem: Problem, signal: Signal, start: float, step: float, frame_count: int) -> Floats:
    """Sample a signal's features (frame_count, J + 1, 3) every ``step`` seconds from ``start``."""
    grid = sample_grid(signal, start + step * np.arange(frame_count), problem.bones)
    return compute_features(grid, step, select_centroid_joints(problem) if problem.is_articulated else None)


def _choose_step(short: Signal, long: Signal) -> float:
    """Choose the grid's step in seconds: about the coarser frame step, and longer for very long recordings."""
    frame_step = max(short.step, long.step)
    step = max(np.clip(frame_step, 1 / 30, 0.05), long.duration / MAX_LAGS, min(long.duration / 8000, 0.1))
    return frame_step * max(round(step / frame_step), 1) if frame_step < step else step  # grid times fall on frames


def _select_peaks(fits: LagFits, offsets: Floats, anchors: Floats, overlaps_s: Floats, step: float) -> list[Candidate]:
    """Select the best local maxima of one convention's score, and the offset 0."""
    residual = interpolate_minima(fits.residual) + SHAPE_WEIGHT * fits.shape_residual
    scores = np.where(fits.sample_count >= MIN_SAMPLES, compute_evidence(fits.motion, residual, overlaps_s), -np.inf)
    padded = np.pad(scores, 1, constant_values=-np.inf)
    peaks = np.flatnonzero((scores >= padded[:-2]) & (scores > padded[2:]))
    selected = dict.fromkeys(peaks[np.argsort(-scores[peaks])][:MAX_PEAKS], True)
    zero = abs(offsets).argmin()
    if abs(offsets[zero]) < step and not any(abs(index - zero) <= 1 for index in selected):
        selected[zero] = False
    agreements = 1 - fits.residual_fraction
    is_short = overlaps_s < min(SHORT_OVERLAP_FRACTION * float(overlaps_s.max()), SHORT_OVERLAP_S)
    return [
        Candidate(
            offset=offsets[index] if is_peak else 0.0,
            anchor=anchors[index],
            convention=fits.convention,
            score=scores[index],
            agreement=agreements[index],
            overlap_s=overlaps_s[index],
            is_peak=is_peak,
        )
        for index, is_peak in selected.items()
        if scores[index] > -np.inf and not (is_short[index] and agreements[index] < MIN_SHORT_AGREEMENT and is_peak)
    ]


class _ProbeSearch:
    """Slides windows of the shorter recording, the probes, along the longer one."""

    def __init__(self, problem: Problem, source: Signal, reference: Signal) -> None:
        self.problem = problem
        self.is_source_short = source.duration <= reference.duration
        self.short, self.long = (source, reference) if self.is_source_short else (reference, source)
        self.step = _choose_step(self.short, self.long)
        self.probe_s = self.short.duration if self.short.duration <= 2 * PROBE_S else max(PROBE_S, 100 * self.step)
        self.probe_size = int(self.probe_s / self.step + 1.5)
        self.long_size = int(np.ceil(self.long.duration / self.step + 0.5))
        self.fft_length = choose_fft_length(self.long_size + self.probe_size)
        self.long_spectra = self._compute_spectra(self.long, self.long.times[0], self.long_size)

    def _compute_spectra(self, signal: Signal, start: float, frame_count: int) -> Spectra:
        return compute_spectra(sample_features(self.problem, signal, start, self.step, frame_count), self.fft_length)

    def list_probe_starts(self) -> list[float]:
        """List the probes' start times, from the middle of the recording outward."""
        count = int(min(np.ceil(self.short.duration / self.probe_s - 1e-9), MAX_PROBES))
        starts = np.linspace(self.short.times[0], self.short.times[-1] - self.probe_s, count)
        return sorted(starts, key=lambda start: abs(start - starts.mean()))

    def search_probe(self, start: float, limits: tuple[float, float]) -> SearchResult:
        """Return the candidates of the probe that begins at ``start``, with offsets inside ``limits``."""
        problem = self.problem
        step = self.step
        shifts = np.arange(1 - self.probe_size, self.long_size)  # of the probe along the long recording
        first = np.maximum(-shifts, 0)
        last = np.minimum(self.probe_size, self.long_size - shifts)
        offsets = (self.long.times[0] + step * shifts - start) * (1 if self.is_source_short else -1)
        is_usable = last - first >= max(min(MIN_OVERLAP_FRACTION * self.probe_size, MIN_OVERLAP_S / step), MIN_SAMPLES)
        is_usable &= (offsets >= limits[0] - step) & (offsets <= limits[1] + step)
        result = SearchResult([], {})
        if not is_usable.any():
            return result
        shifts, first, last = (values[is_usable] for values in (shifts, first, last))
        offsets = offsets[is_usable]
        anchors = start + step * (first + last) / 2 - (0 if self.is_source_short else offsets)
        probe = self._compute_spectra(self.short, start, self.probe_size)
        arguments = (probe, self.long_spectra, shifts) if self.is_source_short else (self.long_spectra, probe, -shifts)
        for fits in fit_lags(*arguments, problem.contralateral_columns, problem.conventions, rigid=problem.rigid):
            counts = fits.sample_count
            expected_counts = (last - first) * counts.max() / self.probe_size
            overlaps_s = (last - first) * step * counts / np.maximum(counts, expected_counts)
            result.candidates.extend(_select_peaks(fits, offsets, anchors, overlaps_s, step))
            residuals = np.where(counts >= MIN_SAMPLES, np.sqrt(fits.residual), np.nan)
            result.curves[fits.convention] = Curve(offsets, residuals)
        result.candidates.sort(key=lambda candidate: -candidate.score)
        return result


def _is_unrivalled(candidates: list[Candidate]) -> bool:
    """Whether the first candidate fits very well, and clearly better than any at another offset."""
    best = candidates[0]
    others = (other for other in candidates if abs(other.offset - best.offset) > SAME_OFFSET_S)
    return best.agreement >= 0.9 and all(other.score < best.score - SCORE_MARGIN / 2 for other in others)


def search_offsets(problem: Problem, limits: tuple[float, float]) -> SearchResult:
    """Find the offsets within ``limits`` (seconds) that fit about as well as the best."""
    best = SearchResult([], {})
    source = problem.source.trim_pauses()
    reference = problem.reference.trim_pauses()
    if not (source.duration and reference.duration):
        return best
    search = _ProbeSearch(problem, source, reference)
    for start in search.list_probe_starts():
        result = search.search_probe(start, limits)
        if not result.candidates:
            continue
        top = result.candidates[0]
        previous = best.candidates[0] if best.candidates else None
        if previous is None or top.score > previous.score:
            best = result
        is_confirmed = previous and abs(previous.offset - top.offset) < SAME_OFFSET_S and top.agreement > 0.7
        if is_confirmed or _is_unrivalled(best.candidates):
            break
    return best
