"""The ``cache`` command."""

import click

from smadbench.errors import sanitize_text

_MODEL_KINDS = ("model", "checkpoint")


@click.command("cache")
@click.argument("action", type=click.Choice(["show", "clear"]), default="show")
@click.option("--keep-models", is_flag=True, help="With clear: retain the trained models.")
def command(action: str, keep_models: bool) -> None:
    """Show or clear the cache.

    It holds scored trials, detections and trained models.
    SMADBENCH_CACHE sets its directory, and SMADBENCH_CACHE_GB its size limit.
    """
    from smadbench.io import disk_cache

    total_bytes = 0
    for kind in disk_cache.KINDS:
        if action == "clear" and not (keep_models and kind in _MODEL_KINDS):
            for _, _, name in disk_cache.list_entries(kind):
                disk_cache.delete_entry(kind, name)
        sizes = [size for _, size, _ in disk_cache.list_entries(kind)]
        total_bytes += sum(sizes)
        click.echo(f"{kind:<11}{len(sizes):>8,}{sum(sizes) / 1e6:>10,.1f} MB")
    location = disk_cache.get_location()
    click.echo(
        sanitize_text(f"{total_bytes / 1e6:,.1f} MB of at most {location.limit / 1e9:g} GB in {location.directory}")
    )
