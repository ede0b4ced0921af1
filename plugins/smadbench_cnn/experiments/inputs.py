"""Table 1: the error on the manifold for each network input, trained and tested on all views."""

from smadbench.api.experiments import ExperimentOptions, ExperimentResult, PlotPoint
from smadbench.report.table import Table, format_row_value
from smadbench_cnn import NETWORKS
from smadbench_cnn.experiments.comparison import ComparisonRunner, find_overall_row, get_plot_point
from smadbench_cnn.experiments.findings import is_less
from smadbench_cnn.experiments.sources import BASELINES, DEPTH_NETWORK, MAP_NETWORK, select_sources


def _select_sources_with_fusion(options: ExperimentOptions) -> list[str]:
    """Select the sources; if trials share a reference file, and so are views of one performance, add their fusion."""
    sources = select_sources(options, list(NETWORKS))
    reference = options.study.get_reference()
    reference_paths = [trial.files[reference] for trial in options.study.trials if reference in trial.files]
    if len(set(reference_paths)) == len(reference_paths):
        return sources
    estimators = [name for name in sources if name not in BASELINES]
    fused_estimators = [f"fused@{name}" for name in sources if name in (MAP_NETWORK, DEPTH_NETWORK)]
    return [*estimators, *fused_estimators, *BASELINES]


def _evaluate_findings(errors: dict[str, float | None]) -> dict[str, bool | None]:
    """Test the paper's findings on the relative MSE of each source."""
    map_error = errors.get(MAP_NETWORK)
    depth_error = errors.get(DEPTH_NETWORK)
    return {
        "Heatmaps with limb-maps beat heatmaps alone": is_less(map_error, errors.get("rgb-heatmaps")),
        "Heatmaps with limb-maps beat limb-maps alone": is_less(map_error, errors.get("rgb-limb-maps")),
        "Heatmaps with limb-maps beat the colour box": is_less(map_error, errors.get("rgb-bb")),
        "Heatmaps with limb-maps beat the depth box": is_less(map_error, depth_error),
        "The depth box beats the depth silhouette": is_less(depth_error, errors.get("depth-silhouette")),
    }


def run_experiment(options: ExperimentOptions) -> ExperimentResult:
    """Compare the networks, their fusion over views, and the baselines."""
    sources = _select_sources_with_fusion(options)
    runner = ComparisonRunner(options)
    result = runner.compare_sources(sources, ("manifold", "position"))
    table_rows = []
    points: dict[str, PlotPoint] = {}
    for source in sources:
        relative_mse = runner.record_errors(result, source)
        points[source] = get_plot_point(relative_mse)
        table_rows.append(
            [
                source,
                format_row_value(relative_mse, 3, interval=True),
                format_row_value(find_overall_row(result, source, "mse"), 4),
                format_row_value(find_overall_row(result, source, "pa_mpjpe")),
            ]
        )
    headers = ["estimator", "relative MSE (95% CI)", "MSE", "PA-MPJPE (mm)"]
    table = Table("inputs", "Table 1: error by input", headers, table_rows, options.describe_split())
    findings = _evaluate_findings({source: value for source, (value, _) in points.items()})
    return runner.build_result(table, {"": points}, findings)
