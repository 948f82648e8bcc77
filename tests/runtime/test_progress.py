"""The line of progress, as a terminal and a notebook receive it."""

import os
import re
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
import os, sys
from shrinkwood.cli.terminal import console, echo, is_terminal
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
        print("[b]a result[/b]")
        assert is_terminal() == os.isatty(1)
        console().print("a table")
        with progress(total=4) as advance:
            advance(1)
            os.read(0, 1)
            echo(b"some JSON")
except KeyboardInterrupt:
    pass
print((sys.stdout, sys.stderr) == (sys.__stdout__, sys.__stderr__), file=sys.stderr)
"""


class Session:
    def __init__(self, columns=80, stdout=None):
        import termios

        self.master, slave = pty.openpty()
        termios.tcsetwinsize(slave, (24, columns))
        self.child = subprocess.Popen(
            [sys.executable, "-c", PROGRAM],
            stdin=subprocess.PIPE,
            stdout=stdout or slave,
            stderr=slave,
            bufsize=0,
            env={**os.environ, "TERM": "xterm", "PYTHONUTF8": "1", "COLUMNS": str(columns)},
        )
        os.close(slave)
        self.received = b""

    def wait_for(self, text):
        while text.encode() not in self.received:
            self.received += os.read(self.master, 4096)

    def screen(self):
        """What is left to see, once each move of the cursor and each erasure has had its effect."""
        self.wait_for("True\r\n")
        self.output = self.child.communicate()[0]
        os.close(self.master)
        lines, self.widest = [""], 0
        for part in re.split(r"(\x1b\[[\d;?]*\w|\r|\n)", self.received.decode()):
            if part == "\n":
                lines.append("")
            elif part == "\x1b[1A":
                assert lines.pop() == ""
            elif part == "\x1b[2K":
                lines[-1] = ""
            elif part.isprintable():
                lines[-1] += part
                self.widest = max(self.widest, len(lines[-1]))
        return lines[:-1]


@pytest.mark.parametrize("stdout", [None, subprocess.PIPE])
def test_a_terminal_sees_life_then_a_count_and_keeps_only_what_was_printed(stdout):
    session = Session(stdout=stdout)
    session.wait_for("Ajustement")
    session.child.stdin.write(b"\n")
    session.wait_for(" 25")
    session.child.stdin.write(b"\n")
    results = ["[b]a result[/b]", "a table", "some JSON"]
    assert session.screen() == ["a remark", *([] if stdout else results), "True"]
    assert not stdout or session.output.decode().splitlines() == results


def test_ctrl_c_leaves_nothing_even_on_a_narrow_terminal():
    session = Session(columns=20)
    session.wait_for("Ajustement")
    # Shown while the work goes on, since a killed process could not give it back.
    assert session.received.rindex(b"\x1b[?25h") > session.received.rindex(b"\x1b[?25l")
    session.child.send_signal(signal.SIGINT)
    assert session.screen() == ["True"]
    assert session.widest <= 20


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
    assert outputs[1]["content"]["data"]["text/plain"].startswith("Long 50%")
    assert '<progress value="0.5">' in outputs[1]["content"]["data"]["text/html"]
    assert not any(outputs[-1]["content"]["data"].values())
