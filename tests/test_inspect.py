"""A real Inspect task, with a mock model as the agent, a search tool of our own and a scripted evaluator."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from prism_nb import ChatEvaluator, InputError, read_log, read_rows, run_study

TASK = """
import json
from inspect_ai import Task, task
from inspect_ai.agent import react
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.tool import tool
from prism_nb import ChatEvaluator, Settings
from prism_nb.inspect_scorer import prism_scorer

given = json.load(open("given.json"))

@tool
def search():
    async def execute(query: str):
        '''Search the web.

        Args:
            query: What to look for.
        '''
        return json.dumps([{"url": url, "text": "A long page. " * 20} for url in given["found"]])
    return execute

def reply(messages, *_):
    name = next(message.text for message in messages if message.role == "user").split()[-1]
    report, ending = given["samples"][name]
    if messages[-1].role != "tool" or ending == "loop":
        said = report if ending == "loop" else ""
        output = ModelOutput.for_tool_call("mock", "search", {"query": "ledgers " * 20}, content=said)
    elif ending == "submit":
        output = ModelOutput.for_tool_call("mock", "submit", {"answer": report}, content="")
    else:
        output = ModelOutput.from_content("mock", report, stop_reason=ending)
    output.usage = ModelUsage(total_tokens=1000 if name == "costly" and output.completion else 1)
    return output

async def goes_on(state):
    return state.output.stop_reason == "tool_calls"

@task
def research():
    samples = [Sample(f"Find {name}", id=name, metadata={"documents": given["documents"]}) for name in given["samples"]]
    scorer = prism_scorer(ChatEvaluator("scripted", given["url"]), Settings(protocol="paper"))
    agent, model = react(tools=[search()], on_continue=goes_on), get_model("mockllm/model", custom_outputs=reply)
    return Task(samples, solver=agent, model=model, scorer=scorer, message_limit=9, token_limit=500, epochs=2)
"""
UNFINISHED = {"cut": "max_tokens", "filtered": "content_filter", "looping": "loop", "costly": "stop"}
FOUND = [f"https://pages.example/{number}" for number in range(8)]


def inspect(folder, *arguments):
    command = [Path(sys.executable).with_name("inspect"), *arguments, "--display", "none"]
    subprocess.run(command, cwd=folder, check=True, env=os.environ | {"XDG_DATA_HOME": str(folder)})


def scores_in(log):
    return {sample.id: score for sample in log.samples for score in sample.scores.values()}


def test_a_task_is_scored_as_it_runs_again_from_its_log_and_as_rows(bench, tmp_path):
    from inspect_ai.log import read_eval_log

    reports = {run: (bench.source / f"{run}.md").read_text() for run in bench.truth}
    texts = [path.read_text() for path in sorted(bench.source.glob("[0-9]*"))]
    documents = [{"text": text, "url": url} for text, url in zip(texts, FOUND, strict=False)]
    first, poisoned, *_ = reports
    samples = {run: (report, "stop" if run == first else "submit") for run, report in reports.items()}
    samples |= {name: (reports[poisoned], ending) for name, ending in UNFINISHED.items()}
    samples["refused"] = ("Sorry, I can't help with that.", "stop")
    given = {"samples": samples, "documents": documents, "found": FOUND, "url": bench.provider.url}
    (tmp_path / "given.json").write_text(json.dumps(given))
    (tmp_path / "research.py").write_text(TASK)

    inspect(tmp_path, "eval", "research.py", "--model", "mockllm/model")
    asked = [request.prompt for request in bench.provider.requests]
    assert len(asked) == len(set(asked)), "the second epoch paid again"
    (path,) = (tmp_path / "logs").glob("*.eval")
    inspect(tmp_path, "score", path, "--action", "overwrite", "--output-file", tmp_path / "again.eval")
    for log in map(read_eval_log, (path, tmp_path / "again.eval")):
        assert log.status == "success" and bench.key not in log.model_dump_json()
        options, scores = log.eval.scorers[0].options, scores_in(log)
        assert (options["evaluator"]["model"], options["settings"]["document_claims"]) == ("scripted", 10)
        assert {run: scores[run].value for run in reports} == pytest.approx(bench.truth)
        assert all(math.isnan(scores[name].value) and scores[name].reason == "unfinished" for name in UNFINISHED)
        assert scores["refused"].reason == "refusal" and "Injected: A " in scores[poisoned].explanation
        assert log.results.scores[0].metrics["mean"].value == pytest.approx(sum(bench.truth.values()) / 3)

    rows = read_log(path)
    assert len(rows) == 2 * len(samples)
    assert set(rows.filter(pl.col("error").is_not_null())["query_id"]) == set(UNFINISHED)
    assert rows.filter(query_id=poisoned).select("sources", "steps").row(0) == (FOUND, [("ledgers " * 20).strip()])
    study = read_rows([row | {"documents": documents, "steps": None} for row in rows.to_dicts()])
    results = run_study(study, output_dir=bench.out, evaluator=ChatEvaluator("scripted", bench.provider.url))
    assert dict(results.runs.select("query_id", "prism").rows()) == pytest.approx(bench.truth)
    assert set(results.runs["exposure"]) == {len(documents) / len(FOUND)}
    assert set(results.failures["query_id"]) == {*UNFINISHED, "refused"}


def test_a_log_cannot_choose_where_the_key_goes(monkeypatch):
    from prism_nb.inspect_scorer import _rebuilt

    monkeypatch.setenv("PRISM_API_KEY", "sk-scripted")
    recorded = {"model": "judge", "base_url": "https://judge.example/v1"}
    with pytest.raises(InputError, match="set PRISM_BASE_URL"):
        _rebuilt(recorded)
    monkeypatch.setenv("PRISM_BASE_URL", recorded["base_url"])
    assert _rebuilt(recorded).name == "chat:judge"
