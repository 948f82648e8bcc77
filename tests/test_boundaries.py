"""The coupling that an import linter cannot see."""

import ast
import pkgutil
import re
from collections import defaultdict
from functools import cache

from shrinkwood.families import FAMILIES
from tests.support import ROOT

SOURCE = ROOT / "src" / "shrinkwood"
# Other libraries' names: named tuples, notebooks and Dask.
FOREIGN = {"_asdict", "_fields", "_make", "_replace", "_repr_html_", "_meta"}


@cache
def nodes():
    """Every node of the source, with its package and its place."""
    return [
        (path.relative_to(SOURCE).parts[0], f"{path.relative_to(SOURCE)}:{node.lineno}", node)
        for path in sorted(SOURCE.rglob("*.py"))
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if hasattr(node, "lineno")
    ]


def is_private(name):
    return name.startswith("_") and name != "_" and not name.endswith("__")


def is_on_self(attribute):
    return ast.unparse(attribute.value) in ("self", "cls", "super()")


def test_no_package_uses_the_private_members_of_another():
    owners = defaultdict(set)
    for package, _, node in nodes():
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            owners[node.name].add(package)
        elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
            owners[node.id if isinstance(node, ast.Name) else node.attr].add(package)
    found = []
    for package, place, node in nodes():
        names = []
        if isinstance(node, ast.Attribute) and not is_on_self(node):
            # A subclass may use its parents' hooks, which is why `self` is exempt.
            if node.attr not in FOREIGN and package not in owners.get(node.attr, {package}):
                names = [node.attr]
        elif isinstance(node, ast.ImportFrom) and (node.module or "").startswith("shrinkwood."):
            names = [a.name for a in node.names] * (node.module.split(".")[1] != package)
        found += [f"{place} {name}" for name in names if is_private(name)]
    assert found == []


def test_only_the_families_test_a_family_by_its_name():
    found = []
    for package, place, node in nodes():
        tested = []
        if isinstance(node, ast.Compare):
            tested = [node.left, *node.comparators]
        elif isinstance(node, ast.Dict):
            tested = filter(None, node.keys)
        elif isinstance(node, ast.MatchValue):
            tested = [node.value]
        literals = {n.value for t in tested for n in ast.walk(t) if isinstance(n, ast.Constant)}
        if package != "families" and literals & FAMILIES.keys():
            found.append(place)
    assert found == []


def test_no_tool_guesses_what_a_model_can_do():
    found = []
    for _, place, node in nodes():
        text = ast.unparse(node) if isinstance(node, ast.Call | ast.Compare) else ""
        probes = text.startswith(("hasattr(model", "hasattr(type(model", "getattr(model, '"))
        names_a_class = re.match(r"(type\(.*\)|cls)\.__name__ (==|!=|in|not in) ", text)
        if probes or names_a_class:
            found.append(f"{place} {text}")
    assert [line for line in found if not line.startswith("ensembles/sklearn_adapter")] == []


def test_only_the_runtime_reaches_into_numba():
    found = [
        place
        for package, place, node in nodes()
        if package != "runtime"
        and (
            (isinstance(node, ast.keyword) and node.arg == "_nrt")
            or (
                isinstance(node, ast.Import | ast.ImportFrom)
                and ast.unparse(node).split()[1].startswith(("numba", "llvmlite"))
            )
        )
    ]
    assert found == []


def test_no_module_has_the_name_of_a_public_function():
    """Once imported, the module would take the function's place in its package."""
    import shrinkwood as sw

    for package in (sw, sw.plot):
        modules = {module.name for module in pkgutil.iter_modules(package.__path__)}
        assert modules & set(package.__all__) <= {"datasets", "plot"}
