"""The fitted design: everything needed to turn rows into a matrix, as plain data."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from shrinkwood.design.columns import Columns, Schema
from shrinkwood.design.fills import Fills, tally
from shrinkwood.design.formula.expressions import BASES, Expression, without_factor
from shrinkwood.design.formula.terms import Formula, RandomTerm
from shrinkwood.design.formula.transforms import (
    EmpiricalDistribution,
    Lookup,
    State,
    evaluate,
    learn_state,
    learns,
    width,
)
from shrinkwood.design.frames.table import Factor
from shrinkwood.design.layout import Layout, lay_out
from shrinkwood.design.levels.absorbed import Absorbed
from shrinkwood.design.levels.statuses import Statuses
from shrinkwood.design.limits import MAX_DENSE_CELLS, MAX_EXPANDED_COLUMNS
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.runtime.records import saved

if TYPE_CHECKING:
    from shrinkwood.design.text.vocabulary import Vocabulary

# Past this many columns, a matrix that is mostly zeros is built sparse.
_SPARSE_FROM = 300


class Feature(NamedTuple):
    """One column of `Design.features`; `levels` is None for numbers."""

    name: str
    variable: str
    levels: list[str] | None


@saved("Design")
@dataclass(frozen=True, eq=False)
class Design:
    """Terms, levels and frozen transforms.

    `missing` is "drop", "impute", "keep" (trees route missing values) or "refuse". `indicators`
    lists the variables that had gaps under "impute". `by_name` is false after a fit on an array.
    `baseline` labels the response's baseline class; None stands for the first in sorted order.
    `level_counts` holds the training rows of each factor's levels; without it they count as equal.
    `instruments` has the excluded instruments as its terms. `event` labels the value that marks an
    event in a `Surv` response, and `statuses` says what its other values mean, if it has several.
    """

    formula: Formula
    schema: Schema
    missing: str = "drop"
    indicators: list[str] = field(default_factory=list)
    one_hot: bool = False
    by_name: bool = True
    state: State = field(default_factory=dict)
    response_state: State = field(default_factory=dict)
    fills: Fills | None = None
    vocabularies: dict[str, "Vocabulary"] = field(default_factory=dict)
    layout: Layout = field(default_factory=lambda: Layout([], [], np.zeros(1, np.intp), []))
    is_plain: bool = False
    baseline: str | None = None
    level_counts: dict[str, np.ndarray] = field(default_factory=dict)
    instruments: "Design | None" = None
    event: str | None = None
    statuses: Statuses | None = None

    @property
    def intercept(self) -> bool:
        return self.formula.intercept

    @property
    def has_offset(self) -> bool:
        return bool(self.formula.offsets)

    @property
    def absorbed(self) -> list[Absorbed]:
        return [] if self.formula.random else self.schema.absorbed

    @property
    def groupings(self) -> list[Absorbed]:
        """The factors of the random terms. They are coded as fixed effects are, in their place."""
        return self.schema.absorbed if self.formula.random else []

    def of_random(self, term: RandomTerm) -> "Design":
        """The design of a random term's slopes, on the same columns."""
        return replace(self, formula=self.formula.of_random(term), indicators=[]).laid_out()

    @property
    def is_instrumented(self) -> np.ndarray:
        """For each column of `matrix`."""
        terms = self.formula.terms
        return np.isin(self.term_of, [terms.index(term) for term in self.formula.instrumented])

    @property
    def event_condition(self) -> str:
        """Of a `Surv` response, what marks an event: "arrest = 1", or the formula's own test."""
        if self.formula.response is None:
            return f"event = {self.event}"
        event = self.formula.response.arguments[-1]
        is_status = self.statuses is not None and self.statuses.column == event.name
        is_test = event.operation != "column" and self.event == "1" and not is_status
        return event.name if is_test else f"{event.name} = {self.event}"

    @property
    def time_name(self) -> str:
        """Of a `Surv` response."""
        return self.formula.response.arguments[-2].name if self.formula.response else "time"

    @property
    def stratum_labels(self) -> list[str]:
        """Every combination of the strata's levels, in the order of `Sample.cox_strata`."""
        return [*map(", ".join, product(*(self.schema.levels[v] for v in self.formula.strata)))]

    @property
    def response_name(self) -> str:
        return without_factor(self.formula.response).name if self.formula.response else "y"

    @property
    def names(self) -> list[str]:
        """The columns of `matrix`, which has no intercept."""
        return self.layout.names

    @property
    def term_names(self) -> list[str]:
        return self.layout.term_names

    @property
    def term_of(self) -> np.ndarray:
        """For each column of `matrix`, its position in `term_names`."""
        return np.repeat(np.arange(len(self.term_names)), np.diff(self.layout.starts))

    def term_sources(self) -> list[list[str]]:
        """For each term, the table's columns that it reads."""
        terms = [*self.formula.terms, *((name,) for name in self.indicators)]
        sources = ([c for v in term for c in self.formula.sources_of(v)] for term in terms)
        return [list(dict.fromkeys(names)) for names in sources]

    @property
    def learns(self) -> bool:
        """Whether other training rows would give another matrix, so that folds must relearn."""
        expressions = self.formula.expressions.values()
        transforms = any(learns(node) for e in expressions for node in e.walk())
        in_instruments = self.instruments is not None and self.instruments.learns
        return transforms or in_instruments or bool(self.indicators or self.schema.texts)

    def learned(self, columns: Columns, counts: np.ndarray | None = None) -> "Design":
        """This design with its fills, transforms and vocabularies taken from these rows."""
        design = self
        if self.missing == "impute" and not sparse.issparse(columns.numbers):
            design = replace(self, fills=Fills.of([tally(self.schema, columns, counts)]))
        state = learn_state(
            self.expressions(),
            lambda expression, state: EmpiricalDistribution(
                design.evaluated(expression, state, columns), counts
            ),
        )
        vocabularies = {
            name: documents.learn(dict(self.schema.texts[name].settings), counts, self.one_hot)
            for name, documents in columns.documents.items()
            if name in self.formula.expressions  # an ensemble's members share all its columns
        }
        design = replace(design, state=state, vocabularies=vocabularies)
        if self.instruments and columns.instruments:
            instruments = self.instruments.learned(columns.instruments, counts)
            design = replace(design, instruments=instruments)
        return design.laid_out() if vocabularies or not self.names else design

    def expressions(self) -> list[Expression]:
        return [*self.formula.expressions.values(), *self.formula.offsets]

    def evaluated(self, expression: Expression, state: State, columns: Columns) -> np.ndarray:
        return evaluate(expression, self.lookup(self._filled(columns)), state)

    def laid_out(self) -> "Design":
        words = {name: vocabulary.words for name, vocabulary in self.vocabularies.items()}
        layout = lay_out(self.formula, self.schema.levels, words, self.indicators, self.one_hot)
        return replace(self, layout=layout, is_plain=layout.names == self.schema.numbers)

    def with_spanned_margins(self, columns: Columns) -> "Design":
        """So that `C(t, ref=3):treated` leaves out period 3 if the units' effects span `treated`.

        With all its columns, the last one would be aliased, and become the baseline.
        """
        formula, lookup = self.formula, self.lookup(self._filled(columns))
        margins = {
            tuple(v for v in term if v != factor): None
            for term in formula.terms
            if len(term) > 1 and self._factors_with("ref", "levels").intersection(term)
            for factor in term
            if factor in self.schema.levels
        }
        if not margins:
            return self
        main_effects = [term[0] for term in formula.terms if len(term) == 1]
        factors = [name for name in [*main_effects, *formula.strata] if name in self.schema.levels]
        absorbed = columns.absorbed if self.absorbed else ()
        groupings = [*absorbed, *(Factor(*lookup(name)).codes for name in factors)]
        spanned = [
            margin
            for margin in margins
            if any(
                all(_is_constant_within(codes, self._values(v, lookup)) for v in margin)
                for codes in groupings
            )
        ]
        return replace(self, formula=replace(formula, spanned=spanned)).laid_out()

    def _factors_with(self, *settings: str) -> set[str]:
        factors = self.schema.factors.items()
        return {name for name, factor in factors if dict(factor.settings).keys() & set(settings)}

    def check_coefficients(self) -> None:
        """For a model that reports coefficients: each has its own name, and every `ref` serves."""
        names = ["Intercept"] * self.intercept + self.names
        if len(set(names)) < len(names):
            raise ShrinkwoodError(
                "Two coefficients would be named {name!r}. Rename the column of that name, or leave"
                " it out.",
                name=Counter(names).most_common(1)[0][0],
            )
        ignored = self._factors_with("ref").difference(*self.layout.reduced, *self.formula.absorbed)
        if ignored:
            self._refuse_all_levels_of(ignored)

    def check_without_margins(self) -> None:
        """In the place of `with_spanned_margins`, which needs all the rows at once."""
        main_effects = {term[0] for term in self.formula.terms if len(term) == 1} & set(
            self.schema.levels
        )
        self._refuse_all_levels_of(
            {name for name in self._factors_with("ref") if main_effects - {name}}
        )

    def _refuse_all_levels_of(self, factors: set[str]) -> None:
        for term, reduced in zip(self.formula.terms, self.layout.reduced, strict=True):
            unreduced = [v for v in term if v in factors and v not in reduced]
            for factor in unreduced if len(term) > 1 and not self.one_hot else ():
                raise ShrinkwoodError(
                    "In {term}, every level has a coefficient, so ref has no effect. To measure the"
                    " levels against that one, add the term {margin}. Otherwise leave ref out.",
                    term=":".join(term),
                    margin=":".join(v for v in term if v != factor),
                )

    def lookup(self, columns: Columns) -> Lookup:
        position = _positions(tuple(self.schema.numbers))

        def values(name: str) -> np.ndarray | Factor:
            if name in columns.codes:
                return Factor(columns.codes[name], self.schema.levels[name])
            if name in position:
                return np.asarray(columns.numbers[:, position[name]])
            cuts = self.formula.periods[name]
            times = np.zeros(columns.n) if columns.follow_up is None else columns.follow_up
            return np.eye(len(cuts) + 1)[np.searchsorted(cuts, times)]

        return values

    def _filled(self, columns: Columns) -> Columns:
        return columns if self.fills is None else self.fills.applied(columns)

    def _values(self, variable: str, lookup: Lookup) -> np.ndarray | Factor:
        if variable in self.formula.expressions and variable not in self.schema.levels:
            return evaluate(self.formula.expressions[variable], lookup, self.state)
        return lookup(variable)

    def offset(self, columns: Columns) -> np.ndarray | None:
        if not self.has_offset:
            return None
        lookup = self.lookup(columns)
        return np.sum([evaluate(offset, lookup, self.state) for offset in self.formula.offsets], 0)

    def matrix(self, columns: Columns, *, dense: bool = False) -> Any:
        """The design matrix without its intercept: CSR for sparse input, text or many levels."""
        if self.is_plain:
            numbers = self._filled(columns).numbers
            return self._densified(numbers) if dense else numbers
        self._check_factors()
        if self.schema.texts or (not dense and self._is_mostly_zeros()):
            matrix = sparse.hstack(list(self._sparse_blocks(columns)), format="csr")
            return self._densified(matrix) if dense else matrix
        self._check_cells(columns.n, len(self.names))
        matrix = np.zeros((columns.n, len(self.names)), order="F")
        starts = self.layout.starts.tolist()
        for start, stop, (values, cells) in zip(
            starts, starts[1:], self._blocks(columns), strict=False
        ):
            if cells is None:
                matrix[:, start:stop] = values
            elif stop > start:
                np.put_along_axis(matrix[:, start:stop], cells, values, axis=1)
        return matrix

    def _blocks(self, columns: Columns) -> Iterator[tuple[Any, np.ndarray | None]]:
        """Each term's nonzero values and, if it has a factor, the column that each falls in."""
        lookup = lru_cache(maxsize=None)(self.lookup(self._filled(columns)))
        evaluated: dict[str, np.ndarray | Factor] = {}
        for term, reduced in zip(self.formula.terms, self.layout.reduced, strict=True):
            if term[0] in self.vocabularies:
                yield self.vocabularies[term[0]].matrix(columns.documents[term[0]]), None
                continue
            for variable in term:
                if variable not in evaluated:
                    evaluated[variable] = self._values(variable, lookup)
            yield _interaction([(evaluated[v], v in reduced) for v in term])
        raw = self.lookup(columns)
        for values in map(raw, self.indicators):
            missing = values.codes < 0 if isinstance(values, Factor) else np.isnan(values)
            yield missing[:, None].astype(np.float64), None

    def _sparse_blocks(self, columns: Columns) -> Iterator[Any]:
        widths = np.diff(self.layout.starts)
        for size, (values, cells) in zip(widths, self._blocks(columns), strict=True):
            if cells is None or size == 0:
                yield sparse.csr_array(values if size else (columns.n, 0), dtype=np.float64)
                continue
            starts = np.arange(columns.n + 1) * values.shape[1]
            block = sparse.csr_array((values.ravel(), cells.ravel(), starts), (columns.n, size))
            block.eliminate_zeros()
            yield block

    def _is_mostly_zeros(self) -> bool:
        if len(self.names) < _SPARSE_FROM:
            return False
        widths = np.diff(self.layout.starts)
        terms = zip(widths, self.formula.terms, strict=False)
        dummies = sum(size - 1 for size, term in terms if self.schema.levels.keys() & set(term))
        return bool(dummies > 0.9 * len(self.names))

    def _check_factors(self) -> None:
        for name, levels in self.schema.levels.items():
            if len(levels) > MAX_EXPANDED_COLUMNS:
                raise ShrinkwoodError(
                    "{name!r} has {count:,} levels; the limit is {limit:,}. If it"
                    " is an identifier, leave it out: '... - {name}'.",
                    name=name,
                    count=len(levels),
                    limit=MAX_EXPANDED_COLUMNS,
                )

    def _check_cells(self, n: int, n_columns: int) -> None:
        if n * n_columns > MAX_DENSE_CELLS:
            widest = self.term_names[int(np.diff(self.layout.starts).argmax())]
            raise ShrinkwoodError(
                "The design would have {n:,} rows and {n_columns:,} columns ({size:,.0f} GB); the"
                " limit is {limit:,} cells. Its widest term is {widest!r}. Leave terms"
                " out, or use a lasso, which stays sparse.",
                n=n,
                n_columns=n_columns,
                size=8e-09 * n * n_columns,
                limit=MAX_DENSE_CELLS,
                widest=widest,
            )

    def _densified(self, matrix: Any) -> np.ndarray:
        if not sparse.issparse(matrix):
            return np.asarray(matrix)
        self._check_cells(*matrix.shape)
        return np.asarray(matrix.toarray())

    def feature_list(self) -> list[Feature]:
        """The columns of `features`."""
        features = []
        for variable in self.formula.variables():
            expression = self.formula.expressions.get(variable)
            parts: Any = None
            if variable in self.vocabularies:
                parts = self.vocabularies[variable].words
            elif expression and expression.operation in BASES:
                parts = range(1, width(expression) + 1)
            names = [variable] if parts is None else [f"{variable}[{part}]" for part in parts]
            features += [
                Feature(name, variable, self.schema.levels.get(variable)) for name in names
            ]
        return features

    def features(self, columns: Columns) -> Any:
        """For trees: each variable once, factors as level codes, NaN where missing."""
        is_plain = self.is_plain and not self.schema.factors  # a lone level has no dummy
        variables = [] if is_plain else self.formula.variables()
        if is_plain or variables == self.schema.numbers:
            return columns.numbers
        lookup = self.lookup(columns)
        blocks = [np.empty((0, columns.n))]
        for variable in variables:
            if variable not in self.vocabularies:
                values = self._values(variable, lookup)
                if isinstance(values, Factor):
                    values = np.where(values.codes < 0, np.nan, values.codes)
                blocks.append(np.atleast_2d(values.T))
        matrix = np.concatenate(blocks).T
        words = [v.matrix(columns.documents[name]) for name, v in self.vocabularies.items()]
        return sparse.hstack([sparse.csr_array(matrix), *words], format="csr") if words else matrix

    def check(self) -> None:
        """Refuse a loaded design whose parts disagree."""
        if (
            not np.array_equal(self.laid_out().layout.starts, self.layout.starts)
            or len(self.names) != self.layout.starts[-1]
            or self.schema.levels.keys() != self.schema.factors.keys()
            or any(
                np.shape(counts) != (len(self.schema.levels.get(name, ())),)
                or not np.all(counts > 0)
                for name, counts in self.level_counts.items()
            )
            or (self.fills is not None and self.fills.numbers.shape != (len(self.schema.numbers),))
        ):
            raise ShrinkwoodError("The design's terms and columns do not match.")


