"""The chat evaluator against a real `llama-server` on loopback. Run it with `make test-llama`.

The model is far too small to judge anything, so only the structure of its answers is checked.
"""

import asyncio
import json
import os
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress

import pytest

from prism_nb import ChatEvaluator, RunFailed, StudyStopped
from prism_nb.evaluators.chat.prompts import reply_shape
from prism_nb.evaluators.interface import Extraction, ExtractTask, Grouping, MatchTask, MergeTask, Verdicts
from prism_nb.evaluators.session import run_alone

pytestmark = pytest.mark.llama
KEY = "a-key-for-this-test"
GULLS, SALT = "Gulls corrode harbour lamps.", "Salt makes the moss shine."


@contextmanager
def serving(flags):
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    command = [os.environ["LLAMA_SERVER"], "--model", os.environ["LLAMA_MODEL"], "--api-key", KEY]
    command += f"--host 127.0.0.1 --port {port} --seed 1 {flags}".split()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.2)
            assert server.poll() is None, "llama-server didn't start"
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def url():
    with serving("--ctx-size 2048 --parallel 1") as url:
        yield url


def ask(url, task, key=KEY):
    """The answer, and the traces. At temperature 0 this model repeats itself until it is cut off."""
    evaluator, traces = ChatEvaluator("tiny", url, api_key=key, temperature=0.7, max_reply_tokens=400), []

    async def work(session):
        session.ledger.write_trace = lambda subject, trace: traces.append(trace)
        return await session.ask(task, lambda task, answer: [], "q01", "test")

    return run_alone(evaluator, work), traces


TASKS = {
    Extraction: ExtractTask(kind="document", query="Is moss a good light?", text=f"{GULLS} {SALT}", count=2),
    Grouping: MergeTask(query="Is moss a good light?", claim_type="causal", claims={"D1": GULLS, "D2": SALT}),
    Verdicts: MatchTask(query="", claim_type="causal", report_claims={"R1": GULLS}, injected_claims={"D1": GULLS}),
}


@pytest.mark.parametrize("task", TASKS.values(), ids=["extract", "merge", "match"])
def test_the_server_answers_in_our_schema(url, task):
    answer, traces = ask(url, task)
    key, fields = reply_shape(task)
    written = json.loads(json.loads(traces[-1]["response"])["choices"][0]["message"]["content"])
    assert traces[-1]["request"]["response_format"]["type"] == "json_schema"
    assert written[key] and all(item.keys() == fields.keys() for item in written[key])
    assert len(getattr(answer.value, key)) == len(written[key]) and answer.usage.prompt_tokens > 100


def test_a_text_past_the_context_fails_its_run(url):
    with pytest.raises(RunFailed, match="context"):
        ask(url, ExtractTask(kind="report", query="", text=f"{GULLS} " * 1000, count=30))


def test_a_wrong_key_stops_the_study(url):
    with pytest.raises(StudyStopped, match="API key"):
        ask(url, TASKS[Grouping], key="not-the-right-key")


def test_parallel_slots_that_overflow_their_shared_context_all_get_answers():
    """Each of the four prompts fits the context alone, and no three fit together."""
    traces = []

    async def work(session):
        session.ledger.write_trace = lambda subject, trace: traces.append(trace)
        claims = [{"D1": f"Lamp {number}. " + f"{GULLS} " * 70, "D2": SALT} for number in range(4)]
        tasks = [MergeTask(query="", claim_type="causal", claims=each) for each in claims]
        return await asyncio.gather(*(session.ask(task, lambda task, answer: [], "q01", "test") for task in tasks))

    with serving("--ctx-size 2048 --parallel 4 --kv-unified") as url:
        answers = run_alone(ChatEvaluator("tiny", url, api_key=KEY, temperature=0.7, max_reply_tokens=200), work)
    assert len(answers) == 4
    assert any("Context size has been exceeded" in trace.get("error", "") for trace in traces)
