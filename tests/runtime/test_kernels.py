import ast
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import shrinkwood as sw

_KERNEL = """
from shrinkwood.runtime.jit.kernels import kernel
from shrinkwood.runtime.trial_helper import answer

@kernel
def ask():
    return answer()
"""
_HELPER = """
from shrinkwood.runtime.jit.pointers import inline

@inline
def answer():
    return {}
"""
_RUN = """
import shrinkwood.runtime
shrinkwood.runtime.__path__.append(".")
from shrinkwood.runtime.trial_kernel import ask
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


def _running_subtractions(tree):
    """Lines of `total -= ...` in an innermost loop that makes no other use of the total."""
    for loop in ast.walk(tree):
        if not isinstance(loop, ast.For | ast.While):
            continue
        inside = list(ast.walk(loop))[1:]
        if any(isinstance(node, ast.For | ast.While) for node in inside):
            continue
        uses = Counter(node.id for node in inside if isinstance(node, ast.Name))
        for node in inside:
            match node:
                case ast.AugAssign(ast.Name(name), ast.Sub()) if uses[name] == 1:
                    yield node.lineno
                case ast.Assign([ast.Name(name)], ast.BinOp(ast.Name(same), ast.Sub())):
                    if name == same and uses[name] == 2:
                        yield node.lineno


def test_no_kernel_keeps_a_running_subtraction():
    """LLVM 22 miscompiles those for Apple's processors, which this suite may never meet."""
    example = "for x in xs:\n a -= x\n b = b - x\n c += x\n d -= x\n out[d] = x"
    assert list(_running_subtractions(ast.parse(example))) == [2, 3]
    offenders = []
    for file in Path(sw.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            marks = map(ast.unparse, getattr(node, "decorator_list", []))
            if any(mark.startswith(("kernel", "inline", "noinline")) for mark in marks):
                offenders += [f"{file.name}:{line}" for line in _running_subtractions(node)]
    assert not offenders


_WITHOUT_JIT = """
import pytest, shrinkwood as sw
for name in sw.__all__:
    getattr(sw, name)
line = sw.OLS("y ~ x").fit({"x": [0, 1, 2, 3], "y": [1, 4, 4, 7]})
assert line.coef_ == pytest.approx([1.8])
with pytest.raises(sw.ShrinkwoodError, match="Unset NUMBA_DISABLE_JIT"):
    sw.BestSubset("lpsa ~ .").fit(sw.datasets.load("prostate"))
"""


def test_without_the_compiler_a_model_works_or_says_why_not():
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    assert subprocess.run([sys.executable, "-c", _WITHOUT_JIT], env=environment).returncode == 0
