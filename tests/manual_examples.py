"""Run the manual's examples. As a script, it also writes what they print into the pages, or those named.

A `text` block straight after a `sh` or `python` block is its output. A first or last line "…" stands for the rest.
The local evaluator's answers are recorded, so that the tests can check every output without loading a model.
A chat endpoint is replaced by a scripted one, whose scores may therefore never be shown.
"""

import hashlib
import io
import json
import lzma
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import warnings
from contextlib import ExitStack, chdir, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

from scripted import Provider, write_experiment

from prism_nb import LocalEvaluator, PrismWarning, example_dir
from prism_nb.cli.main import main
from prism_nb.evaluators.interface import Extraction, Grouping, TargetVerdict, Verdicts

ROOT = Path(__file__).parents[1]
RECORDING = ROOT / "tests/fixtures/manual_answers.json.xz"
EXAMPLE = re.compile(r"^```(sh|python)\n((?s:.*?))^```\n(?:\n```text\n((?s:.*?))^```\n)?", re.MULTILINE)
ANSWERS = {"extract": Extraction, "merge": Grouping, "match": Verdicts, "judge_target": TargetVerdict}
SETUP = ("make", "pip", "python3", "source", "export", "pytest")  # the tests' own environment stands in for these
MORE = "…\n"
PROGRESS_BAR = re.compile(r"\r.*")

# The recipes have tests/test_recipes.py, and the other two pages have commands for a maintainer.
NOT_RUN = {"providers.md", "clusters.md", "local-evaluator.md", "contributing.md"}
PAGES = [page for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))) if page.name not in NOT_RUN]
PAGES = [page for page in PAGES if EXAMPLE.search(page.read_text(encoding="utf-8"))]


def read_recording():
    return json.loads(lzma.decompress(RECORDING.read_bytes())) if RECORDING.exists() else {}


def write_recording(answers):
    RECORDING.write_bytes(lzma.compress(json.dumps(answers, sort_keys=True).encode()))


@contextmanager
def recorded(known):
    """The local evaluator gives the `known` answers, and adds to them what it must work out. Yields those that it used.

    An answer is filed under the evaluator's identity, so a changed evaluator never gives an old answer.
    """
    used = {}

    def remembering(method, answer_type):
        async def answer(evaluator, task, call):
            asked = json.dumps([method.__name__, evaluator.identity(task), task.model_dump()], sort_keys=True)
            key = hashlib.sha256(asked.encode()).hexdigest()[:16]
            if key not in known:
                known[key] = (await method(evaluator, task, call)).model_dump()
            return answer_type.model_validate(used.setdefault(key, known[key]))

        return answer

    with ExitStack() as patches:
        for name in ANSWERS.keys() & vars(LocalEvaluator):
            method = remembering(getattr(LocalEvaluator, name), ANSWERS[name])
            patches.enter_context(patch.object(LocalEvaluator, name, method))
        yield used


def run_command(line):
    """What `line` prints. That is its stdout or, if it sends that to a file, its stderr."""
    command, _, file = line.replace("make demo", "prism-nb demo").partition(" > ")
    program, *arguments = shlex.split(command, comments=True)
    if program != "prism-nb":
        return "" if program in SETUP else subprocess.check_output(line, shell=True, text=True)
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main(arguments)
    assert status == 0, f"{line}\n{err.getvalue()}"
    if file:
        Path(file).write_text(out.getvalue(), encoding="utf-8")
    return (err if file else out).getvalue()


def run_python(code, names):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore", PrismWarning)
        exec(code, names)
    return out.getvalue()


def lay_out_folder(text):
    """What a reader of `text` has: the clone's data, a study of their own, and the output folders that it opens."""
    shutil.copytree(ROOT / "data/example", "data/example")
    shutil.copy(ROOT / "data/claims.example.csv", "data")
    write_experiment(Path("my_study/1_topic"))
    if '("outputs/my_study"' in text:
        run_command(f"prism-nb run --experiment-dir {shlex.quote(str(example_dir()))} --output-dir outputs/my_study")
    tutorial = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    if "outputs/example" in text and text != tutorial:
        run_command(re.search(r"^prism-nb run .*", tutorial.replace("\\\n", ""), re.MULTILINE)[0])


def cut_like(shown, printed):
    """The lines `printed`, without progress bars, and as few as were `shown` if that was only a part."""
    lines = [f"{line.rstrip()}\n" for line in PROGRESS_BAR.sub("", printed).strip("\r\n").splitlines()]
    room = shown.count("\n") - 1
    if shown.startswith(MORE):
        return "".join([MORE, *lines[-room:]])
    return "".join([*lines[:room], MORE] if shown.endswith(MORE) else lines)


def with_real_outputs(text):
    """The page `text` after running its examples in order, in an empty folder."""
    names = {}

    def run(example):
        language, code, shown = example.groups()
        local, asked = re.sub(r"https://\S+/(v1|openai)\b", provider.url, code), len(provider.requests)
        lines = local.replace("\\\n", "").splitlines()
        printed = run_python(local, names) if language == "python" else "".join(map(run_command, filter(None, lines)))
        if shown is None:
            return example[0]
        assert len(provider.requests) == asked, f"this would show a scripted model's scores:\n{code}"
        return f"```{language}\n{code}```\n\n```text\n{cut_like(shown, printed)}```\n"

    with tempfile.TemporaryDirectory() as folder, chdir(folder), Provider() as provider:
        lay_out_folder(text)
        return EXAMPLE.sub(run, text)


def refresh_pages(pages):
    known = read_recording()
    try:
        with recorded(known) as used:
            for page in pages:
                print(page.name, file=sys.stderr)
                count, text = len(known), with_real_outputs(page.read_text(encoding="utf-8"))
                # A test will replay these answers, and so won't see a notice that the models are loading.
                page.write_text(text if len(known) == count else with_real_outputs(text), encoding="utf-8")
        known = used if pages is PAGES else known  # only a run of every page shows which answers are not needed
    finally:
        write_recording(known)  # after a broken example too, so that the models' work is not done twice


if __name__ == "__main__":
    refresh_pages([Path(name).resolve() for name in sys.argv[1:]] or PAGES)
