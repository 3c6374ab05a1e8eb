"""What a model says of a snapshot, and the three-valued logic that rules are written in.

An answer is 1 for yes, 0 for no and NaN for unknown, with one for each row of the snapshot. Python's own `>` turns
unknown into no, so a rule compares with `above`, `below` and their like, which keep it unknown.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from math import isnan
from typing import NamedTuple

import numpy as np

from models.chart.measures import Values

Rows = np.typing.NDArray[np.bool_]
"""A plain yes or no for each row."""


class Reasons(NamedTuple):
    measures: Callable[[], Sequence[Sequence[str]]] = lambda: []
    """What lies behind the value, the weightiest first. Of each group a card shows the least normal measure.

    It is asked of the contributing model alone, since a fitted model has to work it out.
    """
    met: Sequence[str] = ()
    lacking: Sequence[str] = ()
    asks: Sequence[str] = ()
    """The lacking measures that could change the advice."""
    leader: str | None = None
    """The member of a committee that ranks the patient highest."""
    sub_model: str | None = None


class Opinion(NamedTuple):
    value: Values
    """For each row. NaN where the model abstains."""
    reasons: Callable[[int], Reasons] = lambda row: Reasons()


class Sign(NamedTuple):
    """One item of a rule. It is met where it has points, and lacking where they are unknown."""

    name: str
    points: Values
    measures: tuple[str, ...] = ()
    """Those that a card may show for it."""
    decisive: Rows | None = None
    """Where, if it is lacking, a card asks for its first measure."""


def deciding(where: Rows, *signs: Sign) -> list[Sign]:
    """The signs, marked as worth asking for in these rows."""
    return [Sign(sign.name, sign.points, sign.measures, where) for sign in signs]


def total(*points: Values) -> Values:
    """The sum of those that are known. Unknown where none is."""
    table = np.array(points)
    unknown = np.isnan(table)
    return np.where(unknown.all(axis=0), np.nan, np.where(unknown, 0, table).sum(axis=0))


def count(*signs: Sign) -> Values:
    """The total of the signs' points."""
    return total(*(sign.points for sign in signs))


def tally(*signs: Sign, value: Values | None = None) -> Opinion:
    """A rule's opinion: the total of the signs' points, unless it has a `value` of its own.

    The signs with the most points lead its reasons. Those with equal points keep the order given here.
    """

    def reasons(row: int) -> Reasons:
        met, lacking = [], []
        for sign in signs:
            points = sign.points.item(row)
            if isnan(points):
                lacking.append(sign)
            elif points > 0:
                met.append(sign)
        met.sort(key=lambda sign: sign.points.item(row), reverse=True)
        return Reasons(
            measures=lambda: [sign.measures for sign in met],
            met=[sign.name for sign in met],
            lacking=[sign.name for sign in lacking],
            asks=[sign.measures[0] for sign in lacking if sign.decisive is not None and sign.decisive[row]],
        )

    return Opinion(count(*signs) if value is None else value, reasons)


def flag(*signs: Sign) -> Opinion:
    """A red flag's opinion: 1 where every sign is met."""
    return tally(*signs, value=all_of(*(sign.points for sign in signs)))


# `heaviside(x, tie)` is 1 for a positive x, 0 for a negative one, `tie` for zero and NaN for NaN.


def above(values: Values, limit: float | Values) -> Values:
    return np.heaviside(values - limit, 0)


def below(values: Values, limit: float | Values) -> Values:
    return np.heaviside(limit - values, 0)


def at_least(values: Values, limit: float | Values) -> Values:
    return np.heaviside(values - limit, 1)


def at_most(values: Values, limit: float | Values) -> Values:
    return np.heaviside(limit - values, 1)


def outside(values: Values, low: float | Values, high: float | Values) -> Values:
    """Below `low` or above `high`."""
    return np.heaviside(np.maximum(low - values, values - high), 0)


def either(*answers: Values) -> Values:
    """Yes if any is yes, otherwise no if any is no. Unknown only where all are."""
    return reduce(np.fmax, answers)


def all_of(*answers: Values) -> Values:
    """No if any is no, otherwise unknown if any is unknown."""
    any_is_no = reduce(np.fmin, answers) == 0  # fmin passes over NaN, and minimum does not
    return np.where(any_is_no, 0, reduce(np.minimum, answers))


def opposite(answer: Values) -> Values:
    """Yes for no, and no for yes."""
    return 1 - answer


def highest_of(*values: Values) -> Values:
    """The highest of those that are known."""
    return reduce(np.fmax, values)


def counted(points: Values, *, only_if: Rows) -> Values:
    """The points where the condition holds, and none elsewhere. Unknown points stay unknown."""
    return np.where(only_if | np.isnan(points), points, 0)


def needing(measured: Values, answer: Values) -> Values:
    """The answer, but unknown wherever `measured` is."""
    return np.where(np.isnan(measured), np.nan, answer)


def known_or(values: Values, instead: float | Values) -> Values:
    return np.where(np.isnan(values), instead, values)


class Bands:
    """Points by range, from the lowest range to the highest.

    Give `up_to` where a limit belongs to the band beneath it, and `under` where it belongs to the one above. So
    `Bands([3, 1, 0], up_to=[8, 11])` gives 3 points up to 8, then 1 up to 11, and 0 beyond.
    """

    def __init__(self, points: Sequence[float], *, up_to: Sequence[float] = (), under: Sequence[float] = ()) -> None:
        just_under = np.nextafter(under, -np.inf)
        self._tops = np.array([*up_to, *just_under, np.inf])
        self._points = np.array([*points, np.nan])  # NaN sorts after infinity, so unknown gives unknown

    def __call__(self, values: Values) -> Values:
        return self._points[self._tops.searchsorted(values)]


class ByAge:
    """A table of limits. Each row opens with the age under which it holds; the last also serves beyond its age."""

    def __init__(self, *rows: Sequence[float]) -> None:
        table = np.array(rows)
        self._ages, self._limits = table[:-1, 0], table[:, 1:]

    def __call__(self, ages: Values) -> Values:
        """The limits for each age, as [column, row of the snapshot]."""
        return self._limits[self._ages.searchsorted(ages, "right")].T
