"""The ``convert`` command."""

from pathlib import Path
from typing import Any

import click

from smadbench.cli.options import reading_options
from smadbench.errors import InputError, format_count, sanitize_text


@click.command("convert")
@click.argument("file", type=click.Path(path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--joints", is_flag=True, help="Write the canonical joints instead of the file's points.")
@reading_options()
def command(file: Path, out: Path, joints: bool, **settings: Any) -> None:
    """Write a recording as a plain table (.csv), .trc or .c3d.

    Times, axes and gaps stay as they are. OUT must not exist yet.
    """
    from smadbench.io.writing import write
    from smadbench.training.opening import read

    motion = read(file, **settings)
    if joints:
        motion = motion.joints()
        if not motion.names:
            raise InputError(f"{file.name} has no known joints; omit --joints, or name its --skeleton")
    write(motion, out)
    for note in motion.provenance.notes:
        click.echo(sanitize_text(f"Assumed: {note}"), err=True)
    click.echo(sanitize_text(f"Wrote {format_count(len(motion), 'frame')} to {out}"), err=True)
