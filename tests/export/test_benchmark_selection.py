"""Which cases s2s-bench runs."""

from click.testing import CliRunner

from sketch2symm.export.benchmark import cli, measure
from sketch2symm.export.benchmark.cases import CASES


def test_directory_case_runs_only_on_request(monkeypatch):
    selections = []

    def record_cases(preset, checkpoint, cases, *_, **__):
        """Record the names of `cases` instead of timing them."""
        selections.append({case.name for case in cases})
        return {"rows": [{}]}

    monkeypatch.setattr(measure, "run_benchmark", record_cases)
    for row_options in ([], ["--row", "s2s-run-1000"]):
        CliRunner().invoke(cli.main, ["--json", *row_options], catch_exceptions=False)
    assert selections == [{case.name for case in CASES} - {"s2s-run-1000"}, {"s2s-run-1000"}]
