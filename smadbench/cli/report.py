"""The ``smadbench report`` command."""

import click

from smadbench.errors import sanitize_text


@click.command("report")
@click.argument("result_directory")
def command(result_directory: str) -> None:
    """Rebuild the report of a stored result.

    RESULT_DIRECTORY is the --out of `smadbench compare`. Its report.html, tables and figures are rebuilt without the
    recordings. With result.json alone, the report is partial and lists what is missing.
    """
    from smadbench.api.reporting import rebuild_report

    click.echo(sanitize_text(f"Open {rebuild_report(result_directory)}"), err=True)
