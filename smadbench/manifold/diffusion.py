"""Diffusion maps (Coifman and Lafon 2006) through landmarks, so that no N×N matrix is formed.

With W = (1 − β) exp(−D / ε) + β on squared distances D, q = W 1, W' = W / (q qᵀ) and P its rows scaled to
sum to 1, the coordinates are λ ψ for P's leading eigenvectors after the constant one. W is approximated by F Fᵀ,
where F are Nyström features of farthest-point landmarks.

In this module, *points* are poses that are centred, divided by √ε and stored in single precision.
"""

import logging
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from smadbench.errors import InputError
from smadbench.manifold.decoder import decode_points, fit_decoder
from smadbench.manifold.kernels import BLOCK_ROWS, compute_kernel, iterate_kernel_exponents, select_farthest_points
from smadbench.numerics.arrays import Floats, select_spaced_indices, vector_dot
from smadbench.numerics.threads import limit_math_threads

ROBUST_FLOOR = 0.03  # β of the robust variant
MAX_RESIDUAL = 0.04  # a larger relative error means too few landmarks
MAX_LANDMARKS = 20_000  # their kernel matrix is dense

_ELEMENT_BUDGET = 3_000_000  # values in the feature matrix or the sample of distances; small inputs are exact
_CENTRE_SAMPLES = 1000
_RESIDUAL_SAMPLES = 100  # poses that are checked against the exact kernel
_CANDIDATES_PER_LANDMARK = 5
_MIN_RELATIVE_EIGENVALUE = 1e-7  # smaller directions are rounding noise in single precision
_MAX_MEDIAN_SQUARED_NORM = 1000  # of the points; beyond it, nearly every kernel value underflows
_MAX_POINT_COORDINATE = 1e6  # keeps squared distances finite in single precision
_MAX_BANDWIDTH_SAMPLES = 30_000
_MIN_BANDWIDTH_BLOCK = 48  # poses
_DUPLICATE_TOLERANCE = 1e-12  # relative squared distance under which two poses are equal

# Out-of-sample extension; see `_embed_points`.
_BLEND_MASS = 0.05  # the Nyström estimate is blended in from 0.5 to 1.5 times this kernel mass
_MIN_MASS_RATIO = 0.3  # a Nyström denominator under this fraction of the cells' has cancelled
_UNDERFLOW_MASS = 1e-20

log = logging.getLogger("smadbench")


class _Spectrum(NamedTuple):
    eigenvalues: Floats  # λ, shape (K,)
    eigenvectors: Floats  # ψ, shape (N, K); each column's largest absolute value is positive
    density: Floats  # q, shape (N,)


