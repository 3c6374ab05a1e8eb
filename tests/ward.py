"""FHIR as an EHR would write it, built by hand so that the tests do not lean on the code under test."""

import json
import os
import socket
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache

import msgspec
import pytest
import requests
from flask import Flask, request

from cds_service.app import create_app
from cds_service.demo.stand_in import StandIn
from cds_service.service import Service
from cds_service.settings import Settings
from cds_service.watch.round import run_round
from fhir_mappings.charts import to_chart
from fhir_mappings.decoding import decode
from fhir_mappings.site_file import SiteFile
from fhir_mappings.vocabulary import Vocabulary
from models.assess import assess
from models.pack import load_packs
from models.policy.cohorts import with_packs

LOINC, SNOMED = "http://loinc.org", "http://snomed.info/sct"
CODES = {
    "heart_rate": ("8867-4", "/min"),
    "respiratory_rate": ("9279-1", "/min"),
    "temperature": ("8310-5", "Cel"),
    "systolic_bp": ("8480-6", "mm[Hg]"),
    "diastolic_bp": ("8462-4", "mm[Hg]"),
    "mean_bp": ("8478-0", "mm[Hg]"),
    "spo2": ("59408-5", "%"),
    "fio2": ("3150-0", "%"),
    "oxygen_flow": ("3151-8", "L/min"),
    "gcs": ("9269-2", "{score}"),
    "urine": ("9187-6", "mL"),
    "weight": ("29463-7", "kg"),
    "wbc": ("6690-2", "10*9/L"),
    "neutrophils": ("751-8", "10*9/L"),
    "lymphocytes": ("731-0", "10*9/L"),
    "bands_percent": ("26508-2", "%"),
    "it_ratio": ("90223-9", "1"),
    "platelets": ("777-3", "10*9/L"),
    "crp": ("1988-5", "mg/L"),
    "glucose": ("14749-6", "mmol/L"),
    "lactate": ("2524-7", "mmol/L"),
    "creatinine": ("2160-0", "mg/dL"),
    "bilirubin": ("1975-2", "mg/dL"),
    "ph": ("2744-1", "[pH]"),
    "pao2": ("2703-7", "mm[Hg]"),
    "paco2": ("2019-8", "mm[Hg]"),
    "base_excess": ("1925-7", "mmol/L"),
    "inr": ("6301-6", "{INR}"),
    "fibrinogen": ("3255-7", "mg/dL"),
    "d_dimer": ("48065-7", "mg/L"),
}
_VITAL_SIGNS = list(CODES)[:12]
WELL = {
    "heart_rate": 72,
    "respiratory_rate": 14,
    "temperature": 36.8,
    "systolic_bp": 124,
    "diastolic_bp": 74,
    "spo2": 98,
}
SHOCK = {
    "heart_rate": 128, "respiratory_rate": 30, "temperature": 39.5, "systolic_bp": 84, "diastolic_bp": 45, "spo2": 91,
    "wbc": 21, "lactate": 4.4,
}  # fmt: skip
NOW = datetime.now(UTC).replace(microsecond=0)


on_both_databases = pytest.mark.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)


def need(present, reason):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def ago(hours):
    return (NOW - timedelta(hours=hours)).strftime("%Y-%m-%dT%H:%M:%SZ")


def coded(code, system=LOINC, **more):
    return {"coding": [{"system": system, "code": code, **more}]}


def patient(id="p1", **fields):
    return {"resourceType": "Patient", "id": id, "gender": "male", "birthDate": "1958-03-09", **fields}


def event(kind, of, **fields):
    """A field set to None is left out."""
    resource = {"resourceType": kind, "id": f"r{uuid.uuid4().hex}", "subject": {"reference": f"Patient/{of}"}, **fields}
    return {name: value for name, value in resource.items() if value is not None}


