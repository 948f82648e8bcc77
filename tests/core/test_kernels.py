import os
import subprocess
import sys

_KERNEL = """
from shrinkwood.core.kernels import kernel
from shrinkwood.core.trial_helper import answer

@kernel
def ask():
    return answer()
"""
_HELPER = """
from shrinkwood.core.pointers import step

@step
def answer():
    return {}
"""
_RUN = """
import shrinkwood.core
shrinkwood.core.__path__.append(".")
from shrinkwood.core.trial_kernel import ask
print(ask(), len(ask.stats.cache_hits))
"""


def test_a_kernel_is_cached_until_a_helper_in_another_file_changes(tmp_path):
    (tmp_path / "trial_kernel.py").write_text(_KERNEL)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}

    def answer_and_hits(value):
        (tmp_path / "trial_helper.py").write_text(_HELPER.format(value))
        command = [sys.executable, "-c", _RUN]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert answer_and_hits(1) == ["1", "0"]
    assert answer_and_hits(1) == ["1", "1"]
    assert answer_and_hits(2) == ["2", "0"]
