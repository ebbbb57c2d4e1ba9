"""Tests of the benchmark's report. None asserts a speed."""

import json
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner
from PIL import Image
from support import narrow

from sketch2symm.export.benchmark import cli, measure, worker
from sketch2symm.export.benchmark.cases import BASELINES, CASES, BenchmarkCase
from sketch2symm.export.benchmark.report import format_report
from sketch2symm.export.benchmark.torch_cases import load_baseline_model
from sketch2symm.export.benchmark.workload import Workload
from sketch2symm.training.checkpoint import save_model
from sketch2symm.training.config import PRESETS
from sketch2symm.training.networks.alignment import DeformationAlignmentNetwork
from sketch2symm.training.networks.model import Sketch2Symm

BLOCK_IMPORTS_SCRIPT = """
import sys
sys.modules.update(dict.fromkeys(["onnx", "onnxruntime", "trimesh", "openvino", "matplotlib", "numba", "scipy"]))
"""
QUICK_OPTIONS = ["--json", "--threads", "1", "--rounds", "1"]
EMPTY_WORKLOAD = Workload(Path(), Path(__file__), "fast", [], None, [])


def test_report_has_all_metrics_and_skip_reasons(tmp_path, monkeypatch):
    monkeypatch.setattr(measure, "_get_available_memory", lambda: 0)
    cases = [case for case in CASES if case.name in ("s2s", "s2s-cpu-fp16")]
    cases.append(BenchmarkCase("broken", "onnx_cases.create_backend_runner", arguments={"precision": "fp32"}))
    cases.append(BenchmarkCase("absent", "onnx_cases.create_backend_runner", ("no_such_module",)))
    monkeypatch.setattr(cli, "CASES", cases)
    chart_path = tmp_path / "chart.png"
    result = CliRunner().invoke(cli.main, [*QUICK_OPTIONS, "--chart", str(chart_path)], catch_exceptions=False)

    report = json.loads(result.stdout)
    default_row, fp16_row = report["rows"]
    assert (default_row["name"], fp16_row["setting"], report["weights"]) == ("s2s", "cpu fp16", "shipped")
    assert 0 < fp16_row["p50_ms"] <= fp16_row["p99_ms"] and fp16_row["startup_s"] > 0
    assert 0 < fp16_row["stage1_share"] == pytest.approx(1 - fp16_row["stage2_share"])
    assert 0 < fp16_row["difference"] < 0.004
    assert fp16_row["peak_mb"] is None or fp16_row["peak_mb"] < 400, "the parent's memory must not be counted"
    assert report["groups"] == [["s2s", "s2s-cpu-fp16"], ["s2s"]]
    assert "has no fp32 graph" in report["skipped"][0]["reason"]
    assert re.search(r"\| s2s-cpu-fp16 \| cpu fp16 +\| 1 ", format_report(report))  # The width depends on the backend.
    assert "Skipped (no_such_module is not installed): absent." in format_report(report)
    assert Image.open(chart_path).format == "PNG"


def test_case_is_reported_at_fastest_thread_count(monkeypatch):
    milliseconds_by_case = {"a": {1: 3, 2: 1, 4: 2}, "b": {1: 4, 2: 5, 4: 6}, "c": {None: 7}}

    class FakeWorker:
        """Reports fixed durations, without starting a process."""

        def __init__(self, case, workload):
            """Look up the duration for `case` and the thread count of `workload`."""
            self.seconds = milliseconds_by_case[case.name][workload.threads] / 1000

        def call_method(self, method_name, *_, timeout=None):
            """Return the result of `method_name`."""
            return {"time_calls": [self.seconds], "time_stage1_calls": []}.get(method_name)

        def close(self):
            """Do nothing."""

    monkeypatch.setattr(measure, "Worker", FakeWorker)
    cases = [BenchmarkCase("a", ""), BenchmarkCase("b", ""), BenchmarkCase("c", "", sets_threads=False)]
    scheduler = measure._CaseScheduler(EMPTY_WORKLOAD, 2, {}, lambda _: None)
    scheduler.run_cases(cases, [1, 2, 4])
    rows = map(scheduler.summarize_case, cases)
    assert [(row["threads"], row["p50_ms"]) for row in rows] == [(2, 1), (1, 4), (None, 7)]


