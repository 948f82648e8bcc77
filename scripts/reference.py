"""Write docs/reference.md from signatures and docstrings: `python -m scripts.reference`."""

import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import typer

import shrinkwood as sw
from shrinkwood.causal.policy import Policy
from shrinkwood.cli import app
from shrinkwood.evaluation.compare.comparison import Comparison
from shrinkwood.imputation.multiple import Imputations
from shrinkwood.imputation.pooled import Pooled
from shrinkwood.interpretation.bootstrap.intervals import Bootstrap
from shrinkwood.interpretation.publishing.equation import Equation
from shrinkwood.interpretation.publishing.points import Points
from shrinkwood.linear.cox.curves import SurvivalCurves
from shrinkwood.reporting.result import Report
from shrinkwood.unsupervised.description import Description

PAGE = Path(__file__).resolve().parent.parent / "docs" / "reference.md"

RESULTS = {
    c.__name__: c
    for c in (
        Comparison,
        Report,
        Bootstrap,
        SurvivalCurves,
        Policy,
        Description,
        Equation,
        Points,
        Imputations,
        Pooled,
    )
}
SECTIONS = {
    "Compare and report": "report Report compare Comparison evaluate split bias_variance",
    "Regression": "OLS GLM Survey anova summary_table regression_table bootstrap Bootstrap",
    "Missing values": "impute Imputations Pooled",
    "Survival": "kaplan_meier SurvivalCurves Cox",
    "Selection and shrinkage": "Lasso Ridge ElasticNet BestSubset stability selection_tests PCR"
    " PLS GAM Mixed",
    "Trees and ensembles": "TreeRegressor TreeClassifier ForestRegressor ForestClassifier"
    " BoostingRegressor BoostingClassifier BoostingSurvival BaggingRegressor BaggingClassifier"
    " Ensemble",
    "Other learners": "KNNRegressor KNNClassifier PNN SVMRegressor SVMClassifier MLPRegressor"
    " MLPClassifier KernelRidge LDA QDA NaiveBayes",
    "Publishing a model": "equation Equation points_table Points",
    "Explanations": "importance partial_dependence explain",
    "Treatment effects": "DML CausalForest Policy DiD",
    "Components, clusters and text": "PCA KMeans Hierarchical Description TextFeatures",
    "Files, language and errors": "read_table write_table save load set_language ShrinkwoodError"
    " NewLevelWarning",
}
# Listed once, under "Every model", each with a class that has the usual form.
SHARED = {
    "fit": sw.Lasso,
    "predict": sw.Lasso,
    "predict_proba": sw.ForestClassifier,
    "predict_interval": sw.Lasso,
    "predict_survival": sw.Cox,
    "with_threshold": sw.Lasso,
    "score": sw.Lasso,
    "outside_domain": sw.Lasso,
    "positive_class_": sw.Lasso,
    "baseline_class_": sw.Lasso,
}

INTRODUCTION = """\
<!-- Written by scripts/reference.py. Edit the docstrings, then run it again. -->

# Reference

Every public name, after `import shrinkwood as sw`. A method or a figure has one line here;
`help(sw.plot.fit)` says more, with an example."""
EVERY_MODEL = """\
Build a model with its settings, then call `fit`. The names of fitted attributes end with `_`.
Unless an entry says otherwise, these arguments mean the same wherever they appear:

- `formula`: see [formulas](formulas.md). Without one, call `fit(X, y)`.
- `missing`: "drop" or "impute" [incomplete rows](formulas.md#missing-values).
- `weights`: a column of [weights](formulas.md#weights).
- `groups`: a column whose groups stay whole in folds and resamples.
- `cv`: a number of folds, a scikit-learn splitter, or a list of (train, test) positions.
- `rule`: "min" for the lowest cross-validated loss, or "1se" for the simplest fit within one
  standard error of it.
- `random_state`, `n_jobs`: the seed, and the threads (-1 is all), which never change a result.
- `level`: that of intervals.
- `ax`: the Matplotlib axes to draw in.

A model has those of these members that make sense for it:

- `.summary()`: The fit, ready to print.
- `.n_rows_`, `.n_dropped_`: The rows used, and those left out.
- `.classes_`: A classifier's classes, sorted.
- `.get_params()`, `.set_params(**params)`: The settings, as in scikit-learn. A change waits for the
  next fit.
- `.get_metadata_routing()`, `.set_fit_request()`, `.set_predict_request()`, `.set_score_request()`,
  `.set_output()`, `.fit_transform(X)`: scikit-learn's own, for its pipelines.
- `.protocol`: What the tools call on a model. It serves to
  [extend the library](architecture.md#the-protocol), and may change between releases."""
IN_EVERY_MODEL = {"summary", "get_params", "set_params", "protocol"}


def _text(text: str) -> str:
    """One line, in which Markdown finds no markup outside backticks."""
    parts = re.split(r"(`[^`]*`)", " ".join(text.split()))
    return "".join(
        part if part.startswith("`") else re.sub(r"([*<~])", r"\\\1", part) for part in parts
    )


def _call(name: str, item: Any) -> str:
    signature = inspect.signature(item)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    shown = inspect.Signature([p for p in parameters if p.name != "self"])
    return f"{name}{shown}".replace("'", '"')


