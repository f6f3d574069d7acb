"""Reaching an endpoint: options, headers, ready clients, redirects, proxies, and one evaluator for many threads."""

import asyncio
import gc
import json
import os
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from scripted import Provider, Reply, write_experiment
from test_providers import CALLS, error, written_files

from prism_nb import ChatEvaluator, InputError, PrismWarning, StudyStopped, run_study
from prism_nb.evaluators.chat import prompts
from prism_nb.evaluators.interface import MergeTask, blank_task
from prism_nb.evaluators.ledger import Call

SECRET = "gateway-secret-5e4d3c"


def study(bench, url=None, **options):
    """Score the bench from Python, and return the requests that it took."""
    bench.provider.requests.clear()
    url = None if "client" in options else url or bench.provider.url
    run_study(bench.source, bench.out, evaluator=ChatEvaluator("scripted", url, **options), progress=False)
    bench.assert_right()
    return bench.provider.requests


def details(bench):
    return bench.read("manifest.json")["queries"]["q01"]["evaluator_details"]


OPTIONS = {"seed": 0, "reasoning_effort": "low", "extra_body": {"chat_template_kwargs": {"enable_thinking": False}}}


@pytest.mark.parametrize(("name", "value"), OPTIONS.items(), ids=OPTIONS)
def test_an_option_that_changes_answers_is_sent_keyed_and_recorded(bench, name, value):
    study(bench)
    requests, fields = study(bench, **{name: value}), value if name == "extra_body" else {name: value}
    assert len(requests) == CALLS and all(fields.items() <= request.body.items() for request in requests)
    assert details(bench)[name] == value
    assert not study(bench, **{name: value})


def test_a_refused_seed_is_dropped_with_a_warning_but_an_added_field_stops_the_study(bench):
    def script(request):
        unknown = [name for name in ("seed", "reasoning_effort", "top_k") if name in request.body]
        return error(400, f'Unknown name "{unknown[0]}": Cannot find field.') if unknown else None

    bench.provider.script = script
    with pytest.warns(PrismWarning, match="takes no seed"):
        study(bench, seed=1)
    assert details(bench)["refused_features"] == {"scripted": ["seed"]}
    for options, field in [({"reasoning_effort": "low"}, "reasoning_effort"), ({"extra_body": {"top_k": 1}}, "top_k")]:
        with pytest.raises(StudyStopped, match=f"refuses the field {field}"):
            study(bench, **options)


def test_a_header_is_sent_but_never_keyed_or_written(bench):
    def echo(request):
        said = f"Busy, {request.headers['x-team']} ({request.headers['x-token']})"
        return error(503, said) if request.attempt == 1 else Reply(200, request.completion() | {"token": SECRET})

    bench.provider.script = echo
    headers = {"X-Token": f"Bearer {SECRET}\n", "X-Team": "zq7", "X-Title": "rationale"}
    assert study(bench, extra_headers=headers)[0].headers["x-token"] == f"Bearer {SECRET}"
    assert b"[header]" in written_files(bench)
    assert SECRET.encode() not in written_files(bench) and b"zq7" not in written_files(bench)
    assert not study(bench, extra_headers={"X-Token": "another"})


def test_a_service_tier_is_sent_but_changes_no_key(bench):
    assert study(bench, extra_body={"service_tier": "flex"})[0].body["service_tier"] == "flex"
    assert not study(bench)


def test_a_key_in_the_path_is_sent_but_never_keyed_or_written(bench):
    root = bench.provider.url.removesuffix("/v1")
    bench.provider.script = lambda request: error(503, f"Busy at {request.path}") if request.attempt == 1 else None
    assert study(bench, f"{root}/{SECRET}/v1", api_key=SECRET)[0].path == f"/{SECRET}/v1/chat/completions"
    assert SECRET.encode() not in written_files(bench)
    assert not study(bench, f"{root}/{bench.key}/v1")


