"""The commands ``smadbench manifold fit`` and ``smadbench manifold embed``."""

from pathlib import Path
from typing import Any

import click

from smadbench.cli.options import READING_OPTION_HELP, fitting_options, reading_options, study_options
from smadbench.errors import InputError, format_count, sanitize_text


@click.group("manifold")
def command() -> None:
    """Fit a pose manifold, or embed a recording in one."""


@command.command()
@click.argument("files", nargs=-1, type=click.Path(path_type=Path))
@fitting_options
@click.option("--markers", is_flag=True, help="Use the file's own points, such as Plug-in Gait's 39, not the joints.")
@click.option(
    "--form",
    type=click.Choice(["chain", "literal"]),
    default="chain",
    show_default=True,
    help="Scale a limb about its own root, or about the hips as the paper does.",
)
@click.option("--dimensions", type=int, default=5, show_default=True)
@click.option("--epsilon", type=float, help="Bandwidth.  [default: the median squared distance]")
@click.option("--robust", is_flag=True, help="For noisy skeletons: add 0.03 to the kernel, to keep outliers connected.")
@click.option("--landmarks", type=int, default=1000, show_default=True)
@study_options
@reading_options()
def fit(files: tuple[Path, ...], out: Path, **options: Any) -> None:
    """Fit on FILES, or on the reference of a study's training subjects."""
    from smadbench.evaluation.manifold_fitting import fit_manifold
    from smadbench.evaluation.selection import select_recordings
    from smadbench.evaluation.splits import get_test_subjects
    from smadbench.manifold import DiffusionMap, Manifold
    from smadbench.manifold.diffusion import ROBUST_FLOOR

    Manifold.check_output_path(out)
    diffusion = DiffusionMap(
        options["dimensions"],
        epsilon=options["epsilon"],
        floor=ROBUST_FLOOR if options["robust"] else 0.0,
        landmarks=options["landmarks"],
    )
    read_settings = {name: options[name] for name in READING_OPTION_HELP}
    study, recordings = select_recordings(files, options["study"], options["sources"], options["where"], read_settings)
    test_subjects = get_test_subjects(study) if study and not options["all_subjects"] else set()
    manifold = fit_manifold(
        [recording for recording in recordings if recording.subject not in test_subjects],
        joints=options["joints"],
        markers=options["markers"],
        form=options["form"],
        diffusion=diffusion,
        simulated=bool(study and study.simulated),
    )
    manifold.save(out)
    poses = format_count(manifold.poses, "simulated pose" if manifold.simulated else "pose")
    points = format_count(len(manifold.space.names), "point")
    message = f"Wrote the manifold {manifold.hash[:12]} to {out}: {poses} of {points}"
    if test_subjects:
        message += f"; held out: {', '.join(sorted(test_subjects))}"
    click.echo(sanitize_text(message))


@command.command()
@click.argument("manifold_path", metavar="MANIFOLD", type=click.Path(path_type=Path))
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--out", type=click.Path(path_type=Path), metavar="FILE", help="A new CSV file.  [default: standard output]"
)
@reading_options()
def embed(manifold_path: Path, file: Path, out: Path | None, **settings: Any) -> None:
    """Write each frame's coordinates and its distance from the manifold, as CSV."""
    import numpy as np

    from smadbench.alignment.matching import get_scorable_joints
    from smadbench.evaluation.manifold_fitting import build_body
    from smadbench.io.files import write_atomically
    from smadbench.io.outputs import check_new_file
    from smadbench.io.writing import format_csv, format_number_rows
    from smadbench.manifold import Manifold
    from smadbench.training.opening import read

    if out:
        check_new_file(out)
    manifold = Manifold.load(manifold_path)
    motion = read(file, **settings)
    get_scorable_joints(motion)  # raises InputError if there are none
    try:
        coordinates, distances = manifold.embed_body(build_body(motion))
    except InputError as error:
        raise InputError(f"{file.name}: {error}") from None
    coordinate_names = [f"coordinate_{index + 1}" for index in range(coordinates.shape[1])]
    header = format_csv([["time", *coordinate_names, "off_manifold_mm"]])
    rows = np.column_stack([motion.times, coordinates, distances]).round(6)
    content = header.encode() + format_number_rows(rows, ",")
    if out:
        write_atomically(out, content, replace=False)
    else:
        click.echo(content, nl=False)
