"""Where the tests find the checkout and their data."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELEASED = ROOT / "tests/data/released/0.2.0"
SHARED = ROOT.parent / "shared" / "data"  # the real recordings, which are not part of the repository
