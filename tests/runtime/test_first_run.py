"""Compiling and drawing in other processes, which must change no result."""

import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import partial

import pytest

import shrinkwood as sw
from shrinkwood.design.intake import training_sample
from shrinkwood.estimator.warmup import _GROUPS, TableKind, _warm_up
from shrinkwood.runtime.jit.first_run import needs_compiling
from shrinkwood.runtime.parallel.process_pool import process_pool


def _pids(others, task=os.getpid):
    """Of whoever does `task`, once another process has had its chance to take it."""
    done = []
    others.add(task, done.append)
    deadline = time.monotonic() + 60
    while others._waiting and time.monotonic() < deadline and others._processes[0].poll() is None:
        time.sleep(0.01)
    others.finish()
    return done


def test_another_process_takes_a_job_and_ends_with_the_block():
    with process_pool(1) as others:
        (process,) = others._processes
        (pid,) = _pids(others)
        assert pid != os.getpid()
    assert process.wait(30) != 0


def test_the_caller_does_the_job_of_a_process_that_dies_or_cannot_start():
    def die_elsewhere(caller):
        if os.getpid() != caller:
            os._exit(1)
        return caller

    with process_pool(1) as others:
        assert _pids(others, partial(die_elsewhere, os.getpid())) == [os.getpid()]
    with process_pool(1, preload=("no_such_module",)) as others:
        assert _pids(others) == [os.getpid()]


def test_the_caller_does_a_job_that_cannot_be_sent_and_sees_a_true_error():
    lock = threading.Lock()
    with process_pool(1) as others:
        assert _pids(others, lambda: lock.locked() or os.getpid()) == [os.getpid()]
    with process_pool(1) as others, pytest.raises(ZeroDivisionError):
        _pids(others, lambda: 1 / 0)


def test_another_process_runs_no_file_of_the_current_folder_whatever_the_path_holds(
    tmp_path, monkeypatch
):
    for name in "sitecustomize", "usercustomize", "cloudpickle", "queue":
        (tmp_path / f"{name}.py").write_text("open('was_run', 'w').close()")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", ".")
    monkeypatch.setattr(sys, "path", ["", ".", str(tmp_path), tmp_path, None, *sys.path])
    with process_pool(1) as others:
        assert _pids(others) != [os.getpid()]
    assert not (tmp_path / "was_run").exists()


def test_what_a_job_prints_does_not_spoil_its_answer():
    with process_pool(1) as others:
        assert _pids(others, lambda: os.write(1, b"noise") and os.getpid()) != [os.getpid()]


_KILLED_PARENT = """
import socket, sys, time
from shrinkwood.runtime.parallel.process_pool import process_pool

with process_pool(1) as others:
    address = "127.0.0.1", int(sys.argv[1])
    others.add(lambda: socket.create_connection(address).recv(1))
    time.sleep(600)
"""


def test_another_process_ends_in_the_middle_of_a_job_when_its_parent_is_killed():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(120)
        command = [sys.executable, "-c", _KILLED_PARENT, str(server.getsockname()[1])]
        with subprocess.Popen(command) as parent:
            try:
                job, _ = server.accept()
            finally:
                parent.kill()
    with job, suppress(ConnectionResetError):  # how Windows tells that the other end is gone
        job.settimeout(60)
        assert job.recv(1) == b""


def test_a_named_job_is_done_once_and_an_inner_block_shares_the_pool():
    done = []
    with process_pool() as outer, process_pool(3) as inner:
        outer.add(lambda: 1, done.append, name="job")
        inner.add(lambda: 2, done.append, name="job")
        inner.finish()
    assert (done, inner.is_serial) == ([1], True)


@pytest.mark.parametrize("lang", ["en", "fr"])
def test_a_page_has_the_same_bytes_whoever_draws_it(lang):
    write = partial(
        sw.report, "lpsa ~ .", sw.datasets.load("prostate"), models=["ols", "lasso"], lang=lang
    )
    with process_pool(1, preload=("shrinkwood.plot.svg",)) as others:
        _pids(others)
        shared = write().html
        assert others._processes[0].poll() is None
    assert shared == write().html


def test_the_answer_comes_before_the_page():
    early = []
    data = sw.datasets.load("prostate")
    done = sw.report("lpsa ~ .", data, models=["baseline", "ols"], on_answer=early.append)
    assert [(report.html, report.page.lead, report.result) for report in early] == [
        ("", done.page.lead, done.result)
    ]


def test_a_closed_pipe_does_not_cost_the_page(tmp_path):
    command = [sys.executable, "-m", "shrinkwood", "report", "prostate", "lpsa ~ .", "-m", "ols"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as child:
        child.stdout.close()
    assert "</html>" in (tmp_path / "report.html").read_text("utf-8")


_PROBE = """
import numpy as np
from shrinkwood.numerics.risk_kernels import add_later
from shrinkwood.runtime.jit.first_run import before_compiling, needs_compiling, seems_first_run

notices = []
def run():
    add_later(np.ones((2, 1)), np.ones(2))
print(seems_first_run(), needs_compiling(run), len(add_later.signatures))
with before_compiling(lambda: notices.append(1)):
    run()
print(seems_first_run(), needs_compiling(run), len(notices))
"""


def test_a_missing_kernel_is_found_without_compiling_and_announced_when_compiled(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    run = partial(subprocess.check_output, [sys.executable, "-c", _PROBE], env=environment)
    assert run(text=True).split() == ["True", "True", "0", "False", "False", "1"]
    assert run(text=True).split() == ["False", "False", "1", "False", "False", "0"]


_LIGHT = """
import sys
from shrinkwood.runtime.parallel.startup import start_lightly
start_lightly()
import shrinkwood as sw
sw.OLS("lpsa ~ .").fit(sw.datasets.load("prostate")).summary()
assert not {"numba", "scipy.stats.distributions", "matplotlib"} & sys.modules.keys()
import scipy.stats
from scipy.stats.contingency import margins
from scipy.stats import norm
assert scipy.stats.norm is norm and norm.cdf(0) == 0.5
"""


def test_a_linear_fit_imports_no_compiler_and_what_is_postponed_still_works():
    assert subprocess.run([sys.executable, "-c", _LIGHT]).returncode == 0


@pytest.mark.parametrize(
    ("name", "formula", "kind"),
    [
        ("hitters", "Salary ~ .", TableKind("regression", 0, True)),
        ("hitters", "League ~ .", TableKind("classification", 2, True)),
        ("wage", "race ~ age + education", TableKind("classification", 3, False)),
        ("recidivism", "Surv(week, arrest) ~ age", TableKind("regression", 0, True)),
    ],
)
def test_each_kind_of_table_can_be_rehearsed(name, formula, kind):
    assert TableKind.of(training_sample(formula, sw.datasets.load(name), task=None)) == kind
    for group in _GROUPS:
        _warm_up(group, kind)
        assert not needs_compiling(partial(_warm_up, group, kind))
