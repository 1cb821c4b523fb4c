"""For tests that hold the whole package to a rule."""

import importlib
import pkgutil

import memhold


def module_values():
    """What every module holds at its top level. Importing a `__main__` would start a program."""
    names = [found.name for found in pkgutil.walk_packages(memhold.__path__, "memhold.")]
    modules = [importlib.import_module(name) for name in names if not name.endswith("__main__")]
    return [value for module in modules for value in vars(module).values()]
