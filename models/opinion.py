"""What a model says of a snapshot, and the three-valued logic (1, 0, NaN for unknown) that rules are written in."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from models.chart.measures import Values

Rows = np.typing.NDArray[np.bool_]


class Reasons(NamedTuple):
    measures: Callable[[], Sequence[Sequence[str]]] = tuple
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
    name: str
    points: Values
    measures: tuple[str, ...] = ()
    decisive: Rows | None = None
    """Where, if it is lacking, a card asks for its first measure."""


def deciding(where: Rows, *signs: Sign) -> list[Sign]:
    return [sign._replace(decisive=where) for sign in signs]


def count(*signs: Sign) -> Values:
    """The points that could be counted. NaN where none could."""
    points = np.array([sign.points for sign in signs])
    return np.where(np.isnan(points).all(axis=0), np.nan, np.fmax(points, 0).sum(axis=0))


def tally(*signs: Sign, value: Values | None = None) -> Opinion:
    """A rule's opinion: the sum of the points that could be counted, unless it has a `value` of its own."""

    def reasons(row: int) -> Reasons:
        scored = [(sign.points.item(row), sign) for sign in signs]
        lacking = [sign for points, sign in scored if points != points]
        met = [sign for _, sign in sorted((pair for pair in scored if pair[0] > 0), key=lambda pair: -pair[0])]
        return Reasons(
            measures=lambda: [sign.measures for sign in met],
            met=[sign.name for sign in met],
            lacking=[sign.name for sign in lacking],
            asks=[sign.measures[0] for sign in lacking if sign.decisive is not None and sign.decisive[row]],
        )

    return Opinion(count(*signs) if value is None else value, reasons)


def above(values: Values, limit: float | Values) -> Values:
    return np.heaviside(values - limit, 0)


def below(values: Values, limit: float | Values) -> Values:
    return np.heaviside(limit - values, 0)


def at_least(values: Values, limit: float | Values) -> Values:
    return np.heaviside(values - limit, 1)


def at_most(values: Values, limit: float | Values) -> Values:
    return np.heaviside(limit - values, 1)


def outside(values: Values, low: float | Values, high: float | Values) -> Values:
    return np.heaviside(np.maximum(low - values, values - high), 0)


def either(*answers: Values) -> Values:
    """The highest of those that are known."""
    return reduce(np.fmax, answers)


def all_of(*answers: Values) -> Values:
    """No if any is no, otherwise unknown if any is unknown."""
    return np.where(reduce(np.fmin, answers) == 0, 0, reduce(np.minimum, answers))


class Bands:
    """Points by range. Give `up_to` where a limit belongs to the band beneath it, `under` where to the one above."""

    def __init__(self, points: Sequence[float], *, up_to: Sequence[float] = (), under: Sequence[float] = ()) -> None:
        self._tops = np.array([*up_to, *np.nextafter(under, -np.inf), np.inf])
        self._points = np.array([*points, np.nan])  # NaN sorts after infinity

    def __call__(self, values: Values) -> Values:
        return self._points[self._tops.searchsorted(values)]
