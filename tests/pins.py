"""Works out what `test_released.py` compares with a release's own answers.

To record those answers, run this with the code being released: python tests/pins.py tests/released/VERSION DATA
The folder must already hold the packs and `patients.ndjson.gz`, whose patients are all made up.
"""

import gzip
import json
import re
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
import pandas as pd

from fhir_mappings.files import Archive
from fhir_mappings.history.data_sets import DataSet
from fhir_mappings.vocabulary import Vocabulary
from models.assess import assess
from models.chart.snapshot import Snapshot
from models.pack import Pack
from models.policy.cohorts import with_packs
from models.training.replay import replay

LAST_CHARTED = datetime(2026, 3, 20, 12, tzinfo=UTC)
# At the first moment much of each chart lies ahead. At the last two, values have begun to pass their shelf life.
MOMENTS = [LAST_CHARTED + timedelta(hours=hours) for hours in (-15, 0, 5, 7)]
SAMPLE_SIZES = {"physionet2019": 200, "icu-charts/eicu": 60, "icu-charts/mimic": 20}
_PATIENT_ID = re.compile(rb'(?:"Patient/|"Patient","id":")([^"]+)')


@cache
def packs(release):
    return {path.parent.name: Pack.load(path.parent) for path in sorted(release.rglob("manifest.json"))}


def shipped_cohorts(release):
    return with_packs([pack for name, pack in packs(release).items() if (release / "shipped" / name).is_dir()])


@cache
def charts(release):
    found = Archive([release / "patients.ndjson.gz"]).charts(Vocabulary())
    return sorted(found, key=lambda chart: chart.patient.id)


def assessments(release, cohorts):
    for moment in MOMENTS:
        for assessment in assess(charts(release), moment, cohorts, live=False):
            yield f"{assessment.patient} at {moment:%d %H:%M}", assessment


def patient_tiers(release):
    """For each patient, a letter for the tier at each moment, under the packs that shipped."""
    tiers = {}
    for _, assessment in assessments(release, shipped_cohorts(release)):
        tiers[assessment.patient] = tiers.get(assessment.patient, "") + assessment.tier[0]
    return tiers


def pack_results(release, pack):
    """Wherever the pack speaks: its tier, its probability, and that of each member."""
    with_members = replace(pack, manifest=msgspec.structs.replace(pack.manifest, members_shown=True))
    results = {}
    for where, assessment in assessments(release, with_packs([with_members])):
        if own := assessment.model(pack.manifest.name):
            results[where] = [own.tier, own.value, *(assessment.model(name).value for name in pack.committee.names_)]
    return results


def inputs(release, pack):
    """Each of the pack's columns by name, for every moment of every patient in its cohorts."""
    covered = [chart for chart in charts(release) if chart.patient.id.partition("-")[0] in pack.manifest.cohorts]
    moments = np.array([int(moment.timestamp()) for moment in MOMENTS])
    table = pack.features.compute(Snapshot(covered, [moments] * len(covered)))
    return dict(zip(pack.manifest.columns, table[pack.features.at(*pack.manifest.columns)], strict=True))


def input_checksums(release, pack):
    """A pack may make no use of a column, where a site's own does. So each is pinned, by two sums weighted by row."""
    checksums = {}
    for name, values in inputs(release, pack).items():
        weights, known = np.sqrt(np.arange(1, len(values) + 1)), ~np.isnan(values)
        checksums[name] = [float(f"{total:.10g}") for total in (weights[known].sum(), weights[known] @ values[known])]
    return checksums


def hourly_tiers(release, source, ids):
    """For each of the stays `ids` in a public data set, a letter for its tier at each hour."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        for path in source.glob("*.parquet"):
            pd.read_parquet(path, filters=[("patient_id", "in", list(ids))]).to_parquet(folder / path.name)
        wanted = {id.encode() for id in ids}
        for path in source.glob("fhir/*.ndjson.gz"):
            lines = gzip.decompress(path.read_bytes()).splitlines(keepends=True)
            (folder / path.stem).write_bytes(b"".join(line for line in lines if _PATIENT_ID.search(line)[1] in wanted))
        table = replay(DataSet().stream([folder]), shipped_cohorts(release), "committee")
    return {id: "".join(tier[0] for tier in stay.tier) for id, stay in table.groupby("patient_id")}


def _sample(source, size):
    """Half of them septic, where there are that many."""
    if (source / "outcomes.csv").exists():
        septic = pd.read_csv(source / "outcomes.csv").groupby("patient_id").onset.count() > 0
    else:
        table = pd.read_parquet(sorted(source.glob("*.parquet")), columns=["patient_id", "SepsisLabel"])
        septic = table.groupby("patient_id").SepsisLabel.max() > 0
    return septic.sample(frac=1, random_state=0).groupby(septic).head(size // 2).index


def _write(path, groups):
    """An entry a line."""
    blocks = []
    for group, entries in groups.items():
        lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        blocks.append(f'"{group}": {{\n{lines}\n}}')
    with path.open("x") as file:  # a release's answers are never replaced
        file.write("{\n" + ",\n".join(blocks) + "\n}\n")


def record(release, data):
    _write(release / "probabilities.json", {name: pack_results(release, pack) for name, pack in packs(release).items()})
    _write(release / "inputs.json", {name: input_checksums(release, pack) for name, pack in packs(release).items()})
    real = {name: hourly_tiers(release, data / name, _sample(data / name, size)) for name, size in SAMPLE_SIZES.items()}
    _write(release / "tiers.json", {"made-up": patient_tiers(release), **real})


if __name__ == "__main__":
    record(*map(Path, sys.argv[1:]))
