"""The charted values that an assessment shows: the newest of each measure, and the few that explain its tier."""

from collections.abc import Sequence
from datetime import UTC, datetime
from math import isnan

from models.assessment import Value
from models.chart.chart import Chart
from models.chart.measures import BY_INDEX, MEASURES
from models.chart.readings import Reading
from models.chart.snapshot import Snapshot

MOST_FINDINGS = 4
_WHEN_NOTHING_STANDS_OUT = (("heart_rate",), ("temperature",), ("systolic_bp", "mean_bp"), ("respiratory_rate",))


def latest(snapshot: Snapshot, row: int) -> dict[str, Value]:
    """The newest value of every measure in view, stale or not."""
    in_view = (snapshot.newest[:, row] >= 0).nonzero()[0]
    readings = map(Reading._make, snapshot.readings.take(snapshot.newest[in_view, row]).tolist())
    ages = snapshot.hours_old[in_view, row].tolist()
    chart = snapshot.charts[row]
    return {
        BY_INDEX[reading.measure].name: _value(reading, hours_old, chart)
        for reading, hours_old in zip(readings, ages, strict=True)
    }


def findings(groups: Sequence[Sequence[str]], snapshot: Snapshot, row: int) -> list[Value]:
    """The least normal value of each group of measures. If that gives nothing, the vital signs."""
    return _one_of_each(groups, snapshot, row) or _one_of_each(_WHEN_NOTHING_STANDS_OUT, snapshot, row)


def plain(number: float) -> float:
    """So that JSON holds 7 and not 7.0."""
    return int(number) if number.is_integer() else number


def _one_of_each(groups: Sequence[Sequence[str]], snapshot: Snapshot, row: int) -> list[Value]:
    found: dict[str, Value] = {}
    for group in groups:
        values = [_telling_value(name, snapshot, row) for name in group if name not in found]
        if telling := [value for value in values if value]:
            chosen = max(telling, key=_current_then_oddest)
            found[str(chosen.measure)] = chosen
        if len(found) == MOST_FINDINGS:
            break
    return list(found.values())


def _telling_value(name: str, snapshot: Snapshot, row: int) -> Value | None:
    """The newest, or of a yes-or-no measure the newest yes: a sterile culture must not hide a positive one."""
    measure = MEASURES[name]
    index, hours_old = snapshot.newest[measure.index, row], snapshot.hours_old[measure.index, row]
    if index < 0:
        return None
    if not measure.unit:
        seen = snapshot.history(name)
        yeses = ((seen.row == row) & (seen.value > 0)).nonzero()[0]
        if not len(yeses):
            return None
        index, hours_old = seen.reading[yeses[-1]], seen.hours_ago[yeses[-1]]
    value = _value(Reading._make(snapshot.readings[index].item()), float(hours_old), snapshot.charts[row])
    value.measure = name
    return value


def _current_then_oddest(value: Value) -> tuple[bool, float]:
    oddness = MEASURES[str(value.measure)].oddness(value.value)
    return not value.stale, (0 if isnan(oddness) else oddness)


def _value(reading: Reading, hours_old: float, chart: Chart) -> Value:
    measure = BY_INDEX[reading.measure]
    value = Value(
        value=plain(round(reading.value, measure.decimals)),
        unit=measure.unit,
        time=datetime.fromtimestamp(reading.time, UTC),
        note=chart.notes[reading.note],
        resource=chart.source(reading.source),
        derived=bool(reading.derived),
        stale=hours_old > measure.shelf_hours,
    )
    if reading.bound:
        value.comparator = "<" if reading.bound < 0 else ">"
    return value