def _docstring(item: Any) -> Iterator[str]:
    """Its paragraphs up to the example. Arguments and attributes become lists."""
    for paragraph in (inspect.getdoc(item) or "").split(">>>")[0].strip().split("\n\n"):
        heading, _, body = paragraph.partition("\n")
        if heading in ("Args:", "Attributes:"):
            dot = "." if heading == "Attributes:" else ""
            entries = (e.partition(":") for e in re.split(r"\n {4}(?=\S)", "\n" + body)[1:])
            yield "\n".join(
                "- "
                + ", ".join(f"`{dot}{name.strip()}`" for name in names.split(","))
                + (f": {_text(meaning)}" if meaning else "")
                for names, _, meaning in entries
            )
        elif heading == "Returns:":
            yield f"- Returns: {_text(body)}"
        elif paragraph.startswith("- "):
            yield "\n".join(map(_text, re.split(r"\n(?=- )", paragraph)))
        elif paragraph:
            yield _text(paragraph)


def _member(name: str, member: Any, prefix: str = ".") -> str:
    summary = next(_docstring(member), "")
    return f"- `{prefix}{_call(name, member) if callable(member) else name}`: {summary}"


def members(cls: type) -> dict[str, Any]:
    """The public methods and properties that we wrote for a class."""
    documented = {}
    for name in dir(cls):
        if name.startswith("_"):
            continue
        owner = next(base for base in cls.__mro__ if name in vars(base))
        member = getattr(cls, name)
        if (
            owner.__module__.startswith("shrinkwood")
            and not re.fullmatch(r"set_\w+_request", name)
            and (name not in IN_EVERY_MODEL or cls in RESULTS.values())
            and (callable(member) or isinstance(member, property | cached_property))
        ):
            documented[name] = member
    return documented


def _entry(name: str, listed: dict[Any, str]) -> Iterator[str]:
    """`listed` says under which name each member was first described."""
    item = RESULTS.get(name) or getattr(sw, name)
    yield f"### {name}" + " (result)" * (name in RESULTS)
    if name not in RESULTS and not (inspect.isclass(item) and issubclass(item, Exception)):
        yield f"`{_call(name, item)}`"
    described = list(_docstring(item))
    yield from (paragraph for paragraph in described if not paragraph.startswith("- "))
    lines = [paragraph for paragraph in described if paragraph.startswith("- ")]
    inherited: dict[str, list[str]] = {}
    for key, member in members(item).items() if inspect.isclass(item) else ():
        usual = key in SHARED and member.__doc__ == getattr(SHARED[key], key).__doc__
        if usual or key == "score" or f"`.{key}`" in "".join(described):
            continue
        if member in listed:
            inherited.setdefault(listed[member], []).append(f"`.{key}`")
        else:
            listed[member] = name
            lines.append(_member(key, member))
    lines += [f"- As for {_link(first)}: {', '.join(keys)}" for first, keys in inherited.items()]
    if lines:
        yield "\n".join(lines)


def _link(name: str) -> str:
    return f"[`{name}`](#{name.lower()}{'-result' * (name in RESULTS)})"


def _module(module: Any, prefix: str) -> str:
    items = {name: getattr(module, name) for name in module.__all__}
    return "\n".join(
        _member(name, item, prefix) if callable(item) else f"- `{prefix}{name}`: {', '.join(item)}."
        for name, item in items.items()
    )


def _options(options: list[Any]) -> str:
    lines = []
    for option in options:
        flags = ", ".join(option.opts) if option.param_type_name == "option" else ""
        words = f"{flags} {option.metavar or ''}".strip()
        default = (
            f" Default: {option.default}." if str(option.default) not in ("None", "False") else ""
        )
        lines.append(f"- `{words}`: {_text(option.help)}{default}")
    return "\n".join(lines)


def _commands() -> Iterator[str]:
    commands = typer.main.get_command(app).commands
    readers = [command for command in commands.values() if command.name != "datasets"]
    shared = set.intersection(*({(p.name, p.help) for p in c.params} for c in readers))
    yield "`shrinkwood --version` prints the version. Every command that reads a table takes:"
    yield _options([p for p in readers[0].params if (p.name, p.help) in shared])
    for name, command in commands.items():
        arguments = [p.metavar for p in command.params if p.param_type_name == "argument"]
        yield f"### shrinkwood {name}"
        yield f"`{' '.join(['shrinkwood', name, *arguments])} [OPTIONS]`"
        yield _text(command.help)
        yield _options(
            [p for p in command.params if command not in readers or (p.name, p.help) not in shared]
        )


def _paragraphs() -> Iterator[str]:
    yield INTRODUCTION
    rows = [
        f"| {title} | {', '.join(_link(name) for name in names.split())} |"
        for title, names in SECTIONS.items()
    ]
    rest = ("every model", "figures", "data sets", "commands")
    others = ", ".join(f"[{title}](#{title.replace(' ', '-')})" for title in rest)
    yield "\n".join(["| For | Names |", "|---|---|", *rows, f"| Also | {others} |"])
    yield "## Every model"
    yield "\n".join([EVERY_MODEL, *(_member(k, getattr(cls, k)) for k, cls in SHARED.items())])
    listed: dict[Any, str] = {}
    for title, names in SECTIONS.items():
        yield f"## {title}"
        for name in names.split():
            yield from _entry(name, listed)
    yield from ("## Figures", "Each returns a Matplotlib figure.", _module(sw.plot, "plot."))
    yield from ("## Data sets", _module(sw.datasets, "datasets."))
    yield from ("## Commands", *_commands())


def render() -> str:
    return "\n\n".join(_paragraphs()) + "\n"


def main() -> None:
    PAGE.write_text(render(), "utf-8")


if __name__ == "__main__":
    main()
