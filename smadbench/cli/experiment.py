"""The ``smadbench experiment`` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, override

import click

from smadbench.cli.options import execution_options, folds_option, pop_training_settings, study_option, training_options

if TYPE_CHECKING:
    from smadbench.api.experiments import ExperimentResult
    from smadbench.hooks import Experiment


def _get_experiments() -> dict[str, Experiment]:
    """Return the experiments of all plugins, by name."""
    from smadbench import registry
    from smadbench.hooks import Experiment

    return registry.get_all(Experiment)


class ExperimentCommand(click.Command):
    """A command whose help lists the registered experiments."""

    @override
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if experiments := _get_experiments():
            with formatter.section("Experiments"):
                formatter.write_dl([(name, experiment.description) for name, experiment in experiments.items()])
        super().format_options(ctx, formatter)


def _print_result(result: ExperimentResult) -> None:
    """Print the tables and notes of ``result``."""
    from rich.console import Console

    from smadbench.report import summary, terminal

    notes = list(result.notes)
    if result.study.credit:
        notes.append(f"Data: {result.study.credit}")
    if result.study.simulated:
        notes.append(summary.SIMULATED_BANNER)
    console = Console()
    for table in result.tables:
        terminal.print_table(console, table)
    for note in notes:
        console.print(terminal.make_literal_text(note))


@click.command("experiment", cls=ExperimentCommand)
@click.argument("name")
@study_option
@folds_option
@click.option("--estimator", "estimators", multiple=True, metavar="NAME", help="In place of the paper's; repeatable.")
@click.option("--normal", metavar="FIELD=VALUE", help="The condition that selects the normal trials.")
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Write the tables and the figure there.")
@click.option("--json", "as_json", is_flag=True, help="Print only the numbers, as JSON.")
@training_options
@execution_options
def command(name: str, out: Path | None, as_json: bool, **options: Any) -> None:
    """Repeat an experiment of a paper on a study.

    Estimators are scored against the study's reference. Trained models are
    cached, so a second run is faster.
    """
    experiments = _get_experiments()
    experiment = experiments[click.Choice(list(experiments)).convert(name, None, None)]
    training = pop_training_settings(options)
    from smadbench.api.experiments import RESULT_FILE_NAME, ExperimentOptions
    from smadbench.hooks import load_implementation
    from smadbench.report.output_directory import OutputDirectory

    output_directory = OutputDirectory(out, [RESULT_FILE_NAME]) if out else None  # validated before the long run
    experiment_options = ExperimentOptions(
        study_path=options["study"],
        fold_count=options["folds"],
        estimators=options["estimators"],
        normal_condition=options["normal"],
        training=training,
        jobs=options["jobs"],
        scheduler=options["scheduler"],
    )
    result: ExperimentResult = load_implementation(experiment.run)(experiment_options)
    if output_directory:
        with output_directory.replace_files():
            result.write(output_directory)
    if as_json:
        click.echo(result.to_json(), nl=False)
    else:
        _print_result(result)
