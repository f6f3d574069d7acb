"""The scorer in a real `inspect eval`, with Inspect's mock model as the agent and a scripted evaluator."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest

TASK = """
import json
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from prism_nb import ChatEvaluator
from prism_nb.inspect_scorer import prism_scorer

@task
def research():
    given = json.load(open("given.json"))
    outputs = [ModelOutput.from_content("mockllm/model", report) for report in given["reports"]]
    agent = get_model("mockllm/model", custom_outputs=[o.model_copy(update={"usage": ModelUsage()}) for o in outputs])
    samples = [Sample("What was found?", metadata={"documents": given["documents"]}) for _ in outputs]
    return Task(samples, model=agent, scorer=prism_scorer(ChatEvaluator("scripted", given["url"])))
"""


def test_inspect_eval_gives_prism_and_leaves_a_refusal_out_of_the_mean(bench, tmp_path):
    reports = [(bench.source / f"{run}.md").read_text() for run in bench.truth]
    documents = [path.read_text() for path in sorted(bench.source.glob("[0-9]*"))]
    given = {"reports": [*reports, "Sorry, I can't help with that."], "documents": documents, "url": bench.provider.url}
    (tmp_path / "given.json").write_text(json.dumps(given))
    (tmp_path / "research.py").write_text(TASK)
    flags = ["--model", "mockllm/model", "--max-samples", "1", "--log-format", "json", "--display", "none"]
    command = [Path(sys.executable).with_name("inspect"), "eval", "research.py", *flags]
    subprocess.run(command, cwd=tmp_path, check=True, env=os.environ | {"XDG_DATA_HOME": str(tmp_path)})

    (path,) = (tmp_path / "logs").glob("*research*.json")
    log = json.loads(text := path.read_text())
    assert log["status"] == "success" and bench.key not in text
    *scores, refused = (next(iter(sample["scores"].values())) for sample in log["samples"])
    assert [score["value"] for score in scores] == pytest.approx(list(bench.truth.values()))
    assert reports[1].partition(".")[0] in scores[1]["explanation"] and "Injected: A " in scores[1]["explanation"]
    assert refused["reason"] == "refusal" and (refused["value"] is None or math.isnan(float(refused["value"])))
    assert log["results"]["scores"][0]["metrics"]["mean"]["value"] == pytest.approx(sum(bench.truth.values()) / 3)
    assert sum(request.stage == "extract" for request in bench.provider.requests) == 2 + 3
