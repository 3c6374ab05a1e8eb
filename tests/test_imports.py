"""What the three packages import, wherever in a file they do it. pyproject.toml has the rules between layers."""

import graphlib
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import grimp
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
PACKAGES = ("cds_service", "fhir_mappings", "models")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
DECLARED = [Requirement(line) for line in (*PROJECT["dependencies"], *EXTRAS["postgresql"], *EXTRAS["training"])]


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph(*PACKAGES, include_external_packages=True, cache_dir=None)


def test_every_library_that_is_imported_is_declared(graph):
    libraries = {module.partition(".")[0] for module in graph.modules}
    libraries -= {*PACKAGES, *sys.stdlib_module_names, "_typeshed"}
    declared = {canonicalize_name(requirement.name) for requirement in DECLARED}
    providers = packages_distributions()
    assert [name for name in libraries if declared.isdisjoint(map(canonicalize_name, providers[name]))] == []


@pytest.mark.parametrize("requirement", DECLARED, ids=lambda requirement: requirement.name)
def test_a_library_has_a_floor_and_a_pin_that_agree(requirement):
    pins = [Requirement(line) for line in (ROOT / "requirements.txt").read_text().splitlines()]
    versions = [
        exactly.version for pin in pins if pin.name == canonicalize_name(requirement.name) for exactly in pin.specifier
    ]
    assert ">=" in str(requirement.specifier)
    assert versions
    assert all(version in requirement.specifier for version in versions)


def test_no_import_runs_in_a_circle(graph):
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    graphlib.TopologicalSorter(imports).prepare()  # raises CycleError, which lists the circle
