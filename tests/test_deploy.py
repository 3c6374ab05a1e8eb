"""The files under deploy/, checked by their own tools and run as plain processes."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import uuid
from pathlib import Path

import pytest
import requests
from sqlalchemy import make_url
from tables import some
from ward import WELL, command, free_port, hook_call, need, prefetch, running, until

from cds_service.settings import Settings

DEPLOY = Path(__file__).parent.parent / "deploy"
RULES = DEPLOY / "prometheus-rules.yaml"


def tool(name, *arguments, **options):
    need(shutil.which(name), f"{name} is not installed")
    result = subprocess.run([name, *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def compose_config():
    arguments = ["--file", DEPLOY / "compose.yaml", "config", "--format", "json"]
    return tool("docker-compose", *arguments, env=os.environ | {"STAYS": "/a"}).stdout


def test_the_compose_files_commands_and_settings_come_up_with_replayed_patients(
    hapi, postgresql, stays, tmp_path, stack
):
    table = some(stays[stays.ICULOS <= 12], 0, 2).assign(patient_id=lambda t: t.patient_id + uuid.uuid4().hex[:6])
    (tmp_path / "stays").mkdir()
    table.to_parquet(tmp_path / "stays/a.parquet")
    config = compose_config()
    # Only the addresses change. A class of Encounter cannot keep other tests' patients out, so a Group does.
    members = [{"entity": {"reference": f"Patient/{id}"}} for id in table.patient_id.unique()]
    config = config.replace("http://127.0.0.1:8080/fhir", hapi).replace('"/stays"', f'"{tmp_path}/stays"')
    services = json.loads(re.sub(r'postgresql://[^"]*', postgresql.new_database(), config))["services"]

    def started(name):
        return {"env": os.environ | services[name]["environment"] | roster, "cwd": tmp_path}

    roster = {}
    subprocess.run(command(*services["replay"]["command"]), check=True, **started("replay"))
    group = requests.post(
        f"{hapi}/Group", json={"resourceType": "Group", "type": "person", "actual": True, "member": members}
    ).json()
    roster = {"SEPSIS_CDS_ROSTER": f"Group/{group['id']}"}
    worker = stack.enter_context(subprocess.Popen(command(*services["worker"]["command"]), **started("worker")))
    stack.callback(worker.terminate)
    _, url = stack.enter_context(
        running(command(*services["serve"]["command"]), tmp_path / "log", "/readyz", **started("serve"))
    )
    assert all(id in requests.get(f"{url}/board").text for id in table.patient_id.unique())

    for _ in range(12):
        requests.post(f"{url}/cds-services/sepsis-risk", json=hook_call(table.patient_id.iloc[0]))
    metrics = requests.get(f"{url}/metrics").text
    assert 'sepsis_cds_hook_seconds_count{service="sepsis-risk",status="200"} 12.0' in metrics
    assert set(re.findall(r"sepsis_cds_\w+", RULES.read_text())) <= set(re.findall(r"^\w+", metrics, re.MULTILINE))
    worker.terminate()
    assert worker.wait(30) == 0


def test_no_two_services_build_one_tag():
    services = json.loads(compose_config())["services"]
    tags = [service.get("image", name) for name, service in services.items() if "build" in service]
    assert len(set(tags)) == len(tags) > 0


def hooks(quick, slow):
    """So many a minute in under half a second, and in one to two and a half."""
    counts = {"0.5": quick, "1.0": quick, "2.5": quick + slow, "+Inf": quick + slow}
    return {f'sepsis_cds_hook_seconds_bucket{{le="{le}"}}': f"0+{count}x60" for le, count in counts.items()}


# An hour of values, one a minute, as promtool writes them: 1x60 stays at 1, and 0+2x60 climbs from 0 by 2.
TROUBLES = ("stopped", "no_vitals", "no_labs", "empty_watch", "roster", "unlisted_server")
ALL_WELL = {
    'up{job="sepsis-cds",instance="a"}': "1x60",
    "sepsis_cds_round_age_seconds": "0+60x4 " * 13,
    "sepsis_cds_store_up": "1x60",
    "sepsis_cds_outbox_depth": "0x60",
    'sepsis_cds_patients{tier="low"}': "90x60",
    'sepsis_cds_patients{tier="unknown"}': "10x60",
    "sepsis_cds_fhir_errors_total": "0x60",
    "sepsis_cds_audit_gaps_total": "0x60",
    **{f'sepsis_cds_trouble{{kind="{kind}"}}': "0x60" for kind in TROUBLES},
    **hooks(quick=99, slow=1),
}
PASSING_HICCUPS = {
    'up{job="sepsis-cds",instance="a"}': "1x20 0 1x40",
    'up{job="sepsis-cds",instance="b"}': "0x60",
    "sepsis_cds_round_age_seconds": "0+60x9 " * 7,
    "sepsis_cds_store_up": "1x20 0 1x40",
    "sepsis_cds_outbox_depth": "0x20 3 1 0x40",
    'sepsis_cds_patients{tier="unknown"}': "10x20 90x10 10x30",
    "sepsis_cds_fhir_errors_total": "0x20 5x40",
    'sepsis_cds_trouble{kind="roster"}': "0x20 1 0x40",
}
FAULTS = [
    ("SepsisServiceDown", {'up{job="sepsis-cds",instance="a"}': "1x20 0x40"}),
    ("SepsisServiceDown", {'up{job="sepsis-cds",instance="a"}': "1x20 stale"}),
    ("SepsisRoundsStopped", {"sepsis_cds_round_age_seconds": "0+60x60"}),
    ("SepsisRoundsStopped", {"sepsis_cds_round_age_seconds": "Inf " * 61}),  # there has never been a good round
    ("SepsisStoreDown", {"sepsis_cds_store_up": "1x20 0x40"}),
    ("SepsisPagesStuck", {"sepsis_cds_outbox_depth": "0x20 1x40"}),
    ("SepsisManyUnknown", {'sepsis_cds_patients{tier="unknown"}': "10x20 45x40"}),
    ("SepsisFhirErrors", {"sepsis_cds_fhir_errors_total": "0+10x60"}),
    ("SepsisHooksSlow", hooks(quick=90, slow=10)),
    ("SepsisAuditGap", {"sepsis_cds_audit_gaps_total": "0x55 1x4"}),
    *(("SepsisTrouble", {f'sepsis_cds_trouble{{kind="{kind}"}}': "0x20 1x40"}) for kind in TROUBLES),
]


def assert_alarms(folder, changes, query, expected):
    """`expected` are the names of the alarms that `query` finds at the end of the hour."""
    case = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values.strip()} for name, values in (ALL_WELL | changes).items()],
        "promql_expr_test": [
            {
                "expr": f"count by (alertname) ({query})",
                "eval_time": "60m",
                "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in expected],
            }
        ],
    }
    (folder / "case.yaml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [case]}))  # JSON is YAML
    tool("promtool", "test", "rules", folder / "case.yaml")


@pytest.mark.parametrize("changes", [{}, PASSING_HICCUPS], ids=["all is well", "passing hiccups"])
def test_no_alarm_fires_without_a_fault(tmp_path, changes):
    assert_alarms(tmp_path, changes, 'count_over_time(ALERTS{alertstate="firing"}[1h])', [])


@pytest.mark.parametrize(("alarm", "changes"), FAULTS, ids=[alarm for alarm, _ in FAULTS])
def test_a_fault_fires_its_alarm_and_no_other(tmp_path, alarm, changes):
    assert_alarms(tmp_path, changes, 'ALERTS{alertstate="firing"}', [alarm])


def test_every_alarm_is_tried():
    assert set(re.findall(r"alert: (\w+)", RULES.read_text())) == {alarm for alarm, _ in FAULTS}


@pytest.mark.parametrize("metric", sorted(set(re.findall(r"sepsis_cds_\w+", RULES.read_text()))))
def test_the_service_gives_each_metric_that_a_rule_names_with_the_labels_tried_here(site, metric):
    started = site()
    started.card(prefetch=prefetch(WELL))
    given = [line for line in started.web.get("/metrics").text.splitlines() if re.match(rf"{metric}\b", line)]
    assert given
    for series in ALL_WELL:
        name, _, label = series.rstrip("}").partition("{")
        if name == metric:
            assert any(label in line for line in given), series


@pytest.mark.parametrize("unit", sorted(DEPLOY.glob("*.service")), ids=lambda path: path.name)
def test_a_systemd_unit_is_sound_and_its_command_runs(unit, server, tmp_path):
    text = (
        unit.read_text()
        .replace("/opt/sepsis-cds/bin", str(Path(sys.executable).parent))
        .replace("/etc/sepsis-cds", str(tmp_path))
    )
    (tmp_path / unit.name).write_text(text)
    assert tool("systemd-analyze", "verify", tmp_path / unit.name).stderr == ""
    (tmp_path / "settings.toml").write_text(
        f'fhir_url = "{server.url}"\n[[issuers]]\niss = "a"\naudiences = ["b"]\njwks_url = "{server.url}"'
    )
    arguments = shlex.split(re.search(r"ExecStart=(.*)", text)[1].replace("--port 8000", f"--port {free_port()}"))
    with subprocess.Popen(arguments, cwd=tmp_path) as process:
        try:
            until(lambda: server.requests)
        finally:
            process.terminate()
    assert process.returncode == 0


def test_the_image_copies_what_the_wheel_needs_and_does_not_run_as_root():
    lines = (DEPLOY / "Dockerfile").read_text().splitlines()
    copied = {
        source for line in lines if line.startswith("COPY ") and "--from" not in line for source in line.split()[1:-1]
    }
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())
    assert copied == {
        "pyproject.toml",
        "requirements.txt",
        project["project"]["readme"],
        *project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"],
    }
    assert "[" not in (DEPLOY.parent / "requirements.txt").read_text()  # pip takes no extras in a constraints file
    assert "USER 10001" in lines


def test_the_image_keeps_its_default_database_on_a_volume():
    instructions = dict(re.findall(r"^(WORKDIR|VOLUME) (.*)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE))
    database = make_url(Settings().database_url.get_secret_value()).database
    assert Path(instructions["WORKDIR"], database).parent == Path(instructions["VOLUME"])
