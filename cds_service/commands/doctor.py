"""Takes a new site from nothing to working: checks each thing that the service relies on, and says what to mend."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from difflib import get_close_matches

import jwt
from msgspec.structs import replace

from cds_service.commands.terminal import out, printable
from cds_service.fhir_client.client import FhirClient
from cds_service.fhir_client.errors import FhirError, RefusedError
from cds_service.hooks.tokens import key_source
from cds_service.monitor import Monitor
from cds_service.records.parts import OBSERVATIONS, PARTS, Part, queries
from cds_service.records.record import Holding, Record
from cds_service.service import Service
from cds_service.settings import Settings
from cds_service.watch.roster import read_roster
from fhir_mappings import resources as fhir
from fhir_mappings.references import patient_key, relative
from fhir_mappings.times import instant
from models.chart.chart import Chart
from models.chart.measures import BY_INDEX, DAY, MEASURES
from models.errors import InputError

SAMPLE = 20
MOST_LISTED = 15
_BY_LABEL = {measure.label.lower(): measure.name for measure in BY_INDEX} | {"pulse": "heart_rate"}


class Survey:
    """What the sampled records have in common."""

    def __init__(self) -> None:
        self.holdings: dict[str, list[Holding]] = defaultdict(list)
        """By part, without their resources."""
        self.resources: Counter[str] = Counter()
        self.having: Counter[str] = Counter()
        self.reasons: Counter[str] = Counter()
        self.unknown_codes: Counter[str] = Counter()
        self.unknown_units: Counter[tuple[str, str]] = Counter()
        self.examples: dict[str, fhir.Observation | fhir.Component] = {}
        self.places: set[fhir.Reference] = set()

    def add(self, record: Record, chart: Chart) -> None:
        for holding in record.holdings.values():
            self.holdings[holding.part_name].append(replace(holding, resources=[]))
            self.resources[holding.part_name] += len(holding.resources)
        self.having.update(BY_INDEX[index].name for index in set(chart.readings["measure"].tolist()))
        for skip in set(chart.skipped):
            self.reasons[skip.reason] += 1
            if skip.kind in ("unknown code", "unknown drug") and skip.sent:
                self.unknown_codes[skip.sent] += 1
            elif skip.kind == "unknown unit" and skip.measure:
                self.unknown_units[skip.sent, skip.measure] += 1
        for resource in record.resources():
            if isinstance(resource, fhir.Observation):
                self.examples |= {f"{c.system}|{c.code}": part for part in resource.parts() for c in part.code.coding}
            elif isinstance(resource, fhir.Encounter):
                self.places |= {place.location for place in resource.location}


class Doctor:
    def __init__(self, settings: Settings) -> None:
        self.service, self.settings = Service.start(settings), settings
        self.faults = 0

    def examine(self, named: Sequence[str]) -> None:
        self._say("ok", "the settings, site file, models and database can be used")
        self._mode()
        self._callers()
        client = self.service.fhir
        if client is None:
            self._say("FAIL", "no FHIR server is set: give fhir_url, or SEPSIS_CDS_FHIR_URL")
        elif self._signs_in(client):
            patients = list(named) or self._sample(client)
            if patients:
                self._records(client, patients)
            else:
                self._say("FAIL", "there is no patient to sample; name one with --patient")
        if self.faults:
            raise InputError(f"{self.faults} of the checks failed")

    def _callers(self) -> None:
        if not self.settings.issuers:
            self._say("note", "no issuer is configured, so `serve` runs only with --no-auth")
        for issuer in self.settings.issuers:
            try:
                source = key_source(issuer)
                keys = source.get_jwk_set() if isinstance(source, jwt.PyJWKClient) else source
            except (jwt.PyJWTError, ValueError):
                self._say("FAIL", f"the keys of {issuer.iss} cannot be had from {issuer.jwks_url or issuer.jwks_file}")
            else:
                self._say("ok", f"{issuer.iss} has {len(keys.keys)} signing keys")

    def _mode(self) -> None:
        settings = self.settings
        if settings.silent:
            self._say("note", "silent mode: no card is shown, no one is paged, and nothing is written back")
        else:
            pages = "pages go out" if settings.pages else "no one is paged, since page_url is not set"
            self._say("ok", f"live: cards are shown, and {pages}")
        for trouble in self.service.store.troubles.current().values():
            self._say("note", f"the running service reports: {trouble.text}")

    def _sample(self, client: FhirClient) -> list[str]:
        name = f"the roster ({self.settings.roster})"
        if self.settings.roster == "hooks":
            patients = sorted(self.service.store.patients.roster())
        else:
            roster = read_roster(client, self.settings, time.time())
            patients = sorted(roster.patients)
            if roster.gap or not patients:
                self._say("FAIL", f"{name}: {roster.gap or 'it is empty, so no one is being watched'}")
            else:
                self._say("ok", f"{name}: {len(patients)} patients")
            if roster.warning:
                self._say("FAIL", f"{name}: {roster.warning}")
        if not patients:
            with suppress(FhirError):
                recent = client.first_page(
                    "Observation", {"date": f"ge{instant(time.time() - 3 * DAY)}", "_count": "200"}
                )
                subjects = (patient_key(r.subject.reference) for r in recent.resources if isinstance(r, fhir.Clinical))
                patients = sorted({key.id for key in subjects if key})
        return patients[:: len(patients) // SAMPLE + 1]

    def _records(self, client: FhirClient, patients: Sequence[str]) -> None:
        """Reads each as a round would the first time, and keeps only what the report needs of it."""
        monitor, survey = Monitor(self.service), Survey()
        with ThreadPoolExecutor(8) as threads:
            for record in monitor.reader(client, threads).refresh([Record(patient) for patient in patients], "round"):
                survey.add(record, monitor.chart(record, client.bases))
        for name, holdings in survey.holdings.items():
            self._part(PARTS[name], holdings, survey.resources[name])
        self._changes(client, patients)
        self._coverage(survey, len(patients))
        self._mapping(survey)

    def _part(self, part: Part, holdings: Sequence[Holding], resources: int) -> None:
        failed = [holding for holding in holdings if holding.status == "failed" and not holding.is_paused]
        refused = [holding for holding in holdings if holding.status == "not offered"]
        if failed or (refused and part.required):
            self._say("FAIL", f"{part.name}: {(failed or refused)[0].problem}")
        elif refused and part is OBSERVATIONS:
            self._say("note", "observations: the server wants a category, so any that have none are not read")
        elif refused:
            advice = "If it should offer them, check the scopes"
            self._say("note", f"{part.name}: {refused[0].problem}. The rules go without, and cards say so. {advice}")
        else:
            self._say("ok", f"{part.name}: {resources}")

    def _changes(self, client: FhirClient, patients: Sequence[str]) -> None:
        now = int(time.time())
        [query] = queries(OBSERVATIONS, [*patients[:2], "sepsis-cds-doctor"], now, self.service.vocabulary)
        counted = None
        with suppress(FhirError):
            counted = client.first_page(
                "Observation", query | {"_lastUpdated": f"lt{instant(now)}", "_summary": "count"}
            ).total
        if counted is None:
            self._say("note", "rounds read patient by patient")
        else:
            self._say("ok", "rounds ask only for what changed")

    def _coverage(self, survey: Survey, patients: int) -> None:
        out.print(f"\nMeasures found, with how many of the {patients} sampled patients have each:")
        out.print(", ".join(f"{name} {count}" for name, count in survey.having.most_common()) or "none")
        key = dict.fromkeys(name for cohort in self.service.cohorts for name in cohort.key_measures)
        if lacking := [name for name in key if name not in survey.having]:
            self._say("FAIL" if "heart_rate" in lacking else "note", f"not found: {', '.join(lacking)}")
        if survey.reasons:
            out.print("\nNot read, commonest first:")
            for reason, count in survey.reasons.most_common(MOST_LISTED):
                out.print(f"{count:7}  {printable(reason)}", soft_wrap=True)

    def _mapping(self, survey: Survey) -> None:
        """Every line is commented out: a guess must pass through someone who knows the site."""
        codes = [_code_line(code, survey.examples.get(code)) for code, _ in survey.unknown_codes.most_common()]
        units = [
            f'# {_quoted(unit)} = "{MEASURES[measure].unit}"  # on {measure}: check that it is'
            for (unit, measure), _ in survey.unknown_units.most_common()
        ]
        wards = {
            f'# {_quoted(relative(place.reference) or place.display)} = "icu"  # {place.display}'
            for place in survey.places
            if not self.service.vocabulary.ward(place)
        }
        if codes or units or wards:
            out.print("\n# A site file to start from. Uncomment the lines that you have checked.")
            for table, lines in (("codes", codes), ("units", units), ("locations", sorted(wards))):
                out.print("\n".join([f"[{table}]", *map(printable, lines[: 4 * MOST_LISTED])]), soft_wrap=True)

    def _signs_in(self, client: FhirClient) -> bool:
        try:
            client.read("Patient/sepsis-cds-doctor")
        except FhirError as error:
            # No such patient exists. A server may say so with a 400, but not with a 401 or 403.
            if not (isinstance(error, RefusedError) and error.status == 400):
                self._say("FAIL", f"signing in to {client.base}: {error}")
                return False
        self._say("ok", f"signing in to {client.base}")
        return True

    def _say(self, verdict: str, text: str) -> None:
        if verdict == "FAIL":
            self.faults += 1
        out.print(f"{verdict:5}{text}", soft_wrap=True)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _code_line(code: str, example: fhir.Observation | fhir.Component | None) -> str:
    words = example.code.words()[:60] if example else ""
    quantity = example.value_quantity if example else None
    unit = (quantity.code or quantity.unit) if quantity else None
    guesses = get_close_matches(words.lower(), _BY_LABEL, 1, 0.7)
    guess = _BY_LABEL[guesses[0]] if guesses else "ignore"
    return f'# {_quoted(code)} = "{guess}"  # {words} {f"({unit})" if unit else ""}'
