"""Packages that only some features need."""

import importlib.util


def require_package(module: str, package: str, user: str) -> None:
    if not importlib.util.find_spec(module):
        raise ModuleNotFoundError(f"{user} needs the package {package}. Install it with pip.", name=module)