class DiffusionMap:
    """A diffusion map with an out-of-sample extension and an inverse.

    Parameters
    ----------
    n_components
        The number of coordinates, K.
    epsilon
        The bandwidth ε, in the poses' unit squared. The default is their median squared distance.
    floor
        The constant β of the robust variant (Gerber et al. 2007), which keeps the outliers of noisy skeletons
        connected. Typical values are 0.01 to 0.03.
    landmarks
        The maximum number of landmarks.

    Attributes
    ----------
    state
        The fitted arrays. The keys are stored in model files.
    """

    def __init__(
        self, n_components: int = 5, *, epsilon: float | None = None, floor: float = 0, landmarks: int = 1000
    ) -> None:
        if not 1 <= n_components < landmarks <= MAX_LANDMARKS:
            raise InputError(
                f"expected 1 <= dimensions < landmarks <= {MAX_LANDMARKS:,}, "
                f"got {n_components} dimensions and {landmarks} landmarks"
            )
        if not 0 <= floor < 1:
            raise InputError(f"expected 0 <= floor < 1, got {floor}")
        if epsilon is not None and not 0 < epsilon < np.inf:
            raise InputError(f"expected a positive, finite bandwidth (epsilon), got {epsilon}")
        self.n_components = n_components
        self.epsilon = epsilon
        self.floor = floor
        self.landmarks = landmarks
        self.state: Mapping[str, Floats] = {}

    @property
    def epsilon_(self) -> float:
        """The fitted bandwidth."""
        return float(self.state["epsilon"])

    @property
    def eigenvalues_(self) -> Floats:
        """The eigenvalue of each coordinate, in descending order."""
        return self.state["eigenvalues"]

    @property
    def residual_(self) -> float:
        """The largest relative error of a coordinate against the exact kernel, on a sample of training poses."""
        return float(self.state["residual"])

    @limit_math_threads()
    def fit(self, X: ArrayLike) -> Self:
        """Fit the map.

        Parameters
        ----------
        X
            Poses without missing values, shape (N, D). Further axes are flattened.
        """
        poses = _to_matrix(X)
        if len(poses) <= self.n_components + 1:
            raise InputError(f"expected more than {self.n_components + 1} poses, got {len(poses)}")
        if not np.isfinite(poses.sum()):
            raise InputError("expected finite poses, got NaN or infinity; remove the poses with missing values")
        rng = np.random.default_rng(0)
        centre = np.median(poses[select_spaced_indices(len(poses), _CENTRE_SAMPLES)], axis=0).astype(float)
        epsilon = self.epsilon or _estimate_median_squared_distance(poses, rng)
        points = _scale_poses(poses, centre, epsilon)
        if np.median(vector_dot(points, points)) > _MAX_MEDIAN_SQUARED_NORM:
            raise InputError(f"a bandwidth of {epsilon:g} connects no two poses; give a wider one, or use the default")
        candidates = points[np.sort(rng.permutation(len(points))[: _CANDIDATES_PER_LANDMARK * self.landmarks])]
        landmarks = candidates[select_farthest_points(candidates, self.landmarks)]
        whitening = self._compute_whitening(landmarks, len(points))

        # The last feature is the constant √β.
        features = np.full((len(points), whitening.shape[1] + 1), np.sqrt(self.floor), np.float32)
        nearest_landmark = np.empty(len(points), int)
        for rows, exponents in iterate_kernel_exponents(points, landmarks):
            nearest_landmark[rows] = exponents.argmax(axis=1)
            features[rows, :-1] = np.exp(exponents, out=exponents) @ whitening
        spectrum = self._compute_spectrum(features)

        # A new pose's coordinates are Σ k ψ / q over Σ k / q. Column 0 is the denominator.
        terms = np.column_stack([np.ones(len(points)), spectrum.eigenvectors]) / spectrum.density[:, None]
        projected_terms = _project_columns(features, terms)
        cell_terms = np.column_stack([np.bincount(nearest_landmark, column, len(landmarks)) for column in terms.T])
        self.state = {
            "centre": centre,
            "epsilon": np.array(epsilon),
            "eigenvalues": spectrum.eigenvalues,
            "landmarks": landmarks,
            "weights": np.hstack([whitening @ projected_terms[:-1], (1 - self.floor) * cell_terms]).astype(np.float32),
            "constant": np.tile(np.sqrt(self.floor) * projected_terms[-1], 2),
            **fit_decoder(spectrum.eigenvectors * spectrum.eigenvalues, points),
        }
        self.state = {**self.state, "residual": np.array(self._compute_residual(points, terms))}
        if self.residual_ > MAX_RESIDUAL:
            log.warning("%s", self.get_residual_warning())
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """Embed poses, which need not be training poses.

        Parameters
        ----------
        X
            Poses, shape (N, D).

        Returns
        -------
        ndarray, shape (N, K)
            The coordinates; NaN for a pose with a missing value.
        """
        if not self.state:
            raise InputError("the diffusion map is not fitted; call fit before transform")
        centre = self.state["centre"]
        return self._embed_points(_scale_poses(_to_matrix(X, len(centre)), centre, self.epsilon_))

    def fit_transform(self, X: ArrayLike) -> Floats:
        """Fit the map on the poses ``X`` (N, D), and return their coordinates (N, K)."""
        return self.fit(X).transform(X)

    def inverse_transform(self, Y: ArrayLike) -> Floats:
        """Estimate the mean training pose at given coordinates.

        Parameters
        ----------
        Y
            Coordinates, shape (N, K). They are clipped to the range of the training poses.

        Returns
        -------
        ndarray, shape (N, D)
            Poses in the unit of the training poses.
        """
        points = decode_points(self.state, _to_matrix(Y, self.n_components))
        return points * np.sqrt(self.epsilon_) + self.state["centre"]

    def get_residual_warning(self) -> str | None:
        """Return a warning if the residual exceeds ``MAX_RESIDUAL``, and otherwise None."""
        if self.residual_ <= MAX_RESIDUAL:
            return None
        return (
            f"{self.landmarks} landmarks are too few for these poses: the coordinates are {self.residual_:.0%} off "
            "the exact diffusion map; use more landmarks, or a wider bandwidth"
        )

    def _compute_whitening(self, landmarks: Floats, point_count: int) -> Floats:
        """Return the matrix (landmarks, rank) that maps kernel values to Nyström features."""
        landmarks = landmarks.astype(float)
        eigenvalues, eigenvectors = np.linalg.eigh(compute_kernel(landmarks, landmarks))
        max_rank = max(self.landmarks // 4, _ELEMENT_BUDGET // point_count)
        retained = np.flatnonzero(eigenvalues > _MIN_RELATIVE_EIGENVALUE * eigenvalues[-1])[-max_rank:]
        if len(retained) <= self.n_components:
            raise InputError(
                f"the poses differ too little for {self.n_components} dimensions (their kernel has rank "
                f"{len(retained)}); give more movement, or request fewer dimensions"
            )
        return (eigenvectors[:, retained] * np.sqrt((1 - self.floor) / eigenvalues[retained])).astype(np.float32)

    def _compute_spectrum(self, features: Floats) -> _Spectrum:
        """Decompose P through the Gram matrix of the normalised ``features`` (N, rank + 1)."""
        ones = np.ones((len(features), 1))
        density = np.maximum(features @ _project_columns(features, ones)[:, 0].astype(np.float32), 1).astype(float)
        degree = features @ _project_columns(features, ones / density[:, None])[:, 0].astype(np.float32) / density
        degree = np.maximum(degree, 1 / density**2)  # at least the weight of a pose with itself
        scale = (1 / (density * np.sqrt(degree))).astype(np.float32)
        gram = np.zeros((features.shape[1], features.shape[1]))
        block_rows = 8 * BLOCK_ROWS
        for start in range(0, len(features), block_rows):
            block = features[start : start + block_rows] * scale[start : start + block_rows, None]
            gram += block.T @ block
        gram_values, gram_vectors = np.linalg.eigh(gram)
        leading = slice(1, self.n_components + 1)  # in descending order, after the constant eigenvector
        eigenvalues = gram_values[::-1][leading]
        projection = (gram_vectors[:, ::-1][:, leading] / np.sqrt(np.maximum(eigenvalues, 1e-30))).astype(np.float32)
        eigenvectors = features @ projection * (scale * np.sqrt(degree.sum() / degree))[:, None]
        signs = np.sign(eigenvectors[abs(eigenvectors).argmax(axis=0), np.arange(self.n_components)])
        return _Spectrum(eigenvalues, eigenvectors * signs, density)

    def _compute_residual(self, points: Floats, terms: Floats) -> float:
        """Compare the embedding of a sample of ``points`` with their exact kernel sums over ``terms``."""
        probes = points[select_spaced_indices(len(points), _RESIDUAL_SAMPLES)]
        sums = np.zeros((len(probes), terms.shape[1]))
        for rows, exponents in iterate_kernel_exponents(points, probes):
            sums += ((1 - self.floor) * np.exp(exponents) + self.floor).T @ terms[rows]
        exact = sums[:, 1:] / sums[:, :1]
        errors = np.linalg.norm(self._embed_points(probes) - exact, axis=0)
        return float((errors / np.linalg.norm(exact, axis=0)).max())

    def _embed_points(self, points: Floats) -> Floats:
        """Blend two estimates of the coordinates (N, K).

        The Nyström estimate is accurate near the training poses, but far from them its weights can cancel. There the
        sums over each landmark's Voronoi cell, whose denominator is positive, take over.
        """
        landmarks = self.state["landmarks"]
        weights = self.state["weights"]
        width = self.n_components + 1
        sums = np.empty((len(points), 2 * width))
        for rows, exponents in iterate_kernel_exponents(points, landmarks):
            sums[rows] = np.exp(exponents, out=exponents) @ weights
        # These are views of `sums`, and follow the updates below.
        nystrom_mass = sums[:, 0]
        nystrom_sums = sums[:, 1:width]
        cell_mass = sums[:, width]
        cell_sums = sums[:, width + 1 :]
        blend = (cell_mass / _BLEND_MASS - 0.5).clip(0, 1) * (nystrom_mass > _MIN_MASS_RATIO * cell_mass)
        # Where every kernel value underflows, rescale them so that the nearest landmark still counts.
        remote = np.flatnonzero((cell_mass < _UNDERFLOW_MASS) & (self.floor == 0))
        for rows, exponents in iterate_kernel_exponents(points[remote], landmarks):
            sums[remote[rows]] = np.exp(exponents - exponents.max(axis=1, keepdims=True)) @ weights
        sums += self.state["constant"]
        nystrom_coordinates = nystrom_sums / np.where(blend > 0, nystrom_mass, 1)[:, None]
        return blend[:, None] * nystrom_coordinates + (1 - blend[:, None]) * cell_sums / cell_mass[:, None]


def _to_matrix(values: ArrayLike, column_count: int | None = None) -> Floats:
    """Flatten ``values`` to a floating-point matrix, and validate its number of columns."""
    array = np.asarray(values)
    if array.dtype.kind != "f":
        array = array.astype(float)
    if array.ndim < 2 or (column_count is not None and np.prod(array.shape[1:]) != column_count):
        raise InputError(f"expected an array of shape (rows, {column_count or 'values'}), got {array.shape}")
    return array.reshape(len(array), int(np.prod(array.shape[1:])))


def _scale_poses(poses: Floats, centre: Floats, epsilon: float) -> Floats:
    """Convert poses to points in blocks, to avoid a full copy in double precision."""
    points = np.empty(poses.shape, np.float32)
    for start in range(0, len(poses), BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        points[rows] = ((poses[rows] - centre) / np.sqrt(epsilon)).clip(-_MAX_POINT_COORDINATE, _MAX_POINT_COORDINATE)
    return points


def _project_columns(features: Floats, columns: Floats) -> Floats:
    """Compute ``features.T @ columns``, summing the blocks in double precision."""
    products = [
        features[start : start + BLOCK_ROWS].T @ columns[start : start + BLOCK_ROWS].astype(np.float32)
        for start in range(0, len(features), BLOCK_ROWS)
    ]
    return np.sum(products, axis=0, dtype=float)


def _estimate_median_squared_distance(poses: Floats, rng: np.random.Generator) -> float:
    """Take the median over all pairs of distinct poses or, for many poses, over the pairs within random blocks."""
    block_size = min(len(poses), max(_ELEMENT_BUDGET // len(poses), _MIN_BANDWIDTH_BLOCK))
    order = rng.permutation(len(poses))[: min(len(poses), _MAX_BANDWIDTH_SAMPLES) // block_size * block_size]
    blocks = poses[order].reshape(-1, block_size, poses.shape[1]).astype(float)
    blocks -= blocks[:, :1].copy()  # limits cancellation in the expansion below
    squared_norms = vector_dot(blocks, blocks)
    distances = squared_norms[:, :, None] + squared_norms[:, None] - 2 * blocks @ blocks.swapaxes(1, 2)
    pair_distances = distances[:, *np.triu_indices(block_size, 1)]
    pair_distances = pair_distances[pair_distances > _DUPLICATE_TOLERANCE * squared_norms.max()]
    if not len(pair_distances):
        raise InputError("all the poses are the same; give a recording with movement")
    return float(np.median(pair_distances))
