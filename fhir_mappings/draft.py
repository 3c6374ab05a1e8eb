"""A chart while it is being read."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial

from fhir_mappings import times
from fhir_mappings.references import relative
from fhir_mappings.resources import Period, Reference, Resource
from fhir_mappings.times import UnreadableError
from fhir_mappings.vocabulary import Vocabulary
from models.chart.chart import Patient, Spell
from models.chart.measures import DAY, INDEX
from models.chart.readings import STILL_RUNNING, Reading
from models.chart.skips import ANY_TIME, Skipped, UnreadValue, Window
from models.chart.unread import DECISIVE_MEASURES

MOST_NOTES = 1000


class Draft:
    """A `source` is an index into `resources`."""

    def __init__(
        self, patient: Patient, is_own: Callable[[str], bool], resources: Sequence[Resource], vocabulary: Vocabulary
    ) -> None:
        self.patient = patient
        self.is_own = is_own
        """Whether a reference is to this patient."""
        self.resources = resources
        self.vocabulary = vocabulary
        # A record says the same few codes and times over and over.
        self.meanings = cache(vocabulary.meanings)
        self.seconds = cache(partial(times.seconds, zone=vocabulary.timezone))
        self.window = cache(partial(times.window, zone=vocabulary.timezone))

        self.born: int | None = None
        """Of the birth that facts such as the rupture of membranes belong to: in a mother's draft, her infant's."""
        self.patient_source: int | None = None
        self.rows: list[Reading] = []
        self.notes = {"": 0}
        self.spells: list[Spell] = []
        self.under_way_since: list[int] = []
        """The start of each Encounter that is said to be going on."""
        self.skipped: list[Skipped] = []
        self.unread: list[UnreadValue] = []

    def add(
        self, measure: str, value: float, source: int, time: int, until: int | None = None, *, note: str = ""
    ) -> None:
        """A reading that was known as soon as it happened."""
        number = self.notes.setdefault(note, len(self.notes)) if len(self.notes) < MOST_NOTES else 0
        until = time if until is None else until
        self.rows.append(Reading(INDEX[measure], time, until, known=time, value=value, source=source, note=number))

    def name(self, source: int) -> str:
        return self.resources[source].name

    def skip(
        self,
        source: int,
        problem: UnreadableError,
        measure: str = "",
        when: Window = ANY_TIME,
        *,
        hides: Sequence[str] = (),
    ) -> None:
        """`hides` names the measures of which the record may hold a true value here, which now goes unread."""
        reason = str(problem)
        self.skipped.append(Skipped(self.name(source), reason, problem.kind, measure, problem.sent, when.latest_time()))
        if hidden := tuple(name for name in hides if name in DECISIVE_MEASURES):
            self.unread.append(UnreadValue(hidden, problem.kind, when))

    def stored(self, source: int) -> int:
        """The latest at which a resource can have been written. It tells of nothing that was measured after that."""
        return self.window(self.resources[source].last_updated).latest

    def span(self, moment: str | None, period: Period | None, *, running: bool) -> tuple[int, int]:
        """The start and end of a treatment."""
        period = period or Period()
        if not (stated := moment or period.start or period.end):
            raise UnreadableError("no time", "time")
        start = self.seconds(stated)
        if period.end:
            return start, max(start, self.seconds(period.end))
        if not running:
            return start, start
        if moment:
            # Said to be running at one moment, with no period: no later record can end it, so a day does.
            return start, start + DAY
        return start, STILL_RUNNING

    def span_window(self, source: int, moment: str | None, period: Period | None, *, running: bool) -> Window:
        """The most that `span` could give, for a treatment that is skipped."""
        period = period or Period()
        start = self.window(moment or period.start or period.end)
        if period.end:
            whole = Window(start.earliest, self.window(period.end).latest)
            return whole if running else whole.no_later_than(self.stored(source))
        start = start.no_later_than(self.stored(source))
        if not running:
            return start
        return Window(start.earliest, start.latest + DAY if moment else STILL_RUNNING)

    def find(self, reference: Reference) -> Resource | None:
        return self._by_name.get(reference.reference) or self._by_name.get(relative(reference.reference))

    @cached_property
    def _by_name(self) -> dict[str, Resource]:
        return {name: resource for resource in self.resources for name in (resource.name, resource.full_url) if name}
