"""The line of progress, as a terminal and a notebook receive it."""

import os
import signal
import subprocess
import sys
import threading

import pytest

from shrinkwood.runtime import progress as module
from shrinkwood.runtime.progress import progress

pty = pytest.importorskip("pty")

# Waits inside one native call, until a line comes on standard input.
PROGRAM = """
import os, sys, warnings
from shrinkwood.language import choose, deferred
from shrinkwood.runtime import progress as module
from shrinkwood.runtime.progress import progress

module._QUIET_SECONDS = module._SETTLED_SECONDS = 0
module._TICK_SECONDS = 0.01
choose("fr")
try:
    with progress(deferred("Fitting")):
        os.read(0, 1)
        print("a remark", file=sys.stderr)
        with progress(total=4) as advance:
            advance(1)
            os.read(0, 1)
except KeyboardInterrupt:
    pass
print(sys.stderr is sys.__stderr__)
"""


class Session:
    def __init__(self, columns=80):
        import termios

        self.master, slave = pty.openpty()
        termios.tcsetwinsize(slave, (24, columns))
        self.child = subprocess.Popen(
            [sys.executable, "-c", PROGRAM],
            stdin=subprocess.PIPE,
            stdout=slave,
            stderr=slave,
            bufsize=0,
            env={**os.environ, "TERM": "xterm", "PYTHONUTF8": "1"},
        )
        os.close(slave)
        self.received = b""

    def wait_for(self, text):
        while text.encode() not in self.received:
            self.received += os.read(self.master, 4096)

    def screen(self):
        """What is left to see, once each carriage return has had its effect."""
        self.wait_for("True\r\n")
        self.child.communicate()
        os.close(self.master)
        lines = []
        for written in self.received.decode().split("\r\n")[:-1]:
            line = ""
            for part in written.split("\r"):
                line = part + line[len(part) :]
            lines.append(line.rstrip())
        return lines


def test_a_terminal_sees_life_then_a_count_and_keeps_only_what_was_printed():
    session = Session()
    session.wait_for("Ajustement [ ")
    session.child.stdin.write(b"\n")
    session.wait_for("Ajustement [=====               ] 25")
    session.child.stdin.write(b"\n")
    assert session.screen() == ["a remark", "True"]


def test_ctrl_c_leaves_nothing_even_on_a_narrow_terminal():
    session = Session(columns=20)
    session.wait_for("Ajustement")
    session.child.send_signal(signal.SIGINT)
    assert session.screen() == ["True"]
    assert b"\x1b" not in session.received
    assert max(map(len, session.received.split(b"\r"))) < 20


def test_a_pipe_sees_nothing_and_starts_no_thread(capsys, monkeypatch):
    monkeypatch.setattr(module, "_ticker", module._Ticker())
    monkeypatch.delattr(threading.Thread, "start")
    with progress("Long", 2) as advance:
        advance(1)
    assert capsys.readouterr() == ("", "")


def test_a_notebook_updates_one_display_and_empties_it():
    manager = pytest.importorskip("jupyter_client.manager")
    pytest.importorskip("ipykernel")
    cell = """
import time
from shrinkwood.runtime import progress as module

module._QUIET_SECONDS = module._SETTLED_SECONDS = 0
with module.progress("Long", 2) as advance:
    advance(1)
    while module._ticker.line.screen is None:
        time.sleep(0.05)
"""
    messages = []
    with manager.run_kernel() as kernel:
        kernel.execute_interactive(cell, output_hook=messages.append, timeout=120)
    outputs = [m for m in messages if m["msg_type"] not in ("status", "execute_input")]
    assert [m["msg_type"] for m in outputs[:2]] == ["display_data", "update_display_data"]
    assert len({m["content"]["transient"]["display_id"] for m in outputs}) == 1
    assert outputs[1]["content"]["data"]["text/plain"].startswith("Long [==========          ] 50%")
    assert not any(outputs[-1]["content"]["data"].values())
