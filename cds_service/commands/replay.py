import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from time import time

from cds_service.commands.terminal import out, tracked, warn
from cds_service.fhir_client.client import FhirClient
from cds_service.service import site_client
from cds_service.settings import Settings
from fhir_mappings.history.data_sets import DataSet, collect
from fhir_mappings.outbound import chart_resources
from fhir_mappings.references import same_base
from models.errors import InputError
from models.training.cases import Case

_PER_TRANSACTION = 500


def replay(settings: Settings, data: Sequence[Path], url: str, most: int | None) -> None:
    if not url.startswith(("http://", "https://")):
        raise InputError("--to: must be an http or https URL")
    client = (same_base(url) == settings.fhir_url and site_client(settings)) or FhirClient(same_base(url))
    cases = collect(islice(DataSet(warn=warn).stream(data), most), warn)
    written = sum(load_stay(client, case) for case in tracked(cases, "Loading stays"))
    out.print(f"Loaded {len(cases):,} stays as {written:,} resources. Each stay's last hour is now.")


def load_stay(client: FhirClient, case: Case) -> int:
    patient = case.chart.patient.id
    if not re.fullmatch(r"(?=.*\D)[A-Za-z0-9][A-Za-z0-9.-]{0,63}", patient):
        raise InputError(f"{patient!r} cannot be a FHIR id: use letters, digits and hyphens, and not digits alone")
    existing = client.read(f"Patient/{patient}")
    if existing and not (existing.meta and any(tag.code == "HTEST" for tag in existing.meta.security)):
        raise InputError(f"Patient/{patient} is already there and is not test data; replay only into a sandbox")
    resources = [resource for _, resource in chart_resources(case.chart, int(time()) - int(case.moments[-1]))]
    for start in range(0, len(resources), _PER_TRANSACTION):
        client.put_all(resources[start : start + _PER_TRANSACTION])
    return len(resources)