def test_gemini_3_is_sent_no_temperature_unless_one_is_named(bench):
    def temperatures(folder, **options):
        bench.provider.requests.clear()
        evaluator = ChatEvaluator("scripted", bench.provider.url, matching_model="gemini-3.1-flash-lite", **options)
        run_study(bench.source, bench.out / folder, evaluator=evaluator, progress=False)
        return {(request.stage, request.body.get("temperature")) for request in bench.provider.requests}

    assert temperatures("default") == {("extract", 0), ("merge", 0), ("match", None)}
    assert temperatures("named", temperature=0) == {("extract", 0), ("merge", 0), ("match", 0)}
    assert temperatures("none", temperature=None) == {("extract", None), ("merge", None), ("match", None)}


def test_the_times_of_the_calls_and_the_models_that_answered_are_recorded(bench):
    bench.provider.script = lambda request: Reply(200, request.completion() | {"model": f"for-{request.stage}"})
    study(bench)
    stages = bench.read("manifest.json")["queries"]["q01"]["stages"]
    assert stages["match"]["models"] == ["for-match"] and stages["merge"]["first_call"] <= stages["match"]["last_call"]
    assert not study(bench) and bench.read("manifest.json")["queries"]["q01"]["stages"] == stages


def test_a_certificate_error_names_the_variable_that_mends_it(bench, tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=ours -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    context, bench.provider = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Provider()
    context.load_cert_chain(certificate, key)
    bench.provider.socket = context.wrap_socket(bench.provider.socket, server_side=True)
    with bench.provider:
        with pytest.raises(StudyStopped, match="SSL_CERT_FILE"):
            study(bench, url := bench.provider.url.replace("http", "https"))
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert len(study(bench, url)) == CALLS


def test_a_change_of_layout_changes_the_identity(monkeypatch):
    evaluator, task = ChatEvaluator("scripted", "http://127.0.0.1/v1"), blank_task("match")
    before = evaluator.identity(task)
    monkeypatch.setattr(prompts, "_quoted", lambda text: json.dumps(text))
    assert evaluator.identity(task) != before


def test_a_named_endpoint_keeps_its_answers_on_another_port(bench):
    study(bench, endpoint_name="our-vllm")
    with Provider() as moved:
        study(bench, moved.url, endpoint_name="our-vllm")
        assert not moved.requests
        study(bench, moved.url)
        assert len(moved.requests) == CALLS
    assert not study(bench, endpoint_name=moved.url), "the old URL serves as a name"


def azure(kind, bench, **sign_in):
    return kind(azure_endpoint=bench.provider.url.removesuffix("/v1"), api_version="2024-10-21", **sign_in)


@pytest.mark.parametrize("kind", [openai.AzureOpenAI, openai.AsyncAzureOpenAI])
def test_a_ready_client_signs_in_and_serves_several_studies(bench, kind):
    client = azure(kind, bench, azure_ad_token_provider=lambda: SECRET)
    bench.provider.script = lambda r: error(500, r.headers["authorization"][7:]) if r.attempt == 1 else None
    assert len(study(bench, client=client)) == 2 * CALLS
    request = study(bench, client=client, seed=1)[0]
    assert request.path == "/openai/deployments/scripted/chat/completions?api-version=2024-10-21"
    assert request.headers["authorization"] == f"Bearer {SECRET}"
    assert SECRET.encode() not in written_files(bench) and not client.is_closed()


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_an_async_client_that_was_used_in_another_loop_still_works(bench):
    client = openai.AsyncOpenAI(base_url=bench.provider.url, api_key=SECRET)
    asyncio.run(client.chat.completions.create(model="scripted", messages=[{"role": "user", "content": '{"groups"'}]))
    assert len({request.subject for request in study(bench, client=client)}) == CALLS
    del client
    gc.collect()  # its first connection can't be closed without its loop, and would warn during another test


def test_a_client_that_cannot_sign_in_stops_the_study(bench):
    def expired():
        raise RuntimeError("the login has expired")

    with pytest.raises(StudyStopped, match="the login has expired"):
        study(bench, client=azure(openai.AzureOpenAI, bench, azure_ad_token_provider=expired))


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"base_url": None}, "needs base_url or client"),
        ({"base_url": None, "client": "azure"}, "client must be"),
        ({"client": object()}, "neither base_url nor api_key"),
        ({"base_url": f"https://example.org/v1?api-key={SECRET}"}, "no key or password"),
        ({"extra_headers": {f"Bearer {SECRET}": "x"}}, "header's name"),
        ({"extra_headers": {"X-Token": f"{SECRET}é"}}, "ASCII"),
        ({"extra_body": {"api_key": SECRET}}, "can't hold api_key"),
        ({"extra_body": ["top_k"]}, "object of JSON values"),
        ({"seed": "7"}, "whole number"),
    ],
)
def test_a_bad_option_is_refused_without_repeating_a_secret(options, problem):
    with pytest.raises(InputError, match=problem) as caught:
        ChatEvaluator("scripted", **{"base_url": "http://127.0.0.1/v1", **options})
    assert SECRET not in str(caught.value)