def observation(measure, value=None, unit=None, hours=0.5, of="p1", **fields):
    """`measure` is a name in CODES, or a LOINC code."""
    code, usual_unit = CODES.get(measure, (measure, None))
    category = "vital-signs" if measure in _VITAL_SIGNS else "laboratory"
    quantity = {"value": value, "code": unit or usual_unit, "system": "http://unitsofmeasure.org"}
    usual = {
        "status": "final",
        "category": [coded(category, "http://terminology.hl7.org/CodeSystem/observation-category")],
        "code": coded(code),
        "effectiveDateTime": ago(hours),
        "valueQuantity": None if value is None else {k: v for k, v in quantity.items() if v is not None},
    }
    return event("Observation", of, **usual | fields)


def charted(values, hours=0.5, of="p1"):
    return [observation(measure, value, hours=hours, of=of) for measure, value in values.items()]


def encounter(of="p1", hours=30, kind="IMP", **fields):
    usual = {
        "status": "in-progress",
        "class": {"system": "http://terminology.hl7.org/CodeSystem/v3-ActCode", "code": kind},
        "period": {"start": ago(hours)},
    }
    return event("Encounter", of, **usual | fields)


def drug(name, hours=1, until=None, rate=None, of="p1", **fields):
    """A dose, or with a `rate` an infusion that runs until `until` hours ago."""
    usual = {"status": "completed", "medicationCodeableConcept": name and {"text": name}}
    if rate:
        period = {"start": ago(hours)} | ({} if until is None else {"end": ago(until)})
        usual |= {"effectivePeriod": period, "dosage": {"rateQuantity": {"value": rate[0], "unit": rate[1]}}}
        usual |= {"status": "in-progress"} if until is None else {}
    else:
        usual["effectiveDateTime"] = ago(hours)
    return event("MedicationAdministration", of, **usual | fields)


def ventilated(hours=10, of="p1", code="1258985005"):
    return event("Procedure", of, status="in-progress", code=coded(code, SNOMED), performedPeriod={"start": ago(hours)})


def culture(hours=2, result=None, **fields):
    return observation("600-7", hours=hours, **{"status": "preliminary", "valueString": result} | fields)


def admitted(id, values=WELL, **fields):
    return [patient(id), encounter(id, **fields), *charted(values, of=id)]


def bundle(resources, **fields):
    return {"resourceType": "Bundle", "type": "searchset", "entry": [{"resource": r} for r in resources], **fields}


def hook_call(id="p1", hook="patient-view", **fields):
    context = {"userId": "Practitioner/7", "patientId": id}
    return {"hook": hook, "hookInstance": str(uuid.uuid4()), "context": context, **fields}


def prefetch(values, id="p1", hours=0.5):
    vitals = {name: value for name, value in values.items() if name in _VITAL_SIGNS}
    labs = {name: value for name, value in values.items() if name not in vitals}
    return {
        "patient": patient(id),
        "vitals": bundle(charted(vitals, hours, id)),
        "labs": bundle(charted(labs, hours, id)),
    }


@cache
def cohorts():
    return with_packs(load_packs())


def chart_of(resources, **site_file):
    """Of p1, who is an adult unless `resources` say otherwise."""
    resources = list(resources)
    if not any(isinstance(r, dict) and r.get("resourceType") == "Patient" for r in resources):
        resources.append(patient())
    return to_chart("p1", decode(json.dumps(bundle(resources)).encode()).resources, Vocabulary(SiteFile(**site_file)))


def assessed(resources, at=NOW, **site_file):
    """As the JSON that users see."""
    [assessment] = assess([chart_of(resources, **site_file)], at, cohorts())
    return json.loads(msgspec.json.encode(assessment))


def latest(*resources, **site_file):
    return {name: found["value"] for name, found in assessed(resources, **site_file).get("latest", {}).items()}


def reasons(assessment):
    return [entry["reason"] for entry in assessment.get("skipped", ())]


def model(assessment, name):
    return next((result for result in assessment.get("models", ()) if result["name"] == name), None)


def in_card(card):
    return card["extension"]["sepsis-cds.assessment"]


