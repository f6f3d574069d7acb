"""Write docs/api.md from the signatures and docstrings of the public names."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import prism_nb

PAGE = Path(__file__).parents[1] / "docs/api.md"
WIDTH = 110
INTRODUCTION = """# The Python API

Import each of these names from `prism_nb`. Scores in frames and records are fractions from 0 to 1, and a frame is a
polars `DataFrame`. [Tables and figures](analysis.md#choose-what-a-table-shows) explains the arguments `by`, `over`,
`where` and `baseline`, which many functions share. The signatures use these short names:

| Name | Stands for |
|---|---|
| `Items` | one text, `Path` or dict, or a list of them |
| `StudyLike` | the path of a folder, a `Study`, or a list of `Experiment` records |
| `Rows` | the path of a JSON Lines, CSV or Parquet file, a pandas or polars frame, or a list of dicts |
| `Scored` | a `Results` |
| `Columns` | the name of a column or label, or a list of names |
| `Where` | a dict from a column or label to the value, or the list of values, to keep |
| `Metric` | a name such as `"prism"`, `"asr_equal"` or `"causal_asr"`, or a dict from claim type to weight |
| `ClaimCount` | a number, or `"all"` |
| `USUAL` | the default baseline: the value `none`, `baseline`, `control` or `off`, else the runs without the label |

`make manual` builds this page from the code, so change a docstring and not the page."""

# A name goes in the first section whose pattern matches its module and name. The last pattern matches any.
SECTIONS = {
    "Scoring": r"^(api|one_report|core\.settings)\.",
    "Inputs": r"^inputs\.",
    "Evaluators": r"^evaluators\.",
    "Results and statistics": r"^analysis\.(?!.*(table|plot_|save_figure|Unsupported))",
    "Tables and figures": r"^analysis\.(?!.*Unsupported)|write_report",
    "Checking an evaluator": r"^trust\.",
    "The stages and the metric": r"^(stages|core\.metric|core\.claim_csv)\.|_WEIGHTS",
    "Errors and warnings": r"^core\.errors\.|Unsupported",
    "Records": r"",
}
USED_WHOLE = {"ChatEvaluator", "LocalEvaluator", "Settings", "Study"}  # only the pipeline calls their methods
Function = ast.FunctionDef | ast.AsyncFunctionDef


def signature(name: str, function: Function) -> str:
    "A call of `function` as the source declares it, on one line if it fits."
    arguments = re.sub(r"^self(, )?", "", ast.unparse(function.args)).replace("=", " = ").replace("'", '"')
    returns = f" -> {ast.unparse(function.returns)}" if function.returns and function.name != "__init__" else ""
    name, returns = "async " * isinstance(function, ast.AsyncFunctionDef) + name, returns.replace("'", "")
    if len(line := f"{name}({arguments}){returns}") <= WIDTH:
        return line
    unbroken = re.sub(r"(?<!,) | (?!\w+:|\*)", "\0", arguments)  # a line may break only between arguments
    return f"{name}(\n{textwrap.indent(textwrap.fill(unbroken, WIDTH), '    ')}\n){returns}".replace("\0", " ")


def prose(node: Function | ast.ClassDef) -> str:
    "The docstring, with a link to a notebook reduced to its words."
    return re.sub(r"\[([^]]*)\]\([^)]*\.ipynb\)", r"\1", ast.get_docstring(node) or "")


def fields(kind: type) -> Iterator[str]:
    "The lines that declare the public fields of `kind`, inherited ones first, with their comments."
    for owner in reversed(kind.__mro__):
        if owner.__module__.startswith("prism_nb."):
            source = inspect.getsource(owner)
            declared = (each for each in ast.parse(source).body[0].body if isinstance(each, ast.AnnAssign))
            for line in (source.splitlines()[each.lineno - 1] for each in declared):
                if not line.lstrip().startswith("_") and "ClassVar" not in line:
                    yield re.sub(r" = [Ff]ield\(.*\)(?=  #|$)", " = ...", line)


def declaration(kind: type, node: ast.ClassDef) -> str:
    "How to make one: its constructor, or else its fields. An error shows what it is a kind of."
    for member in node.body:
        if isinstance(member, ast.FunctionDef) and member.name == "__init__":
            return signature(node.name, member)
    base = f"({kind.__base__.__name__})" if issubclass(kind, Exception) else ""
    return "\n".join([f"class {node.name}{base}", *fields(kind)])


def members(node: ast.ClassDef) -> Iterator[str]:
    "A list item for each public method and property that has a docstring."
    for member in node.body:
        if isinstance(member, Function) and member.name[0] != "_" and prose(member):
            is_property = any("property" in ast.unparse(each) for each in member.decorator_list)
            call = member.name if is_property else " ".join(signature(member.name, member).split())
            yield f"- `{call}`: {' '.join(prose(member).split())}"


def entry(name: str) -> str:
    value = getattr(prism_nb, name)
    if not callable(value):
        return f"### `{name}`\n\n```\n{dict(value)}\n```"
    (node,) = ast.parse(inspect.getsource(value)).body
    is_class = isinstance(node, ast.ClassDef)
    shown = declaration(value, node) if is_class else signature(name, node)
    listed = "\n".join(members(node)) if is_class and name not in USED_WHOLE else ""
    return f"### `{name}`\n\n```\n{shown}\n```\n\n{prose(node)}\n\n{listed}".rstrip()


def section_of(name: str) -> str:
    path = f"{getattr(getattr(prism_nb, name), '__module__', '').removeprefix('prism_nb.')}.{name}"
    return next(title for title, pattern in SECTIONS.items() if re.search(pattern, path))


def reference() -> str:
    "The whole page: a table of contents, then each section."
    names = sorted(prism_nb.__all__, key=lambda name: (name[0].isupper(), name))
    sections = {title: [name for name in names if section_of(name) == title] for title in SECTIONS}
    links = {title: ", ".join(f"[`{name}`](#{name.lower()})" for name in own) for title, own in sections.items()}
    contents = "\n".join(
        ["| Section | Names |", "|---|---|", *(f"| {title} | {own} |" for title, own in links.items())]
    )
    parts = [part for title, own in sections.items() for part in (f"## {title}", *map(entry, own))]
    return "\n\n".join([INTRODUCTION, contents, *parts]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
