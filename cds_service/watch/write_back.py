"""Writes a RiskAssessment when the tier changes, and at a heartbeat so that silence can be told from health."""

from cds_service.fhir_client.client import FhirClient
from cds_service.service import Service
from cds_service.store.patients import PatientRow
from cds_service.wording import Wording
from fhir_mappings.outbound import risk_assessment, stable_id
from models.assessment import Assessment
from models.chart.measures import HOUR


def write_back(service: Service, client: FhirClient, row: PatientRow, assessment: Assessment) -> None:
    heartbeat, at = service.settings.heartbeat_hours * HOUR, int(assessment.at.timestamp())
    if assessment.tier == row.written_tier and abs(at - (row.written_at or 0)) < heartbeat:
        return
    # If we die before noting the write, the next round comes to the same id and replaces it.
    resource_id = stable_id(row.id, assessment.tier, row.written_at or at // heartbeat)
    words = Wording(assessment, service.cohorts)
    rationale = ". ".join(filter(None, (words.summary(), assessment.reason)))
    client.put(risk_assessment(assessment, resource_id, rationale, words.outcome()))
    service.store.patients.note_written(row.id, assessment.tier, at)
