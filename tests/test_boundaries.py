"""The coupling that an import linter cannot see."""

import ast
import pkgutil
import re
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

import shrinkwood as sw
from shrinkwood.families import FAMILIES, Family
from shrinkwood.families.links import LOG
from shrinkwood.families.poisson import Poisson
from tests.support import ROOT

SOURCE = ROOT / "src" / "shrinkwood"
# Other libraries' names: named tuples, notebooks and Dask.
FOREIGN = {"_asdict", "_fields", "_make", "_replace", "_repr_html_", "_meta"}


@pytest.fixture(scope="module")
def nodes():
    """Every node of the source, with its package and its place."""
    return [
        (path.parts[0], f"{path}:{node.lineno}", node)
        for path in sorted(file.relative_to(SOURCE) for file in SOURCE.rglob("*.py"))
        for node in ast.walk(ast.parse((SOURCE / path).read_text("utf-8")))
        if hasattr(node, "lineno")
    ]


def is_private(name):
    return name.startswith("_") and name != "_" and not name.endswith("__")


def is_on_self(attribute):
    return ast.unparse(attribute.value) in ("self", "cls", "super()")


def test_no_package_uses_the_private_members_of_another(nodes):
    owners = defaultdict(set)
    for package, _, node in nodes:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            owners[node.name].add(package)
        elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
            owners[node.id if isinstance(node, ast.Name) else node.attr].add(package)
    found = []
    for package, place, node in nodes:
        names = []
        if isinstance(node, ast.Attribute) and not is_on_self(node):
            # A subclass may use its parents' hooks, which is why `self` is exempt.
            if node.attr not in FOREIGN and package not in owners.get(node.attr, {package}):
                names = [node.attr]
        elif isinstance(node, ast.ImportFrom) and (node.module or "").startswith("shrinkwood."):
            names = [a.name for a in node.names] * (node.module.split(".")[1] != package)
        found += [f"{place} {name}" for name in names if is_private(name)]
    assert found == []


def test_only_the_families_test_a_family_by_its_name(nodes):
    found = []
    for package, place, node in nodes:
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


def test_only_the_families_recognise_a_family_by_its_make(nodes):
    """Its class, its fields or the identity of its link would name it just as well."""
    family = r"[\w.]*family(_object)?"
    recognises = re.compile(
        rf"(isinstance|fields|asdict|vars)\({family}[,)]"
        rf"|({family}\.link|type\({family}\)) (is|==|!=|in|not in) "
    )
    places = {
        place.split(":")[0].replace("\\", "/")
        for package, place, node in nodes
        if package != "families"
        and isinstance(node, ast.Call | ast.Compare)
        and recognises.match(ast.unparse(node))
    }
    assert places <= {
        "penalized/problems/row_problem.py"
    }  # it picks the compiled loss of Cox's risk sets


def test_a_family_is_what_it_declares(monkeypatch):
    """A copy of Poisson's members, with no name, class or link in common, fits as Poisson does."""
    members = {name: value for name, value in vars(Poisson).items() if not name.startswith("__")}
    members |= {"name": "twin", "link": LOG._replace(function=lambda mean: np.log(mean))}
    del members["ratio_name"]
    monkeypatch.setitem(FAMILIES, "twin", type("Twin", (Family,), members))
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.normal(size=200), "firm": np.arange(200) % 10})
    data["y"] = random.poisson(np.exp(data["x"] / 2 + data["firm"] / 10))

    def ratios(family):
        return sw.GLM("y ~ x | firm", family=family).fit(data).coef_table(exponentiate=True)

    pd.testing.assert_frame_equal(ratios("twin"), ratios("poisson"))
    monkeypatch.setattr(FAMILIES["twin"], "absorbs_effects", False)
    with pytest.raises(sw.ShrinkwoodError, match="cannot absorb"):
        ratios("twin")


def test_no_tool_guesses_what_a_model_can_do(nodes):
    found = []
    for _, place, node in nodes:
        text = ast.unparse(node) if isinstance(node, ast.Call | ast.Compare) else ""
        probes = text.startswith(("hasattr(model", "hasattr(type(model", "getattr(model, '"))
        names_a_class = re.match(r"(type\(.*\)|cls)\.__name__ (==|!=|in|not in) ", text)
        if probes or names_a_class:
            found.append(f"{place} {text}")
    assert [line for line in found if not line.startswith("ensembles/sklearn_adapter")] == []


def test_only_the_runtime_reaches_into_numba(nodes):
    found = [
        place
        for package, place, node in nodes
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
    for package in (sw, sw.plot):
        modules = {module.name for module in pkgutil.iter_modules(package.__path__)}
        assert modules & set(package.__all__) <= {"datasets", "plot"}
