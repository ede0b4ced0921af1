"""The ``new-plugin`` command."""

import click


@click.command("new-plugin")
@click.argument("name")
@click.option(
    "--kind",
    type=click.Choice(["estimator", "metric", "format"]),
    default="estimator",
    show_default=True,
    help="What it adds. The estimator refines the kinect source.",
)
def command(name: str, kind: str) -> None:
    """Write ./NAME/, a working plugin with a test, to start from."""
    from smadbench.registry.scaffolding import create_plugin

    code_path, *next_commands = create_plugin(name, kind)
    click.echo(f"Wrote ./{name}/; its code is in {code_path}. Next:\n")
    for next_command in next_commands:
        click.echo(f"  {next_command}")
