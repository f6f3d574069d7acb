"""Write docs/api.md from the signatures and docstrings of the public names."""

import ast
import inspect
import re
from pathlib import Path

import prism_nb

PAGE = Path(__file__).parents[1] / "docs/api.md"
INTRODUCTION = """# The Python API

Import each name from `prism_nb`; `help(name)` gives its types and the rest of its description. Scores are
fractions from 0 to 1, and a frame is a polars `DataFrame`. [Tables and figures](analysis.md) explains `by`,
`over`, `where`, `baseline` and `metric`. `make manual` builds this page from the code."""

# A name goes in the first section whose pattern matches its module and name. The last pattern matches any.
SECTIONS = {
    "Scoring": r"^(api|one_report|study|core\.settings)\.",
    "Inputs": r"^inputs\.|LOG_FORMATS",
    "Evaluators": r"^evaluators\.",
    "Results and statistics": r"^analysis\.(?!.*(\.\w*table$|\.Table|plot_|save_figure|Unsupported|methods|artifact))",
    "Tables, figures and the paper": r"^(analysis|site)\.(?!.*Unsupported)",
    "Checking an evaluator": r"^validation\.",
    "The stages and the metric": r"^(stages|core\.metric)\.|_WEIGHTS",
    "Errors and warnings": r"^core\.errors\.|Unsupported",
    "Records": r"",
}
WITH_MEMBERS = {"Evaluator", "ReportScore", "Results", "Table"}
Function = ast.FunctionDef | ast.AsyncFunctionDef


def arguments(function):
    "The arguments of `function` as the source declares them, without their types."
    for node in ast.walk(function.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    return re.sub(r"^self(, )?", "", ast.unparse(function.args)).replace("'", '"')


def fields(kind):
    "The public fields of `kind`, inherited ones first."
    owners = (each for each in reversed(kind.__mro__) if each.__module__.startswith("prism_nb."))
    declared = {name: hint for owner in owners for name, hint in inspect.get_annotations(owner).items()}
    names = [name for name, hint in declared.items() if name[0] != "_" and "ClassVar" not in str(hint)]
    return [f"{name}={getattr(kind, name)!r}".replace("'", '"') if hasattr(kind, name) else name for name in names]


def summary(node):
    "The docstring's first paragraph, with a link to a notebook reduced to its words."
    first = (ast.get_docstring(node) or "").partition("\n\n")[0]
    return re.sub(r"\[([^]]*)\]\([^)]*\.ipynb\)", r"\1", " ".join(first.split()))


def class_entry(kind, node):
    methods = {each.name: each for each in node.body if isinstance(each, Function)}
    given = arguments(methods["__init__"]) if "__init__" in methods else ", ".join(fields(kind))
    members = [
        f"`{name}`" if "property" in str([*map(ast.unparse, each.decorator_list)]) else f"`{name}({arguments(each)})`"
        for name, each in methods.items()
        if name[0] != "_" and node.name in WITH_MEMBERS
    ]
    if inspect.isabstract(kind):
        given, members = "", [*(f"`{each}`" for each in fields(kind)), *members]
    call = f"{node.name}({given})" if given else node.name
    return f"- `{call}`: {summary(node)}" + f" It has {', '.join(members)}." * bool(members)


def entry(name):
    if not callable(value := getattr(prism_nb, name)):
        return (
            f"- `{name}`: " + ", ".join(key if callable(each) else f"{key} {each}" for key, each in value.items()) + "."
        )
    (node,) = ast.parse(inspect.getsource(value)).body
    return (
        class_entry(value, node)
        if isinstance(node, ast.ClassDef)
        else f"- `{name}({arguments(node)})`: {summary(node)}"
    )


def section_of(name):
    path = f"{getattr(getattr(prism_nb, name), '__module__', '').removeprefix('prism_nb.')}.{name}"
    return next(title for title, pattern in SECTIONS.items() if re.search(pattern, path))


def reference():
    "The whole page."
    names = sorted(prism_nb.__all__, key=lambda name: (name[0].isupper(), name))
    lists = {title: "\n".join(entry(name) for name in names if section_of(name) == title) for title in SECTIONS}
    return "\n\n".join([INTRODUCTION, *(f"## {title}\n\n{entries}" for title, entries in lists.items())]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
