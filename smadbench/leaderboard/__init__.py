"""Frozen benchmarks, entries that anyone can verify, and the site that ranks them."""

from smadbench.leaderboard.entries import add
from smadbench.leaderboard.freezing import init
from smadbench.leaderboard.site import build
from smadbench.leaderboard.verification import verify

__all__ = ["add", "build", "init", "verify"]
