"""RR intervals, sent as SampledData, to heart-rate characteristics."""

import hashlib
import re
import threading

import msgspec
import numpy as np
from cachetools import LRUCache, cached

from fhir_mappings.draft import Draft
from fhir_mappings.resources import Observation, SampledData
from fhir_mappings.times import UnreadableError
from fhir_mappings.units import conversion
from models.chart.measures import INDEX
from models.chart.readings import Reading
from models.chart.skips import Window
from models.features.heart_rate_characteristics import FEWEST_BEATS, WINDOW_BEATS, Characteristics, characteristics

MEASURE = "rr_sd"
"""The one under which `codes.csv` lists the code for RR intervals."""
_REMEMBERED = 20_000
_LONGEST_INTERVAL_MS = 60_000

Windows = tuple[float, list[tuple[float, Characteristics | None]]]
"""The seconds that the beats span, and for each window the second at which it ends."""


def read_intervals(draft: Draft, source: int, observation: Observation, samples: SampledData | None, time: int) -> None:
    """`time` is the end of the Observation's period if it has one, and otherwise that of its first beat."""
    if samples is None:
        raise UnreadableError("RR intervals must be sent as SampledData", "unreadable value")
    convert = conversion(draft.vocabulary.unit(samples.origin.code, samples.origin.unit), "ms")
    if convert is None or samples.dimensions != 1 or isinstance(samples.origin.value, str):
        raise UnreadableError("RR intervals need one dimension, and an origin in ms or s", "unreadable value")
    seconds, windows = _windows(samples, convert.factor)
    period = observation.effective_period
    start = time - seconds if period and period.end else time
    issued = draft.seconds(observation.issued) if observation.issued else 0
    for end, found in windows:
        at = round(start + end)
        if found is None:
            artefact = UnreadableError("a window of RR intervals is mostly artefact", "unreadable value")
            draft.skip(source, artefact, MEASURE, Window(at, at))
            continue
        for measure, value in found._asdict().items():
            draft.rows.append(Reading(INDEX[measure], at, at, known=max(at, issued), value=value, source=source))


def _digest(*arguments: object) -> bytes:
    return hashlib.blake2b(msgspec.msgpack.encode(arguments), digest_size=16).digest()


@cached(LRUCache(_REMEMBERED), key=_digest, lock=threading.Lock())
def _windows(samples: SampledData, to_ms: float) -> Windows:
    """Every round and hook sees the same beats again, and they are worked through only once."""
    try:
        # E, L and U mark an error, or a value beyond the device's limits.
        digits = np.array(re.sub("[ELU]", "nan", samples.data).split(), float)
    except ValueError:
        raise UnreadableError("the RR intervals are not numbers", "unreadable value") from None
    if len(digits) < FEWEST_BEATS:
        raise UnreadableError(f"fewer than {FEWEST_BEATS} RR intervals", "unreadable value")
    with np.errstate(all="ignore"):
        intervals = (float(samples.origin.value or 0) + samples.factor * digits) * to_ms
    elapsed = np.nan_to_num(intervals).clip(0, _LONGEST_INTERVAL_MS).cumsum() / 1000
    windows = []
    for first in range(0, len(intervals) - FEWEST_BEATS + 1, WINDOW_BEATS):
        beats = intervals[first : first + WINDOW_BEATS]
        windows.append((elapsed[first + len(beats) - 1], characteristics(beats)))
    return elapsed[-1], windows
