import os
import subprocess
import sys
from pathlib import Path


def test_checked_pointers_catch_overruns_and_no_kernel_makes_one():
    # Lightly optimised code compiles sooner, and these inputs are small.
    environment = os.environ | {"SHRINKWOOD_CHECK_BOUNDS": "1", "NUMBA_OPT": "1"}
    names = "test_intrinsics.py", "overruns.py", "awkward_fits.py"
    files = [Path(__file__).with_name(name) for name in names]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files]
    # A thread that raises leaves the others of its kernel waiting, hence the limit.
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr
