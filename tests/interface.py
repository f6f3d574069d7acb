"""The package's interface as plain data, so that today's can be held against a release's.

`python tests/interface.py` prints it. `fixtures/interface.json` was printed by the last release.
"""

import argparse
import dataclasses
import inspect
import json
from unittest import mock

import prism_nb
from prism_nb.cli import flags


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
    """The shape of every public name."""
    return {name: shape_of(getattr(prism_nb, name)) for name in prism_nb.__all__}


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
