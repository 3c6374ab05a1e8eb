"""The chart for one hook call: the prefetch, and from the site's server whatever that lacks."""

import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from itertools import chain, zip_longest

from cds_service.fhir_client import searches
from cds_service.fhir_client.client import FhirClient, reported_gap
from cds_service.fhir_client.errors import FhirError, RefusedError, UnreachableError
from cds_service.fhir_client.searches import BEDSIDE, OBSERVATIONS, PATIENT, Part
from cds_service.fhir_client.transport import deadline, time_to_deadline
from cds_service.hooks.messages import HookCall, HookError
from cds_service.service import Service
from fhir_mappings import resources as fhir
from fhir_mappings.charts import to_chart
from fhir_mappings.references import patient_key, same_base
from fhir_mappings.times import UnreadableError, seconds
from fhir_mappings.vocabulary import Vocabulary
from models.chart.chart import Chart
from models.chart.measures import HOUR, LOOK_BACK_HOURS

log = logging.getLogger(__name__)
_fetchers = ThreadPoolExecutor(64, "fetch")


def gather(call: HookCall, service: Service, now: float) -> Chart:
    patient = call.context.patient_id
    pages = _prefetched(call)
    resources = [resource for page in pages.values() for resource in page.resources]
    gaps = [gap for key, page in pages.items() if (gap := _gap(key, page, now))]
    client, bases = _server(call, service)
    covered = _observations_covered(pages, patient, service.vocabulary)
    has_patient = any(type(resource) is fhir.Patient and resource.id == patient for resource in resources)

    partial = not (client or covered)
    if client:
        held = (
            {type(resource).__name__ for resource in resources} - {"Observation", "Patient", "RelatedPerson"}
            if not gaps
            else set()
        )
        lacking = [part for part in searches.PARTS if part.kind not in held and not (part is PATIENT and has_patient)]
        if covered and not gaps:
            lacking[lacking.index(OBSERVATIONS)] = BEDSIDE
        gaps = []
        with deadline(service.settings.hook_deadline_seconds):
            # What is for infants alone has to wait for the birth date.
            for for_infants in (False, True):
                parts = [
                    p
                    for p in lacking
                    if bool(p.under_days) == for_infants and searches.applies(p, resources, patient, now)
                ]
                partial |= _fetch(client, parts, patient, service, now, resources, gaps)
    elif not has_patient or not (any(type(r) is fhir.Observation for r in resources) or _said_to_be_empty(pages)):
        what = "Observations" if has_patient else "the Patient named in context.patientId"
        why = "fhirServer is not the configured server" if service.fhir else "no FHIR server is configured"
        raise HookError(412, f"the prefetch lacks {what}, and {why}")
    return to_chart(
        patient,
        resources,
        service.vocabulary,
        bases=bases,
        gaps=list(dict.fromkeys(gaps)),
        not_offered=["part of the record"] if partial else [],
    )


def _prefetched(call: HookCall) -> dict[str, fhir.Document]:
    pages = {}
    for key, raw in (call.prefetch or {}).items():
        try:
            # Null says that there is no such data.
            pages[key] = (
                fhir.Document([], is_bundle=True) if len(raw) == 4 and bytes(raw) == b"null" else fhir.decode(raw)
            )
        except fhir.NotFhirError as error:
            raise HookError(400, f"prefetch.{key[:100]}: {error}") from None
    return pages


def server_of(call: HookCall, service: Service) -> str:
    """The server whose patient this is."""
    named = same_base(call.fhir_server) if call.fhir_server else None
    return service.settings.fhir_url or "" if not named or (service.fhir and named in service.fhir.bases) else named


def _server(call: HookCall, service: Service) -> tuple[FhirClient | None, Sequence[str]]:
    """The client that may be asked about this patient, and the addresses that the patient's resources may bear."""
    site, named = service.fhir, call.fhir_server and same_base(call.fhir_server)
    if named and not (site and named in site.bases):
        return None, [named] if named.startswith("http") else []
    if site and named and call.fhir_authorization:
        return site.with_token(call.fhir_authorization.access_token), site.bases
    return site, site.bases if site else []


def _gap(key: str, page: fhir.Document, now: float) -> str | None:
    if not page.is_bundle:
        failed = any(isinstance(resource, fhir.OperationOutcome) for resource in page.resources)
        return "the EHR failed to send part of the record" if failed else None
    cut_short = page.link("next") or (key in ("vitals", "labs") and (page.total or 0) > len(page.resources))
    if cut_short and not _reaches_back(page, now):
        return "the EHR sent only the first page of a search"
    return reported_gap(page)


def _reaches_back(page: fhir.Document, now: float) -> bool:
    """Newest first and past the look-back window: the further pages hold nothing that we need."""
    try:
        times = [seconds(r.effective_date_time or "") for r in page.resources if isinstance(r, fhir.Observation)]
    except UnreadableError:
        return False
    descending = len(times) > 1 and times[0] > times[-1] and times == sorted(times, reverse=True)
    return descending and times[-1] < now - LOOK_BACK_HOURS * HOUR


def _observations_covered(pages: Mapping[str, fhir.Document], patient: str, vocabulary: Vocabulary) -> bool:
    """Whether vital signs and laboratory results were both sent, under any key, or said not to exist."""
    kinds = _said_to_be_empty(pages)
    # A first entry of each page mostly settles it, so the pages are read side by side.
    for sent in chain.from_iterable(zip_longest(*(page.resources for page in pages.values()))):
        if {"vital", "lab"} <= kinds:
            break
        if type(sent) is fhir.Observation and (
            (key := patient_key(sent.subject.reference)) is None or key.id == patient
        ):
            categories = {coding.code for concept in sent.category for coding in concept.coding}
            # A bedside glucose among the vital signs does not show that the laboratory's results were sent.
            kinds |= {m.measure.kind for m in (vocabulary.meanings(sent.code) or ())[:1]} - (
                {"lab"} if "vital-signs" in categories else set()
            )
    return {"vital", "lab"} <= kinds


def _said_to_be_empty(pages: Mapping[str, fhir.Document]) -> set[str]:
    """With no content to go by, only the key can tell what an empty result is a result of."""
    return {
        kind
        for key, kind in (("vitals", "vital"), ("labs", "lab"))
        if (page := pages.get(key)) and page.is_bundle and all(type(r) is fhir.OperationOutcome for r in page.resources)
    }


def _fetch(
    client: FhirClient,
    parts: Sequence[Part],
    patient: str,
    service: Service,
    now: float,
    resources: list[fhir.Resource],
    gaps: list[str],
) -> bool:
    """All at once, adding to `resources` and `gaps`. Returns whether we were forbidden any."""
    jobs = [
        _fetchers.submit(copy_context().run, searches.fetch, client, part, patient, now, service.vocabulary)
        for part in parts
    ]
    wait(jobs, time_to_deadline() + 0.1)
    forbidden = False
    for part, job in zip(parts, jobs, strict=True):
        try:
            if not job.done():
                job.cancel()
                raise UnreachableError("the FHIR server did not answer in time")
            found = job.result()
        except FhirError as error:
            if part.optional and isinstance(error, RefusedError) and error.status == 403:
                forbidden = True
                continue
            log.warning("a hook could not fetch %s: %s", part.name, error)
            if not part.optional:
                raise HookError(412, f"the prefetch lacks the {part.name}, and {error}") from None
            gaps.append(str(error))
        else:
            resources += found.resources if found else []
            gaps += [found.gap] if found and found.gap else []
    return forbidden
