"""The peer libraries' diffusion maps, run in the environment .peers (see peers.txt).

peer_maps.py POSES.npy EPSILON runs each job that is named on standard input, and then prints "done".
"""

import sys

import numpy as np
from datafold.dynfold import DiffusionMaps, Roseland
from datafold.pcfold import GaussianKernel
from pydiffmap.diffusion_map import DiffusionMap

EMBEDDED_POSE_COUNT = 21_991


def main(path: str, epsilon: float) -> None:
    """Run jobs on the poses in ``path``, with the kernel exp(−D / ``epsilon``)."""
    poses = np.load(path)
    kernel = GaussianKernel(epsilon / 2)  # datafold's is exp(−D / 2ε), and pydiffmap's exp(−D / 4ε)
    roseland = Roseland(kernel, n_svdtriplet=6, landmarks=1000, random_state=0)
    exact = DiffusionMaps(kernel, n_eigenpairs=6, time_exponent=1, alpha=1)
    jobs = {
        "exact": lambda: np.savez(path + ".npz", coordinates=exact.fit_transform(poses), values=exact.eigenvalues_),
        "roseland": lambda: roseland.fit(poses),
        "embed": lambda: roseland.transform(poses[:EMBEDDED_POSE_COUNT]),
        "pydiffmap": lambda: DiffusionMap.from_sklearn(alpha=1, epsilon=epsilon / 4, n_evecs=5).fit(poses),
    }
    for line in sys.stdin:
        jobs[line.strip()]()
        print("done", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