def test_a_redirect_is_followed_within_the_server_only(bench):
    bench.provider.script = lambda r: Reply(308, "", {"Location": "/v2/chat"}) if "v1" in r.path else None
    assert study(bench)[-1].path == "/v2/chat"
    with Provider() as other:
        bench.provider.script = lambda request: Reply(307, "", {"Location": f"{other.url}/chat/completions"})
        with pytest.raises(StudyStopped, match=f"redirects to another server.*:{other.server_port}"):
            study(bench, seed=1)
        assert not other.requests


@pytest.fixture
def dead(bench, monkeypatch):
    """A loopback address that is ours and accepts nothing, in an environment with no proxy settings."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{ours.getsockname()[1]}"


def test_a_proxy_in_the_environment_is_used(bench, dead, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", bench.provider.url.removesuffix("/v1"))
    monkeypatch.setenv("ALL_PROXY", f"socks4://{dead}")
    assert study(bench, f"http://{dead}/v1")[0].path == f"http://{dead}/v1/chat/completions"
    bench.provider.script = lambda request: Reply(403, "<html>Access denied</html>")
    with pytest.raises(StudyStopped, match="sets the proxy"):
        study(bench, f"http://{dead}/v1", seed=1)


@pytest.mark.parametrize("scheme", ["http", "socks5", "socks4"])
def test_a_broken_proxy_is_named_and_can_be_bypassed(bench, dead, monkeypatch, scheme):
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://me:{SECRET}@{dead}")
    with pytest.raises(StudyStopped, match=f"proxy {scheme}://{dead}.*NO_PROXY"):
        study(bench)
    assert SECRET.encode() not in written_files(bench)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    study(bench)


def test_threads_share_one_evaluator_and_its_limit_but_not_a_stop(bench, tmp_path):
    evaluator, bench.provider.latency = ChatEvaluator("scripted", bench.provider.url, concurrency=3), 0.02

    def score(number):
        truth = write_experiment(tmp_path / f"{number}_topic")
        budget = {"max_tokens_total": 1} if number == 2 else {}
        folders = tmp_path / f"{number}_topic", tmp_path / f"out{number}"
        runs = run_study(*folders, evaluator=evaluator, progress=False, **budget).runs
        assert dict(zip(runs["run_id"], runs["prism"], strict=True)) == pytest.approx(truth)

    with ThreadPoolExecutor(4) as threads:
        stopped, *others = [threads.submit(score, number).exception for number in range(2, 6)]
        assert isinstance(stopped(), StudyStopped) and [each() for each in others] == [None] * 3
    assert max(request.in_flight for request in bench.provider.requests) == 3
    assert set(bench.provider.attempts.values()) == {1}


def test_closing_does_not_break_another_call_in_the_same_loop(bench):
    evaluator, bench.provider.latency = ChatEvaluator("scripted", bench.provider.url), 0.2

    async def overlap():
        slow = asyncio.create_task(evaluator.merge(MergeTask(query="", claim_type="causal", claims={}), Call("merge")))
        while not bench.provider.requests:
            await asyncio.sleep(0.01)
        await evaluator.close()
        await slow
        await evaluator.close()

    asyncio.run(overlap())
    assert len(bench.provider.requests) == 1
