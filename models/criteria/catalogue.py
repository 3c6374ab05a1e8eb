"""Finds every `Rule` that a file in this folder declares, so that a new rule needs no line elsewhere."""

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from models import criteria
from models.criteria.rule import Rule


@cache
def rules() -> Mapping[str, Rule]:
    found: dict[str, Rule] = {}
    for file in iter_modules(criteria.__path__, prefix=f"{criteria.__name__}."):
        for declared in vars(import_module(file.name)).values():
            if not isinstance(declared, Rule):
                continue
            if found.get(declared.name, declared) is not declared:
                raise ValueError(f"{file.name} declares a second rule named '{declared.name}'")
            found[declared.name] = declared
    return found