class Server:
    """The stand-in on loopback. `fault` may answer a request in its place."""

    def __init__(self, manner, host):
        self.stand_in, self.requests, self.fault = StandIn(manner), [], lambda: None
        self.stand_in.app.before_request(self._watch)
        self.url = host(self.stand_in.app) + "/fhir"

    def put(self, resources, seconds_ago=3600):
        for resource in resources:
            self.stand_in.put(resource, time.time() - seconds_ago)

    def _watch(self):
        self.requests.append((request.full_path, dict(request.headers)))
        return self.fault()


class Site:
    """The service within this process. Its clock reads NOW and as much later as `hours` says."""

    def __init__(self, site_packs=None, **options):
        self.settings, self.hours = Settings(**options), None
        self.service = Service.start(
            self.settings, self._now, cohorts=site_packs or cohorts(), open_to_all=not self.settings.issuers
        )
        self.store = self.service.store
        self.web = create_app(self.service).test_client()

    def _now(self):
        return datetime.now(UTC) if self.hours is None else NOW + timedelta(hours=self.hours)

    def call(self, id="p1", service="sepsis-risk", headers=None, **fields):
        return self.web.post(f"/cds-services/{service}", json=hook_call(id, **fields), headers=headers)

    def card(self, id="p1", **fields):
        reply = self.call(id, **fields)
        assert reply.status_code == 200, reply.text
        [card] = reply.json["cards"]
        return card

    def alert(self, id="p1", **fields):
        """The card of `sepsis-alert`, if there is one."""
        return next(iter(self.call(id, "sepsis-alert", **fields).json["cards"]), None)

    def answer(self, card, reason=None, **fields):
        item = {
            "card": card["uuid"],
            "outcome": "overridden" if reason else "accepted",
            "outcomeTimestamp": self._now().isoformat(),
        }
        item |= {"overrideReason": {"reason": {"code": reason}}} if reason else {}
        assert (
            self.web.post("/cds-services/sepsis-alert/feedback", json={"feedback": [item | fields]}).status_code == 200
        )

    def poll(self):
        """The stored assessment of each watched patient, after one round."""
        self.tally = run_round(self.service)
        return stored(self.store)

    def tiers(self):
        return {id: assessment.tier for id, assessment in self.poll().items()}


def stored(store):
    assessments = [store.patients.find(patient.key)[1] for patient in store.patients.listed()]
    return {assessment.patient: assessment for assessment in assessments}


class Pager:
    """Receives what Apprise sends to `url`."""

    def __init__(self, host):
        self.pages, self.down = [], False
        app = Flask("pager")
        app.post("/<channel>")(self._take)
        self.url = host(app).replace("http", "json") + "/unit"

    def _take(self, channel):
        if not self.down:
            self.pages.append(request.json | {"channel": channel})
        return "", 503 if self.down else 200


def command(*arguments):
    return [sys.executable, "-m", "cds_service", *map(str, arguments)]


def environment(**settings):
    return os.environ | {f"SEPSIS_CDS_{name.upper()}": str(value) for name, value in settings.items()}


def cli(*arguments, cwd=None, **settings):
    return subprocess.run(command(*arguments), capture_output=True, text=True, env=environment(**settings), cwd=cwd)


def refusal(result):
    """The one line with which a command failed."""
    assert result.returncode != 0
    assert "Traceback" not in result.stderr
    return result.stderr.strip().splitlines()[-1]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := condition():
                return result
        except (requests.ConnectionError, requests.Timeout):
            pass
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.1)


@contextmanager
def running(arguments, log, ready="/healthz", **options):
    """A real process of ours, and its address once it answers."""
    port = free_port()
    with (
        log.open("a") as output,
        subprocess.Popen([*arguments, "--port", str(port)], stdout=output, stderr=output, **options) as process,
    ):
        try:
            url = f"http://127.0.0.1:{port}"
            until(lambda: process.poll() is not None or requests.get(url + ready, timeout=5).ok)
            assert process.poll() is None, log.read_text()
            yield process, url
        finally:
            process.terminate()
