"""The argument and the return value of an experiment: ``run(ExperimentOptions) -> ExperimentResult``."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from smadbench._version import __version__
from smadbench.errors import InputError, format_count, format_list
from smadbench.evaluation.conditions import filter_trials
from smadbench.evaluation.splits import split_folds
from smadbench.report import exports
from smadbench.report.output_directory import OutputDirectory
from smadbench.report.table import Table
from smadbench.study import Study, Trial
from smadbench.study.loading import find_study
from smadbench.training.estimators import resolve_dependencies

SCHEMA_VERSION = 1
RESULT_FILE_NAME = "experiment.json"

type PlotPoint = tuple[float | None, tuple[float, float] | None]  # a value and its 95% CI


@dataclass(frozen=True, kw_only=True)
class ExperimentOptions:
    """The options of ``smadbench experiment``.

    Attributes
    ----------
    study_path
        The study's directory or file. If None, the study of the working directory, or else the demo.
    fold_count
        The number of cross-validation folds. If None, the study's single split is used.
    estimators
        If not empty, these replace the experiment's default estimators.
    normal_condition
        The ``FIELD=VALUE`` condition that selects the normal trials.
    training
        Training settings by name; see ``assign_training_settings``.
    jobs, scheduler
        The number of worker processes (None for automatic), or the address of a dask scheduler.
    """

    study_path: Path | None = None
    fold_count: int | None = None
    estimators: Sequence[str] = ()
    normal_condition: str | None = None
    training: Mapping[str, Any] = field(default_factory=dict)
    jobs: int | None = 1
    scheduler: str | None = None

    @cached_property
    def study(self) -> Study:
        """The study at ``study_path``."""
        return find_study(self.study_path)

    def select_trials(self, conditions: Sequence[str] = ()) -> list[Trial]:
        """Return the trials that are not excluded and meet every ``FIELD=VALUE`` condition."""
        return filter_trials(self.study, conditions)

    def assign_training_settings(
        self, sources: Sequence[str], baselines: Collection[str] = ()
    ) -> dict[str, Mapping[str, Any]]:
        """Assign ``training`` to the trainable estimators that ``sources`` depend on.

        Parameters
        ----------
        sources
            The names of the sources that will be evaluated.
        baselines
            The names of estimators that the experiment adds itself, and that take no settings.

        Returns
        -------
        dict
            ``training`` by estimator name, for the estimators that have presets. If none has, for all other trainable
            estimators except ``baselines``.
        """
        if not self.training:
            return {}
        trainable = {
            name: estimator
            for source in sources
            for name, estimator in resolve_dependencies(source, self.study.sources).items()
            if estimator and estimator.fit
        }
        names_with_presets = [name for name, estimator in trainable.items() if estimator.presets]
        target_names = names_with_presets or [name for name in trainable if name not in baselines]
        if not target_names:
            raise InputError(
                f"none of {format_list(self.estimators)} takes {format_list(self.training)}; remove the option"
            )
        return dict.fromkeys(target_names, self.training)

    def describe_split(self) -> str:
        """Return a caption sentence with the study's name, the number of test subjects and the number of folds."""
        folds = split_folds(self.study, self.fold_count)
        subject_count = sum(map(len, folds))
        if len(folds) > 1:
            return f"Study: {self.study.name}; {format_count(subject_count, 'subject')} in {len(folds)} folds."
        return f"Study: {self.study.name}; {format_count(subject_count, 'held-out subject')}."


@dataclass(frozen=True, kw_only=True)
class ExperimentResult:
    """The output of an experiment.

    Attributes
    ----------
    name
        The experiment's name, which is also that of its figure files.
    study
        The study on which it ran.
    rows
        The numbers, as JSON objects.
    findings
        For each hypothesis, whether it holds; None if it could not be tested.
    tables
        The tables to print and export.
    plot, axis_label
        The points of a dot plot by series and row label, and the label of its value axis.
    notes
        Sentences to print below the tables.
    """

    name: str
    study: Study
    rows: list[dict[str, Any]]
    findings: dict[str, bool | None]
    tables: list[Table]
    plot: dict[str, dict[str, PlotPoint]]
    axis_label: str
    notes: list[str]

    def to_json(self) -> str:
        """Return the content of experiment.json."""
        document = {
            "schema": SCHEMA_VERSION,
            "smadbench": __version__,
            "experiment": self.name,
            "study": self.study.name,
            "simulated": self.study.simulated,
            "credit": self.study.credit,
            "notes": self.notes,
            "rows": self.rows,
            "findings": self.findings,
        }
        return json.dumps(document, indent=1, allow_nan=False) + "\n"

    def write(self, output_directory: OutputDirectory) -> None:
        """Write experiment.json, the tables and the figure."""
        from smadbench.report.plotting import Drawing, draw_dot_plot, render_figure, use_style

        with use_style():
            drawing = Drawing(self.name, "", draw_dot_plot(self.plot, self.axis_label))
            figure = render_figure(drawing, self.study.simulated)
        output_directory.write(f"figures/{self.name}.svg", figure.svg)
        output_directory.write(f"figures/{self.name}.pdf", figure.pdf)
        for table in self.tables:
            exports.write_table(output_directory, table.name, table, self.study.simulated)
        output_directory.write(RESULT_FILE_NAME, self.to_json())
