"""Takes a new site from nothing to working: checks each thing that the service relies on, and says what to mend."""

import json
import re
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from difflib import get_close_matches

import jwt

from cds_service.commands.terminal import out, printable
from cds_service.fhir_client import searches
from cds_service.fhir_client.client import FhirClient
from cds_service.fhir_client.errors import FhirError, RefusedError
from cds_service.hooks.tokens import key_source
from cds_service.service import Service
from cds_service.settings import Settings
from cds_service.watch.roster import read_roster
from fhir_mappings import resources as fhir
from fhir_mappings.charts import to_chart
from fhir_mappings.references import patient_key, relative
from fhir_mappings.times import instant
from models.chart.chart import Chart
from models.chart.measures import BY_INDEX, DAY, MEASURES
from models.errors import InputError

SAMPLE = 20
MOST_LISTED = 15
_BY_LABEL = {measure.label.lower(): measure.name for measure in BY_INDEX} | {"pulse": "heart_rate"}


class Doctor:
    def __init__(self, settings: Settings) -> None:
        self.service, self.settings = Service.start(settings), settings
        self.faults = 0

    def examine(self, named: Sequence[str]) -> None:
        self._say("ok", "the settings, site file, models and database can be used")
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

    def _sample(self, client: FhirClient) -> list[str]:
        if self.settings.roster == "hooks":
            patients = self.service.store.patients.watched_ids()
        else:
            patients, gap = read_roster(client, self.settings, time.time())
            verdict = "FAIL" if gap else "ok" if patients else "note"
            self._say(verdict, f"the roster ({self.settings.roster}): {gap or f'{len(patients)} patients'}")
        if not patients:
            with suppress(FhirError):
                recent = client.first_page(
                    "Observation", {"date": f"ge{instant(time.time() - 3 * DAY)}", "_count": "200"}
                )
                subjects = (patient_key(r.subject.reference) for r in recent.resources if isinstance(r, fhir.Clinical))
                patients = sorted({key.id for key in subjects if key})
        return patients[:: len(patients) // SAMPLE + 1]

    def _records(self, client: FhirClient, patients: Sequence[str]) -> None:
        vocabulary, now = self.service.vocabulary, time.time()
        records: dict[str, list[fhir.Resource]] = {patient: [] for patient in patients}
        for part in searches.PARTS:
            if not (
                asked := [patient for patient in patients if searches.applies(part, records[patient], patient, now)]
            ):
                continue
            try:
                results = [searches.fetch(client, part, patient, now, vocabulary) for patient in asked]
            except FhirError as error:
                forbidden = part.optional and isinstance(error, RefusedError) and error.status == 403
                self._say("note" if forbidden else "FAIL", f"{part.name}: {error}" + "; check the scopes" * forbidden)
                continue
            for patient, found in zip(asked, results, strict=True):
                records[patient] += found.resources if found else []
            together = searches.joined(results)
            if None in results:
                self._say("note", f"{part.name}: the server does not offer them, so the rules go without")
            else:
                self._say("FAIL" if together.gap else "ok", f"{part.name}: {together.gap or len(together.resources)}")
        [query] = searches.queries(searches.OBSERVATIONS, [*patients[:2], "sepsis-cds-doctor"], now, vocabulary)
        try:
            counted = client.first_page(
                "Observation", {**query, "_lastUpdated": f"lt{instant(now)}", "_summary": "count"}
            ).total
        except FhirError:
            counted = None
        self._say(
            *(
                ("note", "rounds read patient by patient")
                if counted is None
                else ("ok", "rounds ask only for what changed")
            )
        )
        charts = [to_chart(patient, record, vocabulary, bases=client.bases) for patient, record in records.items()]
        self._coverage(charts)
        self._mapping(charts, [resource for record in records.values() for resource in record])

    def _coverage(self, charts: Sequence[Chart]) -> None:
        having = Counter(BY_INDEX[index].name for chart in charts for index in set(chart.readings["measure"].tolist()))
        out.print(f"\nMeasures found, with how many of the {len(charts)} sampled patients have each:")
        out.print(", ".join(f"{name} {count}" for name, count in having.most_common()) or "none")
        key = dict.fromkeys(name for cohort in self.service.cohorts for name in cohort.key_measures)
        if lacking := [name for name in key if name not in having]:
            self._say("FAIL" if "heart_rate" in lacking else "note", f"not found: {', '.join(lacking)}")
        if reasons := Counter(entry.reason for chart in charts for entry in set(chart.skipped)):
            out.print("\nNot read, commonest first:")
            for reason, count in reasons.most_common(MOST_LISTED):
                out.print(f"{count:7}  {printable(reason)}", soft_wrap=True)

    def _mapping(self, charts: Sequence[Chart], resources: Sequence[fhir.Resource]) -> None:
        """Every line is commented out: a guess must pass through someone who knows the site."""
        reasons = Counter(entry.reason for chart in charts for entry in chart.skipped)
        observed = [part for r in resources if isinstance(r, fhir.Observation) for part in r.parts()]
        examples = {f"{coding.system}|{coding.code}": part for part in observed for coding in part.code.coding}
        codes, units = [], []
        for reason, _ in reasons.most_common():
            if match := re.fullmatch(r"unknown (?:code|drug) (.*\|.*)", reason):
                example = examples.get(match[1])
                words = example.code.words()[:60] if example else ""
                sent = (
                    example and example.value_quantity and (example.value_quantity.code or example.value_quantity.unit)
                )
                guess = "".join(_BY_LABEL[label] for label in get_close_matches(words.lower(), _BY_LABEL, 1, 0.7))
                codes.append(f'# {_quoted(match[1])} = "{guess or "ignore"}"  # {words} {f"({sent})" if sent else ""}')
            elif match := re.fullmatch(r"unknown unit '(.*)' for (\w+)", reason):
                units.append(f'# {_quoted(match[1])} = "{MEASURES[match[2]].unit}"  # on {match[2]}: check that it is')
        places = (place.location for r in resources if isinstance(r, fhir.Encounter) for place in r.location)
        wards = {
            f'# {_quoted(relative(place.reference) or place.display)} = "icu"  # {place.display}'
            for place in places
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
        self.faults += verdict == "FAIL"
        out.print(f"{verdict:5}{text}", soft_wrap=True)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
