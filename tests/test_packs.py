"""A pack loads only as it was made."""

import json
import re
import shutil

import pytest

from models.errors import InputError
from models.pack import FEATURE_SETS, SHIPPED, Manifest, Pack, version_of

EDITS = {
    "name": "other",
    "label": "other",
    "version": "0123456789",
    "cohorts": ["adult"],
    "outcome": "of anything",
    "horizon": "ever",
    "intermediate": 0.5,
    "high": 0.9,
    "calibration": [-3, 1],
    "members_shown": True,
    "simulated": True,
    "feature_set": "newborn-early-onset",
    "columns": sorted(FEATURE_SETS["young-infant"].columns),
    "tier_mix": {},
    "coverage": {},
    "sha256": "",
    "probes": [],
}


@pytest.fixture(scope="module")
def made():
    shipped = Pack.load(SHIPPED / "young-infant")
    return Pack.new(shipped.manifest, shipped.committee)


@pytest.fixture
def manifest(made, tmp_path):
    made.save(tmp_path, "")
    return tmp_path / "manifest.json"


@pytest.mark.parametrize("field", [field for field in Manifest.__struct_fields__ if field != "format"])
def test_an_edited_manifest_is_refused(manifest, field):
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {field: EDITS[field]}))
    with pytest.raises(InputError, match=r"manifest\.json was changed.*--recalibrate"):
        Pack.load(manifest.parent)


def test_laying_the_manifest_out_anew_is_no_edit(made, manifest):
    text = json.dumps(json.loads(manifest.read_text()), indent=4, sort_keys=True)
    manifest.write_text(re.sub(r"(\d)\.0\b", r"\1", text), newline="\r\n")
    assert Pack.load(manifest.parent).manifest == made.manifest


def test_the_version_follows_the_model_and_the_manifest(made):
    other_model = Pack.new(made.manifest, Pack.load(SHIPPED / "bacteraemia").committee)
    packs = (made, other_model, made.revised(calibration=(-1, 1)))
    assert len({pack.manifest.version for pack in packs}) == 3
    assert made.revised().manifest.version == made.manifest.version


def test_versions_are_worked_out_as_they_were_for_stored_packs():
    assert version_of('{"version": "", "label": "µ", "format": 2, "high": 1e-5}'.encode()) == "e7d64ca8cc"


def test_a_revision_of_a_pack_in_format_1_is_checked(tmp_path):
    Pack.load(SHIPPED / "young-infant").revised(intermediate=0.25).save(tmp_path, "")
    assert Pack.load(tmp_path).manifest.intermediate == 0.25
    manifest = tmp_path / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"intermediate": 0.25', '"intermediate": 0.5'))
    with pytest.raises(InputError, match="was changed"):
        Pack.load(tmp_path)


@pytest.mark.parametrize("name", FEATURE_SETS)
def test_no_two_columns_share_a_name(name):
    columns = FEATURE_SETS[name].columns
    assert len(set(columns)) == len(columns)


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("model.skops", lambda data: data[:-9], "damaged"),
        ("manifest.json", lambda data: data[:-9], "truncated"),
        ("manifest.json", lambda data: data.replace(b'"format": 1', b'"format": 99'), "newer release"),
        ("manifest.json", lambda data: data.replace(b'"wbc:log"', b'"wbc:new"'), "this release lacks: wbc:new"),
        ("manifest.json", lambda data: data.replace(b'set": "bacteraemia"', b'set": "new"'), "this release lacks: new"),
        ("manifest.json", lambda data: re.sub(rb"0\.\d+\]\]", b"0.999]]", data), "does not give the results"),
    ],
)
def test_a_damaged_pack_is_refused(tmp_path, file, damage, cause):
    shutil.copytree(SHIPPED / "bacteraemia", tmp_path / "pack")
    (tmp_path / "pack" / file).write_bytes(damage((tmp_path / "pack" / file).read_bytes()))
    with pytest.raises(InputError, match=cause):
        Pack.load(tmp_path / "pack")
