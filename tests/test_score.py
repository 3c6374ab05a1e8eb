"""`score`, on files as they come."""

import gzip
import json
from datetime import datetime
from pathlib import Path

import pytest
from ward import NOW, SHOCK, WELL, admitted, ago, bundle, cli, cohorts, observation, refusal

from fhir_mappings import files
from fhir_mappings.files import Archive
from fhir_mappings.vocabulary import Vocabulary
from models.assess import assess
from models.errors import InputError

RECORD = [*admitted("a", SHOCK), *admitted("b")]
NDJSON = "".join(json.dumps(resource) + "\n" for resource in RECORD)


def tiers(*paths):
    archive = Archive(paths)
    return [(a.patient, a.tier) for a in assess(list(archive.charts(Vocabulary())), NOW, cohorts())], archive.problems


def test_score_prints_a_line_for_each_patient_or_a_ranked_table(tmp_path):
    (tmp_path / "unit.json").write_text(json.dumps(bundle(RECORD[::-1])))
    lines = cli("score", tmp_path / "unit.json", "--json", "--at", ago(0)).stdout.splitlines()
    assert [(one["patient"], one["tier"], one["at"]) for one in map(json.loads, lines)] == [
        ("b", "low", ago(0)),
        ("a", "high", ago(0)),
    ]
    table = cli("score", tmp_path).stdout
    assert table.index("high") < table.index("low")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", json.dumps(bundle(RECORD), indent=2).encode()),
        (
            "a.json",
            json.dumps(bundle([bundle(RECORD[:4]), *RECORD[4:], {"resourceType": "Device"}])).encode("utf-8-sig"),
        ),
        ("a.ndjson", NDJSON.replace("\n", "\r\n\r\n").encode()),
        ("a.json", NDJSON.encode()),
        ("A.NDJSON.GZ", gzip.compress(NDJSON.encode())),
    ],
    ids=range(5),
)
def test_every_form_of_file_gives_the_same_result(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert tiers(tmp_path) == ([("a", "high"), ("b", "low")], [])


def test_a_bad_line_costs_only_itself(tmp_path):
    (tmp_path / "a.ndjson").write_text('{"resourceType": "Obs\n' + NDJSON)
    found, [problem] = tiers(tmp_path / "a.ndjson")
    assert (found, "a.ndjson: line 1" in problem) == ([("a", "high"), ("b", "low")], True)


def test_two_servers_patients_with_one_id_stay_apart(tmp_path):
    entries = [
        {"fullUrl": f"https://{host}.example/{r['resourceType']}/{r['id']}", "resource": r}
        for host, values in (("one", SHOCK), ("two", WELL))
        for r in admitted("1", values)
    ]
    (tmp_path / "a.json").write_text(json.dumps({"resourceType": "Bundle", "entry": entries}))
    assert tiers(tmp_path) == ([("1", "high"), ("1", "low")], [])


def test_a_transaction_whose_resources_have_no_ids(tmp_path):
    entries = [{"fullUrl": "urn:uuid:7", "resource": {"resourceType": "Patient", "birthDate": "1950"}}]
    entries += [{"resource": observation(m, v, id=None, subject={"reference": "urn:uuid:7"})} for m, v in SHOCK.items()]
    (tmp_path / "a.json").write_text(json.dumps({"resourceType": "Bundle", "entry": entries}))
    assert tiers(tmp_path) == ([("urn:uuid:7", "high")], [])


def test_files_past_a_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOST_DOCUMENT_BYTES", 10_000)
    (tmp_path / "bomb.ndjson.gz").write_bytes(gzip.compress(b"\n" * 10**6))
    (tmp_path / "long.json").write_text(json.dumps(bundle(RECORD * 9), indent=1))
    (tmp_path / "deep.json").write_text('{"resourceType": "Patient", "x":' + "[" * 4000 + "]" * 4000 + "}")
    (tmp_path / "junk.ndjson").write_text(NDJSON + "{}\n" * 20_000)
    causes = {"bomb.ndjson.gz": "unpacks", "long.json": "NDJSON", "deep.json": "nested", "junk.ndjson": "10,000 lines"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            Archive([tmp_path / name])


@pytest.mark.parametrize(
    ("content", "more", "cause"),
    [
        (None, [], "No such file"),
        (b"", [], "not FHIR JSON"),
        (b"id,value\n1,2\n", [], "not FHIR JSON"),
        (gzip.compress(NDJSON.encode())[:-30], [], "ended"),
        (NDJSON.encode("utf-16"), [], "UTF-8"),
        (json.dumps(bundle([])).encode(), [], "no Patient"),
        (NDJSON.encode(), ["--at", "noon"], "--at"),
    ],
    ids=range(7),
)
def test_a_bad_file_gets_one_line(tmp_path, content, more, cause):
    if content is not None:
        (tmp_path / "a.json").write_bytes(content)
    assert cause in refusal(cli("score", tmp_path / "a.json", *more))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[codes]\n"urn:x|1" = "hart_rate"', "did you mean 'heart_rate'"),
        ('[codes]\n"1" = "heart_rate"', "system|code"),
        ('[codes]\n"urn:x|1" = { measure = "crp", unit = "kPa" }', "not a unit of crp"),
        ('[units]\nx = "furlong"', "unknown unit"),
        ('timezone = "Mars/Olympus"', "timezone"),
        ("[code]", "no such setting"),
        ("codes = ", "not valid TOML"),
    ],
)
def test_a_bad_site_file_names_the_cause(tmp_path, text, cause):
    (tmp_path / "site.toml").write_text(text)
    with pytest.raises(InputError) as error:
        Vocabulary.of_site(tmp_path / "site.toml")
    assert cause in str(error.value)


