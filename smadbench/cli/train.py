"""The ``train`` command."""

from pathlib import Path
from typing import Any

import click

from smadbench.cli.options import PATH, plugin_option, pop_training_settings, study_option, training_options
from smadbench.errors import format_count, format_list


@click.command("train")
@click.argument("estimator")
@study_option
@click.option("--out", type=PATH, metavar="FILE", help="[default: ESTIMATOR-HASH.safetensors]")
@training_options
@click.option("--where", multiple=True, metavar="FIELD=VALUE", help="Train only on matching trials; repeatable.")
@click.option("--all-subjects", is_flag=True, help="Also train on the held-out subjects, for use elsewhere.")
@click.option("--manifold", metavar="FILE", help="Regress onto a saved manifold, instead of fitting one.")
@click.option("--curve", type=PATH, metavar="FILE", help="Draw the learning curve as SVG or PDF.")
@plugin_option
def command(estimator: str, out: Path | None, curve: Path | None, **options: Any) -> None:
    """Train an estimator on a study's training subjects.

    An interrupted run resumes when the same command is given again.
    """
    settings = pop_training_settings(options)
    if curve and curve.suffix.lower() not in (".svg", ".pdf"):
        raise click.UsageError(f"expected --curve to end in .svg or .pdf, got '{curve.name}'")
    from rich.console import Console

    from smadbench.api.training import train
    from smadbench.io.outputs import check_new_file, check_writable
    from smadbench.report.terminal import print_summary
    from smadbench.report.training import format_learning_curve, write_learning_curve

    if curve:
        check_new_file(curve)
    if out is None:
        check_writable(Path())
    model = train(estimator, out=out, **options, **settings)
    metadata = model.metadata
    if out is None:
        out = Path(f"{metadata.estimator}-{model.hash[:8]}.safetensors")
        model.save(out)
    if curve and metadata.curve:
        write_learning_curve(curve, metadata)
    frames = format_count(metadata.frames, "simulated frame" if metadata.simulated else "frame")
    subjects = f"{format_count(len(metadata.subjects), 'subject')} ({format_list(metadata.subjects, 6)})"
    lines = [("Wrote", str(out)), ("Trained", f"on {frames} of {subjects}")]
    if metadata.curve:
        lines.append(("Loss", format_learning_curve(metadata.curve)))
    if not options["all_subjects"]:
        study_argument = f" --study {options['study']}" if options["study"] else ""
        sources = f"{metadata.estimator} {metadata.reference}"
        lines.append(("Next", f"smadbench compare {sources}{study_argument} --weights {out}"))
    print_summary(Console(), lines)
