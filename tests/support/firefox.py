"""The system's Firefox, behind the subset of Playwright's Page API that the shared tests use.

Playwright drives only its own patched Firefox reliably. Any Firefox supports WebDriver BiDi without a driver.
"""

import base64
import itertools
import json
import os
import shutil
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from support.tools import _fail_or_skip, require_module


@contextmanager
def _run_process(command, **settings):
    """Yield a process that runs `command` with the Popen `settings`, and terminate it on exit."""
    with subprocess.Popen(command, text=True, **settings) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.wait()


@contextmanager
def _start_virtual_display():
    """Start Xvfb, and yield an environment that uses it. Headless Firefox has no WebGL without a display."""
    program = shutil.which("Xvfb") or _fail_or_skip("Xvfb: apt install xvfb libgl1-mesa-dri")
    with _run_process([program, "-displayfd", "1", "-nolisten", "tcp"], stdout=subprocess.PIPE) as process:
        yield {**os.environ, "DISPLAY": f":{process.stdout.readline().strip()}"}


@contextmanager
def launch_firefox():
    """Yield a `Page` in a new Firefox profile. Downloads are saved in its `downloads` directory."""
    program = (
        shutil.which("firefox-esr") or shutil.which("firefox") or _fail_or_skip("Firefox: apt install firefox-esr")
    )
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory, _start_virtual_display() as environment:
        profile, downloads = Path(directory), Path(directory, "downloads")
        downloads.mkdir()
        settings = {
            "browser.download.folderList": 2,
            "browser.download.dir": str(downloads),
            "browser.download.alwaysOpenPanel": False,
            "ui.prefersReducedMotion": 1,
            "webgl.force-enabled": True,  # on Mesa's software renderer too
            "webgl.override-unmasked-renderer": "GPU",  # The page does not use WebGL if it detects that renderer.
        }
        lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in settings.items())
        (profile / "user.js").write_text("".join(lines))
        command = [program, "--headless", "--no-remote", "--profile", directory, "--remote-debugging-port", "0"]
        with _run_process(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
            address = next(line.split()[-1] for line in process.stderr if "BiDi listening on" in line)
            threading.Thread(target=process.stderr.read, daemon=True).start()  # A full pipe would block Firefox.
            connect = require_module("websockets.sync.client").connect
            with connect(f"{address}/session", max_size=None, proxy=None) as socket:
                yield Page(socket, downloads)


class Page:
    """One Firefox tab. The public methods have the names and behavior of Playwright's."""

    def __init__(self, socket, downloads):
        self._socket = socket
        self._command_ids = itertools.count()
        self.downloads = downloads
        self._send_command("session.new", capabilities={})
        self._tab = self._send_command("browsingContext.create", type="tab")["context"]
        self.keyboard = SimpleNamespace(type=self._type_text)
        self.mouse = SimpleNamespace(
            move=lambda x, y: self._send_pointer_action(type="pointerMove", x=round(x), y=round(y)),
            down=lambda: self._send_pointer_action(type="pointerDown", button=0),
            up=lambda: self._send_pointer_action(type="pointerUp", button=0),
        )

    def goto(self, url):
        self._send_command("browsingContext.navigate", context=self._tab, url=url, wait="complete")

    def reload(self):
        self._send_command("browsingContext.reload", context=self._tab, wait="complete")

    def set_viewport_size(self, size):
        self._send_command("browsingContext.setViewport", context=self._tab, viewport=size)

    def evaluate(self, source, argument=None):
        """Evaluate `source`, an expression or a function of `argument`. Both argument and result pass as JSON."""
        expression = f"""(async (value) => JSON.stringify(
            await (typeof value === "function" ? value({json.dumps(argument)}) : value) ?? null))({source})"""
        response = self._send_command(
            "script.evaluate", expression=expression, target={"context": self._tab}, awaitPromise=True
        )
        assert response["type"] == "success", response["exceptionDetails"]["text"]
        return json.loads(response["result"]["value"])

    def screenshot(self):
        return base64.b64decode(self._send_command("browsingContext.captureScreenshot", context=self._tab)["data"])

    def _type_text(self, text):
        """Press and release the key of each character of `text`."""
        keys = [{"type": event_type, "value": key} for key in text for event_type in ("keyDown", "keyUp")]
        self._send_command(
            "input.performActions", context=self._tab, actions=[{"type": "key", "id": "keys", "actions": keys}]
        )

    def _send_pointer_action(self, **action):
        """Perform the BiDi pointer `action` with the mouse."""
        mouse = {"type": "pointer", "id": "mouse", "actions": [action]}
        self._send_command("input.performActions", context=self._tab, actions=[mouse])

    def _send_command(self, method, **parameters):
        """Send the BiDi command `method` with `parameters`, and return its result."""
        self._socket.send(json.dumps({"id": next(self._command_ids), "method": method, "params": parameters}))
        response = json.loads(self._socket.recv(120))
        assert response["type"] == "success", response
        return response["result"]
