"""A page that stays open in headless Chromium, which is asked about it through its DevTools pipe."""

import json
import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from itertools import count

import pytest

PATIENCE = 120  # seconds, which only a fault uses up


def chromium(profile):
    """Return the command for a browser that can reach no network, or skip the test."""
    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"]
    flags += ["disable-background-networking", "disable-component-update"]
    flags += ["host-resolver-rules=MAP * ~NOTFOUND", f"user-data-dir={profile}"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    return [program, *(f"--{flag}" for flag in flags)]


def until(condition):
    """Return the first true value of a function."""
    end = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < end
        time.sleep(0.1)
    return value


@contextmanager
def opened(path):
    """Open a page, and yield a function that calls a method of DevTools on it."""
    command = [*chromium(path.with_name("profile")), "--remote-debugging-pipe"]
    shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *command]
    with subprocess.Popen(shell, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as browser:
        numbers, session = count(), {}

        def call(method, **params):
            request = {"id": next(numbers), "method": method, "params": params} | session
            browser.stdin.write(json.dumps(request).encode() + b"\0")
            browser.stdin.flush()
            while True:
                reply = json.loads(b"".join(iter(lambda: browser.stdout.read(1).strip(b"\0"), b"")))
                if reply.get("id") == request["id"]:
                    return reply.get("result", {})

        try:
            session.update(
                call("Target.attachToTarget", flatten=True, **call("Target.createTarget", url=path.as_uri()))
            )
            yield call
        finally:
            browser.terminate()


def shown(call):
    """Return the text that a reader sees, which is none while the page loads."""
    result = call("Runtime.evaluate", expression="document.body?.innerText")
    return result.get("result", {}).get("value") or ""
