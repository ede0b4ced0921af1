"""The ``smadbench simulate`` command."""

from pathlib import Path
from typing import Any

import click

from smadbench.cli.options import jobs_option
from smadbench.errors import format_count


@click.command("simulate")
@click.argument("output_directory", metavar="DIR", type=click.Path(path_type=Path))
@click.argument("recordings", nargs=-1, type=click.Path(path_type=Path))
@click.option("--subjects", type=int, default=6, show_default=True, help="Number of subjects.")
@click.option(
    "--action",
    "actions",
    multiple=True,
    metavar="NAME",
    help="An action, such as stand-ups or treadmill; repeatable.  [default: six exercises and a walk]",
)
@click.option(
    "--view", "views", type=int, multiple=True, metavar="DEGREES", help="A view; repeatable.  [default: 0, 30, 60, 90]"
)
@click.option("--seconds", type=float, default=8, show_default=True, help="Duration of a trial.")
@click.option("--seed", type=int, default=0, show_default=True, help="The same seed gives the same study.")
@click.option(
    "--cameras", is_flag=True, help="Render from the front, the side, above and behind: colour, depth, keypoints."
)
@click.option("--keypoint-noise", type=float, default=0.01, show_default=True, help="SD, as a fraction of body height.")
@click.option(
    "--gross-errors", type=float, default=0.15, show_default=True, help="Fraction of keypoints that are outliers."
)
@jobs_option
@click.option("--demo", is_flag=True, help="Write the small demo study instead.")
def command(output_directory: Path, **options: Any) -> None:
    """Write a simulated study and its ground truth.

    With RECORDINGS (mocap files, or a study), the cameras render that real
    motion in place of simulated subjects.
    """
    from smadbench import registry
    from smadbench.hooks import Estimator
    from smadbench.simulation.study import simulate
    from smadbench.simulation.systems import KEYPOINT_ESTIMATOR

    trial_count = simulate(output_directory, **options)
    has_keypoints = options["cameras"] or options["recordings"]
    source = KEYPOINT_ESTIMATOR if has_keypoints and KEYPOINT_ESTIMATOR in registry.get_all(Estimator) else "kinect"
    next_command = f"smadbench compare {source} mocap --study {output_directory}"
    click.echo(f"Wrote {format_count(trial_count, 'simulated trial')}. Next: {next_command}")