@lru_cache(maxsize=8)
def _positions(names: tuple[str, ...]) -> dict[str, int]:
    return {name: index for index, name in enumerate(names)}


def _is_constant_within(groups: np.ndarray, variable: np.ndarray | Factor) -> bool:
    values = variable.codes if isinstance(variable, Factor) else variable
    by_group = np.empty((groups.max() + 2, *values.shape[1:]))  # a gap, -1, is the last group
    by_group[groups] = values
    return np.array_equal(by_group[groups], values)


def _interaction(
    parts: list[tuple[np.ndarray | Factor, bool]],
) -> tuple[np.ndarray, np.ndarray | None]:
    """The row-wise product of variables, each marked if it leaves out its first level."""
    values: Any = None
    cells: Any = np.zeros((1, 1), np.intp)
    stride, has_factor = 1, False
    for part, is_reduced in parts:
        if isinstance(part, Factor):
            column = part.codes[:, None].astype(np.intp) - is_reduced
            block, size = (column >= 0).astype(np.float64), len(part.levels) - is_reduced
            column, has_factor = np.maximum(column, 0), True
        else:
            block = part[:, None] if part.ndim == 1 else part
            size = block.shape[1]
            column = np.arange(size)[None, :]
        if values is None:
            values, cells = block, column
        else:
            count = block.shape[1] * values.shape[1]
            values = (block[:, :, None] * values[:, None, :]).reshape(-1, count)
            cells = (stride * column[:, :, None] + cells[:, None, :]).reshape(-1, count)
        stride *= size
    return values, cells if has_factor else None
