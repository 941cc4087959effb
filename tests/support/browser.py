"""Headless Chromium, driven over its DevTools pipe. It can reach nothing but loopback."""

import base64
import itertools
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress

from support.machine import eventually, require

_SECONDS = 60
_FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # it refuses to start as root otherwise
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-extensions",
    "--disable-breakpad",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--password-store=basic",
    "--hide-scrollbars",
)
_KEYS = {"Enter": (13, "\r"), "Tab": (9, ""), "Backspace": (8, ""), "ArrowLeft": (37, ""), "/": (191, "/")}


@contextmanager
def chromium():
    require(program := shutil.which("chromium"), "chromium")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        # It reads descriptor 3 and writes 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "-", program, *_FLAGS]
        with subprocess.Popen(
            [*command, f"--user-data-dir={profile}"],
            env={
                "PATH": os.environ["PATH"],
                "HOME": profile,
                "FONTCONFIG_FILE": os.environ.get("FONTCONFIG_FILE", "fonts.conf"),
            },
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        ) as process:
            try:
                yield Browser(process)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


class Browser:
    """A headless Chromium, driven over its DevTools protocol."""

    def __init__(self, process):
        self._process = process
        self._numbers = itertools.count(1)
        self._unread = b""
        self.events = []

    def call(self, method, session=None, **parameters):
        request = {"id": next(self._numbers), "method": method, "params": parameters}
        self._process.stdin.write(json.dumps(request | ({"sessionId": session} if session else {})).encode() + b"\0")
        while (message := self._receive()).get("id") != request["id"]:
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], _SECONDS)[0], "Chromium does not answer"
            chunk = self._process.stdout.read(2**20)
            assert chunk, "Chromium has ended"
            self._unread += chunk
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)


class Tab:
    """One page in the browser."""

    def __init__(self, browser):
        self._browser = browser
        self._target = browser.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = browser.call("Target.attachToTarget", targetId=self._target, flatten=True)["sessionId"]
        for domain in ("Runtime", "Log", "Network", "Page"):
            self.call(f"{domain}.enable")
        self.resize(1280, 800)

    def call(self, method, **parameters):
        return self._browser.call(method, self._session, **parameters)

    def close(self):
        if self._target:
            self._browser.call("Target.closeTarget", targetId=self._target)
        self._target = None

    def open(self, url):
        self.call("Page.navigate", url=url)
        return self

    def resize(self, width, height, scheme="light"):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def evaluate(self, expression):
        done = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in done, done
        return done["result"].get("value")

    def texts(self, selector):
        """Of the elements that are not hidden."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{found}.filter(node => !node.closest('[hidden]')).map(node => node.textContent)")

    def shows(self, selector, text=""):
        """Waits for it."""
        assert eventually(lambda: any(text in found for found in self.texts(selector))), (
            self.texts("main"),
            self.errors,
        )
        return True

    def click(self, selector, text=""):
        self.shows(selector, text)
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        self.evaluate(f"{found}.find(node => node.textContent.includes({json.dumps(text)})).click()")

    def waits_for(self, expression):
        """Waits until the expression is true in the page."""
        assert eventually(lambda: self.evaluate(expression)), (expression, self.evaluate("location.hash"), self.errors)
        return True

    def back(self):
        self.evaluate("new Promise(done => { addEventListener('hashchange', () => done()); history.back(); })")

    def reload(self):
        """Reloads the page, and waits until it has loaded. Nothing can be evaluated in between."""
        loads = len(self._seen("Page.loadEventFired"))

        def has_loaded():
            self._browser.call("Browser.getVersion")  # events are read only during a call
            return len(self._seen("Page.loadEventFired")) > loads

        self.call("Page.reload")
        assert eventually(has_loaded)

    def press(self, key):
        code, text = _KEYS[key]
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=code, text=text)

    def type(self, text):
        self.call("Input.insertText", text=text)

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def _seen(self, method):
        own = (event for event in self._browser.events if event.get("sessionId") == self._session)
        return [event["params"] for event in own if event.get("method") == method]

    @property
    def errors(self):
        """Exceptions, and whatever the page's policy blocked."""
        blocked = [seen for seen in self._seen("Log.entryAdded") if seen["entry"]["source"] == "security"]
        return self._seen("Runtime.exceptionThrown") + blocked

    @property
    def requests(self):
        return [seen["request"] for seen in self._seen("Network.requestWillBeSent")]