def test_calls_are_reported_as_multiples_of_faster_script():
    fields = {"table": "call", "setting": "cpu", "threads": 1, "p99_ms": 99, "peak_mb": None}
    medians = {"s2s-png-obj": 30, "script-fp32": 50, "script-int8": 40}
    rows = [{"name": name, "p50_ms": median, **fields} for name, median in medians.items()]
    hardware = {"cpu": "", "cores": 1, "gpu": None}
    report = {"preset": "", "weights": "", "hardware": hardware, "groups": [], "skipped": [], "versions": {}}
    lines = format_report(report | {"rows": rows}).splitlines()
    multiples = [line.split("|")[7].strip() for line in lines if line.startswith(("| Row", "| s"))]
    assert multiples == ["Over script", "0.75", "1.25", "1.00"]


def test_every_preset_can_be_selected():
    (option,) = (parameter for parameter in cli.main.params if parameter.name == "preset")
    assert set(option.type.choices) == set(PRESETS)


def test_case_not_started_by_deadline_is_skipped():
    skip_reasons = {}
    scheduler = measure._CaseScheduler(EMPTY_WORKLOAD, 1, skip_reasons, lambda _: None)
    scheduler.run_cases([BenchmarkCase("late", "")], [1], jobs=2, start_deadline=0)
    assert skip_reasons["late"].startswith("failed: the start timeout expired")


@torch.no_grad()
def test_paper_references_are_encoded_once(tmp_path, monkeypatch):
    model = Sketch2Symm(narrow.PAPER).eval()
    model.stage1.references.uniform_()
    checkpoint_path = tmp_path / "model.safetensors"
    save_model(model, checkpoint_path)
    sketch = (torch.rand(1, 1, 32, 32) < 0.2).float()
    category = torch.eye(len(model.category_names))[4:5]
    expected = model(sketch, category)

    first_baseline = load_baseline_model(checkpoint_path, tmp_path)
    monkeypatch.delattr(DeformationAlignmentNetwork, "encode_image")
    for baseline in (first_baseline, load_baseline_model(checkpoint_path, tmp_path), first_baseline.reparameterize()):
        torch.testing.assert_close(baseline(sketch, category), expected, atol=1e-3, rtol=1e-3)


def test_unresponsive_worker_times_out(monkeypatch):
    monkeypatch.setattr(worker, "_TIMEOUT_SECONDS", 0)
    with closing(worker.Worker(CASES[0], None)) as case_worker, pytest.raises(worker.CaseError, match="no response"):
        case_worker.call_method("start_runner")


@pytest.mark.slow
def test_pytorch_cases_need_no_other_library(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(BLOCK_IMPORTS_SCRIPT)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    row_options = ["--row", "s2s", "--row", "torch-eager", "--row", "openvino-plain"]
    command = [sys.executable, "-c", f"from {cli.__name__} import main; main()", *QUICK_OPTIONS, *row_options]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert [row["name"] for row in report["rows"]] == ["torch-eager"]
    assert [row["name"] for row in report["skipped"]] == ["s2s", "openvino-plain"]


@pytest.mark.slow
@pytest.mark.run_first
def test_every_case_runs_and_matches_pytorch():
    report = json.loads(CliRunner().invoke(cli.main, QUICK_OPTIONS, catch_exceptions=False).stdout)
    assert not [row for row in report["skipped"] if row["reason"].startswith("failed")]
    expected_names = {"s2s", "s2s-cpu-fp32", "s2s-png-mesh", "torch-png-mesh", "s2s-run-mesh", *BASELINES}
    expected_names |= {case.name for case in CASES if case.table == "call"}
    missing_names = expected_names - {row["name"] for row in report["rows"]}
    assert missing_names <= {"torch-compile-bf16"}
    assert all(row["difference"] < 0.02 for row in report["rows"] if row["table"] == "networks")
    assert "Over vit-tiny" in format_report(report) and "Over import-torch" in format_report(report)