def latest_at(charts, patient, at):
    [found] = assess([chart for chart in charts if chart.patient.id == patient], datetime.fromisoformat(at), cohorts())
    return {name: value.value for name, value in found.latest.items()}


def test_the_published_fhir_examples(data):
    archive = Archive([data / "fhir-examples"])
    charts = list(archive.charts(Vocabulary()))
    assert not [problem for problem in archive.problems if "not valid FHIR" in problem]
    assert not [
        entry for chart in charts for entry in chart.skipped if entry.reason.startswith(("not valid", "unknown unit"))
    ]
    vitals = {
        "heart_rate": 44,
        "respiratory_rate": 26,
        "systolic_bp": 109,
        "diastolic_bp": 44,
        "mean_bp": 80,
        "spo2": 99,
    }
    assert vitals.items() <= latest_at(charts, "example", "1999-07-02T06:00Z").items()
    assert {"wbc": 10, "platelets": 200, "glucose": 4.22, "bun": 10}.items() <= latest_at(
        charts, "example", "2005-07-05T06:00Z"
    ).items()
    assert latest_at(charts, "example", "2014-12-05T09:00Z") == {"spo2": 95, "oxygen_flow": 6}
    assert latest_at(charts, "f001", "2013-04-04T00:00Z") == {"glucose": 6.3, "base_excess": 12.6, "blood_pco2": 46.5}
    assert latest_at(charts, "f201", "2013-04-04T18:00Z") == {"bicarbonate": 28}  # its temperature was entered in error


def test_the_mimic_demo(data):
    folder = data / "mimic-iv-fhir-demo"
    archive = Archive([folder])
    charts = list(archive.charts(Vocabulary.of_site(Path(__file__).parent / "mimic-site.toml")))
    assert (len(charts), archive.problems) == (100, [])
    assert not [
        entry for chart in charts for entry in chart.skipped if entry.reason.startswith(("not valid", "unknown unit"))
    ]

    def resources(name, code):
        lines = gzip.decompress((folder / f"Mimic{name}.ndjson.gz").read_bytes()).splitlines()
        return [json.loads(line) for line in lines if f'"{code}"'.encode() in line]

    def agree(name, code, measure, expected):
        chosen = [resource for resource in resources(name, code) if expected(resource)][::9][:25]
        times = [resource.get("effectiveDateTime") or resource["effectivePeriod"]["start"] for resource in chosen]
        ours = [
            latest_at(charts, r["subject"]["reference"][8:], at).get(measure)
            for r, at in zip(chosen, times, strict=True)
        ]
        assert len(ours) > 2
        assert ours == pytest.approx([expected(resource) for resource in chosen], abs=0.051)

    fahrenheit = lambda r: r.get("valueQuantity", {}).get("value", 0)  # noqa: E731
    agree(
        "ObservationVitalSignsED", "8310-5", "temperature", lambda r: fahrenheit(r) > 80 and (fahrenheit(r) - 32) / 1.8
    )
    agree("MedicationAdministrationICU", "221906", "norepinephrine", lambda r: r["dosage"]["rateQuantity"]["value"])
    agree("MedicationAdministrationICU", "225851", "antibiotic", lambda r: 1)
    cancelled = {f"Observation/{r['id']}" for r in resources("ObservationMicroOrg", "CANCELLED")}
    isolates = lambda r: {member["reference"] for member in r.get("hasMember", [])} - cancelled  # noqa: E731
    agree("ObservationMicroTest", "90201", "blood_culture_growth", lambda r: int(bool(isolates(r))))
