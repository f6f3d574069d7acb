"""The package's interface as plain data, so that today's can be held against a release's.

`python tests/interface.py` prints it. The copy in `fixtures/release_0_1_0/` was printed by that release.
"""

import argparse
import dataclasses
import importlib
import inspect
import json
from unittest import mock

import prism_nb
from prism_nb.cli import flags

# Every module that the manual, the tour or the paper's notebooks import from, or whose classes a public call returns.
WHOLE_MODULES = ["core.errors", "core.metric", "core.records", "core.settings", "evaluators.interface"]
DEEPER_NAMES = {
    "analysis.conditions": "Unsupported",
    "analysis.drawing": "add_legend add_note draw_lines draw_rows new_axes save_figure",
    "analysis.intervals": "Estimate",
    "analysis.packed": "load_packed",
    "analysis.table": "Table",
    "cli.main": "main",
    "evaluators.ledger": "Call Usage",
    "files.example": "load_example",
    "files.layout": "Study",
    "report.write": "WrittenReport",
    "study.dry_run": "Cost",
    "trust.compare": "Comparison",
    "trust.corrected": "Corrected",
    "trust.judge": "Judged",
    "trust.stability": "Stability",
}


def arguments_of(function):
    """Each argument as `[name, kind, default]`. A default that isn't a plain value is only said to exist."""

    def default(value):
        if value is inspect.Parameter.empty:
            return "required"
        return repr(value) if isinstance(value, str | int | float | tuple | None) else "optional"

    parameters = inspect.signature(function).parameters.values()
    return [[each.name, each.kind.name, default(each.default)] for each in parameters]


def shape_of(value):
    """What a program can rely on: a function's arguments, or a class's with its fields and methods."""
    if inspect.isfunction(value):
        return {"()": arguments_of(value)}
    if not inspect.isclass(value):
        return {}
    ours = [each for each in reversed(value.__mro__) if each.__module__.startswith("prism_nb")]
    members = {
        name: member for each in ours for name, member in vars(each).items() if not name.startswith(("_", "model_"))
    }
    shape = {name: arguments_of(member) if inspect.isfunction(member) else [] for name, member in members.items()}
    if hasattr(value, "model_fields"):
        fields = value.model_fields.items()
        shape["()"] = [
            [name, "KEYWORD_ONLY", "required" if each.is_required() else "optional"] for name, each in fields
        ]
    elif dataclasses.is_dataclass(value) or any("__init__" in vars(each) for each in ours):
        shape["()"] = arguments_of(value.__init__)
    return shape


def names():
    """The shape of every promised name, by its dotted path."""
    wanted = {"prism_nb": prism_nb.__all__}
    wanted |= {f"prism_nb.{name}": importlib.import_module(f"prism_nb.{name}").__all__ for name in WHOLE_MODULES}
    wanted |= {f"prism_nb.{module}": listed.split() for module, listed in DEEPER_NAMES.items()}
    return {
        f"{module}:{name}": shape_of(getattr(importlib.import_module(module), name))
        for module, listed in wanted.items()
        for name in listed
    }


def commands():
    """Each command's flags, with the choices that each takes."""
    with mock.patch.object(argparse.ArgumentParser, "parse_known_args", autospec=True, side_effect=SystemExit) as spy:
        try:
            flags.parse(["demo"])
        except SystemExit:
            parser = spy.call_args.args[0]
    (subparsers,) = (action for action in parser._actions if isinstance(action.choices, dict))
    return {
        name: {
            flag: list(each.choices or []) for each in command._actions for flag in each.option_strings or [each.dest]
        }
        for name, command in subparsers.choices.items()
    }


if __name__ == "__main__":
    print(json.dumps({"names": names(), "commands": commands()}))
