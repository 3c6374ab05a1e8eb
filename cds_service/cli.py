"""The command line. Each command imports what it needs when it runs."""

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from cds_service.fhir_client.errors import FhirError
from models.errors import InputError

if TYPE_CHECKING:
    from cds_service.settings import Settings

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
_EXTRAS = dict.fromkeys(("imblearn", "matplotlib", "pandas", "pyarrow", "statsmodels"), "training")
_EXTRAS |= dict.fromkeys(("procrastinate", "psycopg"), "postgresql")

_RECIPES = "adult, bacteraemia, young-infant, newborn-early-onset, neonatal-late-onset or paediatric-bloodstream."

Config = Annotated[Path | None, Option(envvar="SEPSIS_CDS_CONFIG", help="A TOML file of settings.")]
Port = Annotated[int, Option(min=0, max=65535)]
Outcomes = Annotated[Path | None, Option(metavar="CSV", help="Each sepsis onset. By default they come from cultures.")]
Data = Annotated[list[Path], Argument(metavar="DATA...", help="Files or folders of history.")]


@app.callback()
def sepsis_cds(config: Config = None) -> None:
    """Watches patients in a FHIR R4 server and warns of sepsis through CDS Hooks."""
    if config:
        os.environ["SEPSIS_CDS_CONFIG"] = str(config)  # so that it may come before the command as well as after


@app.command()
def demo(
    port: Port = 8000,
    data: Annotated[Path | None, Option(help="Real stays to replay.")] = None,
    pack: Annotated[list[Path] | None, Option(help="A pack to try, even one fitted on simulated data.")] = None,
) -> None:
    """Run all of it on this machine, over a FHIR stand-in with simulated units."""
    from cds_service.demo.run import run_demo

    run_demo(port, data and _existing(data)[0], pack or [])


@app.command()
def serve(
    port: Port = 8000,
    no_auth: Annotated[bool, Option("--no-auth", help="Let any caller in. Works on loopback only.")] = False,
    config: Config = None,
) -> None:
    """Answer hooks and, when a FHIR server is set, run the scheduled rounds."""
    # Set before prometheus_client is imported, this makes it count across processes.
    folder, master = tempfile.mkdtemp(prefix="sepsis-cds-"), os.getpid()
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
    atexit.register(lambda: shutil.rmtree(folder) if os.getpid() == master else None)
    from cds_service.server import serve

    serve(_settings(config), config, port, no_auth=no_auth)


@app.command()
def worker(
    metrics_port: Annotated[int | None, Option(help="Serve this process's counters to Prometheus.")] = None,
    for_serve: Annotated[bool, Option(hidden=True)] = False,
    no_auth: Annotated[bool, Option("--no-auth", hidden=True)] = False,
    config: Config = None,
) -> None:
    """Share in the rounds and pages, without answering hooks."""
    from prometheus_client import start_http_server

    from cds_service.service import Service
    from cds_service.watch.scheduler import work

    service = Service.start(_settings(config), open_to_all=no_auth)
    if metrics_port:
        start_http_server(metrics_port, service.settings.host)
    work(service, for_parent=for_serve)


@app.command()
def audit(days: Annotated[float, Option(min=0, help="How far back to go.")] = 36_500, config: Config = None) -> None:
    """Print who saw or answered what, an event a line."""
    from cds_service.commands.audit import audit

    audit(_settings(config), days)


@app.command()
def poll(config: Config = None) -> None:
    """Run one scheduled round, then exit."""
    from cds_service.commands.poll import poll

    poll(_settings(config))


@app.command()
def score(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Bundles, NDJSON, gzip or folders.")],
    at: Annotated[str | None, Option(metavar="TIME", help="Assess as of this time, not now.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print an assessment a line.")] = False,
    config: Config = None,
) -> None:
    """Assess every patient in FHIR files."""
    from cds_service.commands.score import score

    score(_settings(config), _existing(*files), at, as_json=as_json)


@app.command()
def replay(
    data: Data,
    to: Annotated[str, Option(metavar="URL", help="The base URL of a FHIR sandbox.")],
    stays: Annotated[int | None, Option(min=1, help="Load only the first so many.")] = None,
    config: Config = None,
) -> None:
    """Load stays into a FHIR sandbox as test data, shifted to end now."""
    from cds_service.commands.replay import replay

    replay(_settings(config), _existing(*data), to, stays)


@app.command()
def doctor(
    patient: Annotated[list[str] | None, Option(metavar="ID", help="Sample this patient, not the roster.")] = None,
    config: Config = None,
) -> None:
    """Check settings and connection, and show which of the site's codes and units are not being read."""
    from cds_service.commands.doctor import Doctor

    Doctor(_settings(config, quiet=True)).examine(patient or [])


@app.command()
def keygen(
    out: Annotated[Path, Option(help="Where to write the private key.")],
    algorithm: Literal["RS384", "ES384"] = "RS384",
) -> None:
    """Make a key for signing in by SMART Backend Services, and print its public JWK Set."""
    import json

    from cds_service.fhir_client.credentials import SigningKey

    print(json.dumps(SigningKey.generate(out, algorithm).jwks, indent=2))


@app.command()
def train(
    recipe: Annotated[str, Argument(help=_RECIPES)],
    data: Data,
    out: Annotated[Path, Option(metavar="PACK", help="The folder to write.")],
    recalibrate: Annotated[Path | None, Option(metavar="PACK", help="Refit only this pack's calibration.")] = None,
    outcomes: Outcomes = None,
    config: Config = None,
) -> None:
    """Fit a pack, judge it on held-out patients, and write its model card and report."""
    from cds_service.commands.train import train

    train(_settings(config), recipe, _existing(*data), out, recalibrate, outcomes)


@app.command()
def evaluate(
    data: Data,
    pack: Annotated[Path | None, Option(help="A pack to judge in place of the one in use.")] = None,
    predictions: Annotated[Path | None, Option(metavar="CSV", help="Write each hour's probability.")] = None,
    report: Annotated[Path | None, Option(metavar="HTML", help="Write a page of figures and plots.")] = None,
    alert_budget: Annotated[float | None, Option(min=0.01, help="Alerts per 100 patient-days to keep within.")] = None,
    outcomes: Outcomes = None,
    config: Config = None,
) -> None:
    """Replay history hour by hour through the models that serve."""
    from cds_service.commands.evaluate import evaluate

    evaluate(_settings(config), _existing(*data), pack, predictions, report, alert_budget, outcomes)


def _settings(config: Path | None, *, quiet: bool = False) -> "Settings":
    from cds_service.logs import start_logging
    from cds_service.settings import Settings

    start_logging(quiet=quiet)
    return Settings.load(config)


def _existing(*paths: Path) -> list[Path]:
    for path in paths:
        path.stat()
    return list(paths)


def main() -> None:
    # Left to spin while they wait, LightGBM's threads make training ten times slower on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    try:
        app(prog_name="sepsis-cds")
    except (InputError, FhirError) as error:
        sys.exit(f"error: {' '.join(str(error).split())}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        sys.exit(f"error: this command needs {error.name}: install sepsis-cds with its [{_EXTRAS[error.name]}] extra")
