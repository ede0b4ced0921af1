"""Table 2: the error on the manifold for each combination of training views and test views."""

import math
from dataclasses import dataclass, field

from smadbench.api.experiments import ExperimentOptions, ExperimentResult, PlotPoint
from smadbench.errors import InputError, format_count
from smadbench.report.table import Table, format_row_value
from smadbench_cnn.experiments.comparison import ComparisonRunner, get_plot_point
from smadbench_cnn.experiments.findings import are_all_true, is_less
from smadbench_cnn.experiments.sources import DEPTH_NETWORK, MAP_NETWORK, select_sources

MAX_VIEW_COUNT = 12  # each view adds two trainings of every network

type ErrorsBySource = dict[str, float | None]  # relative MSE


def _list_views(options: ExperimentOptions) -> list[str]:
    """Return the study's views, and check their number."""
    trials = options.select_trials()
    views = list(dict.fromkeys(trial.fields["view"] for trial in trials if "view" in trial.fields))
    if not 2 <= len(views) <= MAX_VIEW_COUNT:
        raise InputError(
            f"{options.study.name} has {format_count(len(views), 'view')}, expected 2 to {MAX_VIEW_COUNT}; "
            "put {view} in its file patterns"
        )
    return views


@dataclass
class _ViewEvaluator:
    """Evaluates ``sources`` on combinations of views, and accumulates the table rows and plot points."""

    runner: ComparisonRunner
    sources: list[str]
    view_count: int
    table_rows: list[list[str]] = field(default_factory=list)
    plot: dict[str, dict[str, PlotPoint]] = field(default_factory=dict)

    def _format_views(self, views: list[str]) -> str:
        return "all" if len(views) == self.view_count else "+".join(views)

    def evaluate_views(self, training_views: list[str], test_views: list[str], *, fuse: bool = False) -> ErrorsBySource:
        """Train on ``training_views`` and test on ``test_views``, separately or, with ``fuse``, fused."""
        estimators = [f"fused@{source}" if fuse else source for source in self.sources]
        result = self.runner.compare_sources(
            estimators,
            ("manifold",),
            train_on=[f"view={','.join(training_views)}"],
            where=[f"view={','.join(test_views)}"],
        )
        training_label = self._format_views(training_views)
        if training_views[0] not in test_views:
            test_label = "the others"
        elif fuse:
            test_label = f"{len(test_views)} fused"
        else:
            test_label = self._format_views(test_views)
        errors: ErrorsBySource = {}
        table_row = [training_label, test_label]
        for source, estimator in zip(self.sources, estimators):
            relative_mse = self.runner.record_errors(result, estimator, trained=training_label, tested=test_label)
            errors[source] = relative_mse.value if relative_mse else None
            table_row.append(format_row_value(relative_mse, 3))
            self.plot.setdefault(source, {})[f"{training_label} → {test_label}"] = get_plot_point(relative_mse)
        self.table_rows.append(table_row)
        return errors


def run_experiment(options: ExperimentOptions) -> ExperimentResult:
    """Evaluate each single view; the best of them on the others, paired with each, and with all; then fusion.

    The first source ranks the views.
    """
    views = _list_views(options)
    sources = select_sources(options, (MAP_NETWORK, DEPTH_NETWORK))
    primary_source = sources[0]
    runner = ComparisonRunner(options)
    evaluator = _ViewEvaluator(runner, sources, len(views))

    single_view_errors = {view: evaluator.evaluate_views([view], [view]) for view in views}
    primary_errors = {view: errors[primary_source] for view, errors in single_view_errors.items()}
    best_view = min(views, key=lambda view: primary_errors[view] or math.inf)
    other_views = [view for view in views if view != best_view]
    cross_view_error = evaluator.evaluate_views([best_view], other_views)[primary_source]
    if len(other_views) > 1:  # otherwise the only pair is all views
        for view in other_views:
            evaluator.evaluate_views([best_view, view], [best_view, view])
    all_views_error = evaluator.evaluate_views(views, views)[primary_source]
    fusion_order = [best_view, *other_views]
    for fused_count in range(2, len(views) + 1):
        evaluator.evaluate_views(views, fusion_order[:fused_count], fuse=True)

    headers = ["trained on", "tested on", *(source.removeprefix("keypoint-") for source in sources)]
    caption = (
        f"Relative MSE on the manifold. Views are fused in the order {', '.join(fusion_order)}. "
        f"{options.describe_split()}"
    )
    table = Table("views", "Table 2: error by view", headers, evaluator.table_rows, caption, label_column_count=2)
    has_raised_view = any(view.lower() == "raised" for view in views)
    best_error = primary_errors[best_view] or 0
    worst_error = max(error or 0 for error in primary_errors.values())
    findings = {
        "The raised view is the best single view": best_view.lower() == "raised" if has_raised_view else None,
        "The maps beat the depth box in each single view": are_all_true(
            is_less(errors.get(MAP_NETWORK), errors.get(DEPTH_NETWORK)) for errors in single_view_errors.values()
        ),
        "Training on one view fails on the others (over twice the error)": is_less(2 * best_error, cross_view_error),
        "Training on all views is no worse than the worst single view": is_less(all_views_error, worst_error),
    }
    return runner.build_result(table, evaluator.plot, findings)
