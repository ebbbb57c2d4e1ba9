"""The telemetry setting that importing the ONNX Runtime backend applies."""

import os
import subprocess
import sys

import pytest

# ONNX Runtime has no getter for its telemetry state. The variable is set during the import, so nothing is uploaded.
_SCRIPT = """
import os, sys
import onnxruntime
onnxruntime.disable_telemetry_events = lambda: print("disabled")
del os.environ["ORT_DISABLE_TELEMETRY"]
if sys.argv[1]:
    os.environ["ORT_DISABLE_TELEMETRY"] = sys.argv[1]
import sketch2symm.runtime.backends.onnxruntime.session
"""


@pytest.mark.parametrize(("variable_value", "expected_output"), [("", "disabled"), ("1", "disabled"), ("0", "")])
def test_telemetry_of_earlier_import_is_disabled_unless_requested(variable_value, expected_output):
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    command = [sys.executable, "-c", _SCRIPT, variable_value]
    completed = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert completed.stdout.strip() == expected_output
