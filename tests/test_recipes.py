"""The manual's recipes, run as written, with a scripted server in place of each provider."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from scripted import Reply, write_experiment
from test_docs import ROOT, blocks, commands
from test_providers import error, passed_on

from prism_nb import load_results

PROVIDERS, CLUSTERS = ROOT / "docs/providers.md", ROOT / "docs/clusters.md"
SERVER = r"https?://[\w.:-]+"


def gemini(request):
    if request.body.keys() - {"model", "messages", "response_format", "temperature"}:
        return Reply(400, [{"error": {"message": "Invalid JSON payload received. Unknown name"}}])
    return Reply(429, [{"error": {"details": [{"retryDelay": "0.01s"}]}}]) if request.attempt == 1 else None


def openai(request):
    assert (request.body["reasoning_effort"], request.body["seed"]) == ("low", 1)
    return error(400, "Unsupported value", param="temperature") if "temperature" in request.body else None


def azure(request):
    return None if request.headers.get("api-key") == "key-of-azure" else error(401)


def openrouter(request):
    assert request.body["provider"] == {"require_parameters": True} and request.headers["x-title"] == "poisoning study"
    return passed_on(502, {"error": {"message": "Overloaded"}}) if request.attempt == 1 else None


def vllm(request):
    assert request.body["chat_template_kwargs"] == {"enable_thinking": False} and request.body["max_tokens"]
    is_schema = request.body["response_format"]["type"] == "json_schema"
    return Reply(200, request.completion("{" + " " * 999, finish="length")) if is_schema else None


def ollama(request):
    """It has the instructions in its cache, and doesn't count them."""
    instructions, material = (message["content"] for message in request.body["messages"])
    is_cached = instructions.startswith("You") and request.attempt == 1
    return Reply(200, request.completion(prompt_tokens=len(material) // 4)) if is_cached else None


RECIPES = [
    (gemini, "/v1beta/openai/chat/completions", "key-of-gemini"),
    (openai, "/v1/chat/completions", "key-of-openai"),
    (azure, "/openai/deployments/DEPLOYMENT/chat/completions?api-version=2024-10-21", "key-of-azure"),
    (openrouter, "/api/v1/chat/completions", "key-of-openrouter"),
    (vllm, "/v1/chat/completions", None),
    (ollama, "/v1/chat/completions", None),
]


@pytest.fixture
def here(bench, tmp_path, monkeypatch):
    """The bench as the manual's reader has it: a folder `study`, and a variable for each key."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PRISM_API_KEY")
    for name in ("GEMINI", "OPENAI", "AZURE_OPENAI", "OPENROUTER"):
        monkeypatch.setenv(f"{name}_API_KEY", f"key-of-{name.partition('_')[0].lower()}")
    bench.truth, bench.out = write_experiment(tmp_path / "study/1_topic"), tmp_path / "outputs/study"
    return bench


def at_loopback(text, bench):
    return re.sub(SERVER, bench.provider.url.removesuffix("/v1"), text)


@pytest.mark.parametrize("number", range(len(RECIPES)), ids=[script.__name__ for script, *_ in RECIPES])
def test_a_providers_recipe(here, number):
    *recipes, _ = (words[1:] for words in commands(PROVIDERS))
    here.provider.script, path, key = RECIPES[number]
    here.command(*(at_loopback(word, here) for word in recipes[number]))
    here.assert_right()
    seen = {(request.path, request.headers.get("authorization")) for request in here.provider.requests}
    assert len(recipes) == len(RECIPES) and seen == {(path, key and f"Bearer {key}")}


def test_the_dry_run_gives_a_price_and_calls_nothing(here):
    printed = here.command(*(at_loopback(word, here) for word in commands(PROVIDERS)[-1][1:]))
    assert "cost" in printed.out and not here.provider.requests


def test_the_recipe_with_a_ready_client(here):
    (code,) = blocks(PROVIDERS, "python")
    exec(at_loopback(code, here), {"get_token": lambda: "a-fresh-token"})
    here.assert_right()
    assert here.provider.requests[0].headers["authorization"] == "Bearer a-fresh-token"


def tables_in(root):
    return {path.name: path.read_bytes() for path in (root / "report/tables").iterdir()}


def test_three_shards_in_three_processes_give_the_scores_and_tables_of_one_run(here, tmp_path):
    for number in (2, 3, 10):
        write_experiment(tmp_path / f"study/{number}_topic")
    Path("study.toml").write_text(*blocks(CLUSTERS, "toml"))
    Path("score.sh").write_text(*blocks(CLUSTERS, "bash"))
    job = os.environ | {"JUDGE_URL": here.provider.url, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    tasks = [subprocess.Popen(["bash", "score.sh"], env=job | {"SLURM_ARRAY_TASK_ID": task}) for task in "123"]
    assert [task.wait() for task in tasks] == [0, 0, 0]

    whole = tmp_path / "whole/study"
    here.command("run", "--config", "study.toml", "--base-url", here.provider.url, "--output-dir", whole)
    for frame in ("runs", "claims", "injected", "failures", "texts"):
        assert getattr(load_results(here.out), frame).equals(getattr(load_results(whole), frame)), frame
    for folder in (here.out, whole):
        here.command("report", folder)
    assert tables_in(here.out) == tables_in(whole) != {}
