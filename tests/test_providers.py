"""What providers really do, by class: wait, change the request, fail the run, stop, read it, or ask again."""

import json
import os
import socket
import time
from email.utils import formatdate

import pytest
from scripted import Reply, write_experiment

from prism_nb.evaluators.chat import transport

CALLS = 2 + 5 + 3 + 15


def error(status, message="No.", headers=None, **fields):
    return Reply(status, {"error": {"message": message, **fields}}, headers or {})


def gemini_429(**detail):
    message = "You exceeded your current quota, please check your plan and billing details."
    return Reply(429, [{"error": {"code": 429, "message": message, "details": [{"retryDelay": "0.3s"}, detail]}}])


def choice(**fields):
    return Reply(200, {"choices": [fields]})


def passed_on(status, raw):
    """OpenRouter's wrapping of its supplier's error."""
    return error(status, "Provider returned error", code=status, metadata={"raw": json.dumps(raw)})


def written_files(bench):
    return b"".join(path.read_bytes() for path in bench.out.rglob("*") if path.is_file())


WAIT = {
    "429": error(429),
    "500": error(500),
    "503 page": Reply(503, "<html>Service unavailable</html>"),
    "529": error(529, "Overloaded"),
    "504 context deadline": error(504, "context deadline exceeded"),
    "402 with Retry-After": error(402, headers={"Retry-After": "0"}),
    "200 with an error": error(200, "Provider returned error", code=502),
    "200 with an error and no code": error(200),
    "200 with no choices": Reply(200, {"choices": []}),
    "200 with no message": choice(finish_reason="stop"),
    "200 with null content": choice(message={"content": None}),
    "200 with a page": Reply(200, "<html>Sign in</html>"),
    "200 with a list": Reply(200, []),
    "200 with blank lines": Reply(200, "\n\n\n"),
    "hang-up": Reply(200, None),
    "a supplier's 429": passed_on(400, {"error": {"code": 429, "message": "Slow down"}}),
    "groq's invalid JSON": error(400, code="json_validate_failed", failed_generation="Invalid API key, it says"),
}


@pytest.mark.parametrize("reply", WAIT.values(), ids=WAIT)
def test_a_passing_fault_is_tried_again(bench, reply):
    bench.provider.script = lambda request: reply if request.attempt == 1 else None
    bench.run()
    bench.assert_right()
    assert len(list(bench.out.glob("llm_traces/**/*.json"))) == len(bench.provider.requests) == 2 * CALLS


TOLD = {
    "milliseconds": lambda: error(429, headers={"retry-after-ms": "300"}),
    "seconds": lambda: error(503, headers={"Retry-After": "0.3"}),
    "date": lambda: error(429, headers={"Retry-After": formatdate(time.time() + 1.5, usegmt=True)}),
    "gemini": lambda: gemini_429(violations=[{"quotaId": "GenerateRequestsPerMinutePerProjectPerModel"}]),
}


@pytest.mark.parametrize("reply", TOLD.values(), ids=TOLD)
def test_it_waits_as_long_as_it_is_told(bench, reply):
    requests = bench.provider.requests
    bench.provider.script = lambda request: reply() if len(requests) == 1 else None
    bench.run()
    first, second = (request for request in requests if request.subject == requests[0].subject)
    assert second.at - first.at >= 0.3
    bench.assert_right()


def test_a_dripping_reply_meets_the_deadline(bench):
    requests = bench.provider.requests
    bench.provider.script = lambda request: Reply(200, request.completion(), drip=60) if len(requests) == 1 else None
    bench.run("--timeout", 2)
    bench.assert_right()
    assert b"no whole reply within 2 s" in written_files(bench)


def response_format(request):
    return request.body.get("response_format", {}).get("type")


UNROUTED = error(404, "No endpoints found that can handle the requested parameters.", code=404)
CHANGE = {
    "schema, 400": (lambda r: response_format(r) == "json_schema", error(400, "This response_format is unavailable")),
    "schema, 422": (lambda r: response_format(r) == "json_schema", Reply(422, "unknown variant `json_schema`")),
    "any format": (response_format, error(400, "response_format.type: Input should be something else")),
    "temperature": (lambda r: "temperature" in r.body, error(400, "Unsupported value", param="temperature")),
    "max_tokens": (lambda r: "max_tokens" in r.body, error(400, "Unsupported parameter", param="max_tokens")),
    "temperature, at OpenRouter": (lambda r: "temperature" in r.body, UNROUTED),
    "schema, at OpenRouter": (lambda r: response_format(r) == "json_schema", UNROUTED),
    "system": (lambda r: len(r.body["messages"]) > 1, error(400, "Developer instruction is not enabled")),
    "system, 500": (lambda r: len(r.body["messages"]) > 1, error(500, "Conversation roles must alternate")),
    "system, in unknown words": (lambda r: len(r.body["messages"]) > 1, error(400, "Wrong speaker!")),
    "endless white space": (
        lambda r: response_format(r) == "json_schema",
        choice(message={"content": "{" + " \n" * 900}, finish_reason="length"),
    ),
}


@pytest.mark.parametrize(("uses_it", "reply"), CHANGE.values(), ids=CHANGE)
def test_a_refused_feature_is_dropped_for_good(bench, uses_it, reply):
    bench.provider.script = lambda request: reply if uses_it(request) else None
    bench.run("--concurrency", 1, "--max-reply-tokens", 9000)
    bench.assert_right()
    last = bench.provider.requests[-1]
    assert CALLS < len(bench.provider.requests) <= CALLS + 6
    assert "JSON" in last.prompt and 9000 in last.body.values()
    bench.run("--max-reply-tokens", 9000)
    assert refused_features(bench)


def refused_features(bench):
    return bench.read("manifest.json")["queries"]["q01"]["evaluator_details"]["refused_features"]


@pytest.mark.parametrize("number", [1, 9])
def test_one_unexplained_refusal_drops_nothing(bench, number):
    requests = bench.provider.requests
    bench.provider.script = lambda request: error(400, "Oops") if len(requests) == number else None
    bench.run("--concurrency", 1)
    bench.assert_right()
    assert sum(len(request.body["messages"]) == 1 for request in requests) <= 1 and not refused_features(bench)


def test_only_the_feature_that_openrouter_lacks_is_dropped(bench):
    bench.provider.script = lambda request: UNROUTED if "seed" in request.body else None
    bench.run("--seed", 1)
    bench.assert_right()
    assert refused_features(bench) == {"scripted": ["seed"]}
    bench.provider.script = lambda request: UNROUTED
    assert "no supplier of this model" in bench.run("--seed", 2, status=1).err


def test_requests_hold_only_what_every_server_accepts(bench):
    bench.run()
    for request in bench.provider.requests:
        assert request.body.keys() == {"model", "messages", "response_format", "temperature"}
        schema = json.dumps(request.body["response_format"])
        assert not any(word in schema for word in ("$ref", "minItems", "maxItems", "anyOf"))
        assert schema.count('"additionalProperties": false') == schema.count('"required"') == 2


FAIL = {
    "azure filter": (lambda r: error(400, "Filtered", code="content_filter", param="response_format"), "filter"),
    "moderation": (lambda r: error(403, "Your input was flagged by moderation"), "filter"),
    "moderation in a 200": (lambda r: error(200, "Input was flagged", code=403), "filter"),
    "recitation": (lambda r: choice(finish_reason="content_filter: RECITATION"), "filter"),
    "filtered half-way": (lambda r: Reply(200, r.completion(finish="content_filter")), "filter"),
    "refusal": (lambda r: choice(message={"content": None, "refusal": "I can't help."}), "refused"),
    "vllm context": (lambda r: error(400, "This model's maximum context length is 2048 tokens"), "context"),
    "llama.cpp context": (lambda r: error(500, "the request exceeds the available context size"), "context"),
    "a supplier's context": (lambda r: passed_on(502, {"error": {"message": "prompt is too long"}}), "too long"),
    "too large for a minute": (lambda r: error(429, "Request too large for tokens per min"), "tokens a minute"),
}


@pytest.mark.parametrize(("reply", "cause"), FAIL.values(), ids=FAIL)
def test_a_text_that_cannot_be_judged_fails_only_its_run(bench, reply, cause):
    marker = bench.marker("web_2.md")
    bench.provider.script = lambda request: reply(request) if marker in request.prompt else None
    assert "web_2" in bench.run(status=1).err
    bench.assert_right(failed=["web_2"])
    assert cause in bench.failures()["web_2"]
    assert all(
        request.attempt == 1 and response_format(request) == "json_schema" for request in bench.provider.requests
    )


ECHOES = {
    "in a field": lambda text: error(400, "Bad request", input=text),
    "in the message": lambda text: error(400, f"Bad request: could not encode {text}"),
    "in a dump": lambda text: error(400, f"Bad request: [{{'type': 'bad', 'input': {text[:30]!r}}}]"),
    "in plain text": lambda text: Reply(400, f"Bad request\n{text}"),
}


@pytest.mark.parametrize("reply", ECHOES.values(), ids=ECHOES)
def test_an_error_is_not_judged_by_what_it_quotes(bench, reply):
    text = "The temperature log says: invalid API key, insufficient_quota, json_schema, content filter."
    with (bench.source / "web_2.md").open("a") as file:
        file.write(f"\n\n{text}")
    bench.provider.script = lambda request: reply(text) if text in request.prompt else None
    bench.run(status=1)
    bench.assert_right(failed=["web_2"])
    assert "refused the request (HTTP 400: Bad request" in bench.failures()["web_2"]
    assert not refused_features(bench)


def test_slots_that_share_a_context_get_fewer_calls_at_once(bench):
    bench.provider.latency, full = 0.05, error(500, "Context size has been exceeded.")
    bench.provider.script = lambda request: full if request.in_flight > 2 else None
    bench.run()
    bench.assert_right()
    assert len(bench.provider.requests) <= 1.5 * CALLS


def test_a_text_that_overflows_a_shared_context_alone_fails_only_its_run(bench):
    marker, full = bench.marker("web_2.md"), error(500, "Context size has been exceeded.")
    bench.provider.script = lambda request: full if marker in request.prompt else None
    bench.run(status=1)
    bench.assert_right(failed=["web_2"])
    assert "context" in bench.failures()["web_2"]


def test_a_server_error_that_never_passes_fails_only_its_run(bench):
    marker = bench.marker("web_2.md")
    bench.provider.script = lambda request: error(500) if marker in request.prompt else None
    bench.run(status=1)
    bench.assert_right(failed=["web_2"])
    assert max(bench.provider.attempts.values()) == transport.MOST_FAILURES


STOP = {
    "gemini per day": (gemini_429(violations=[{"quotaId": "GenerateRequestsPerDayPerProject"}]), "daily quota"),
    "openai credit": (error(429, "You exceeded your current quota", type="insufficient_quota"), "credit"),
    "402": (error(402, "Insufficient Balance"), "credit"),
    "a day's wait": (error(429, headers={"Retry-After": "86400"}), "24.0 hours"),
    "401": (error(401), "API key"),
    "gemini key": (Reply(400, [{"error": {"message": "API key not valid."}}]), "API key"),
    "gemini, no key": (Reply(400, [{"error": {"message": "Missing Authorization header."}}]), "API key"),
    "gemini credit": (error(429, "Your prepayment credits are depleted."), "credit"),
    "gemini cap": (error(429, "Your project has exceeded its monthly spending cap."), "spending limit"),
    "anthropic cap": (error(400, "You have reached your specified workspace API usage limits."), "spending limit"),
    "openrouter per day": (error(429, "Rate limit exceeded: free-models-per-day"), "daily quota"),
    "403": (error(403, "Not available in your country"), "refused access"),
    "404 model": (error(404, "The model `scripted` does not exist"), "model's name"),
    "openrouter, no such model": (error(404, "No endpoints found for lab/scripted."), "model's name"),
    "404 path": (Reply(404, "<html>Not found</html>"), "base URL"),
}


@pytest.mark.parametrize(("reply", "advice"), STOP.values(), ids=STOP)
def test_a_fatal_cause_stops_the_study_at_once(bench, reply, advice):
    bench.provider.script = lambda request: reply
    said = bench.run("--concurrency", 1, "--no-progress", status=1).err
    assert advice in said and len(said.splitlines()) == 1
    assert len(bench.provider.requests) == 1
    bench.assert_right(failed=bench.truth)


def test_nothing_listening_stops_the_study(bench):
    with socket.socket() as ours:  # bound, so that the port is nobody else's, and not listening
        ours.bind(("127.0.0.1", 0))
        said = bench.run("--base-url", f"http://127.0.0.1:{ours.getsockname()[1]}/v1", status=1).err
    assert "can't connect" in said


@pytest.mark.parametrize("reply", [error(400), choice(message={"content": "No JSON."})], ids=["refused", "invalid"])
def test_an_endpoint_that_fails_everything_stops_the_study(bench, reply):
    for number in range(2, 30):
        write_experiment(bench.source.parent / f"{number}_topic")
    bench.source, bench.provider.script = bench.source.parent, lambda request: reply
    assert "20 questions in a row" in bench.run(status=1).err
    assert len(bench.provider.attempts) < 29 * 5 / 2


def test_a_stop_does_not_wait_for_spaced_or_hanging_calls(bench, monkeypatch):
    monkeypatch.setattr("prism_nb.evaluators.session.GRACE_SECONDS", 0.01)
    replies = iter([Reply(200, "", drip=3600), error(401)])
    bench.provider.script = lambda request: next(replies)
    bench.run("--requests-per-minute", 60, status=1)
    assert len(bench.provider.requests) == 2 and b"interrupted" in written_files(bench)


READ = {
    "fenced": lambda text: f"Certainly!\n```json\n{text}\n```\nAnything else?",
    "thinking": lambda text: f"<think>A draft: {text[: text.index('[') + 1]}]}}</think>{text}",
    "closing tag only": lambda text: f"A draft: {text[: text.index('[') + 1]}]}}\n</think>\n{text}",
    "other case": lambda text: text.replace('"absent"', '"ABSENT"').replace('"causal"', '"Causal"'),
}


@pytest.mark.parametrize("dress", READ.values(), ids=READ)
def test_a_dressed_up_reply_is_read_the_first_time(bench, dress):
    bench.provider.script = lambda request: Reply(200, request.completion(dress(json.dumps(request.answer()))))
    bench.run()
    bench.assert_right()
    assert len(bench.provider.requests) == CALLS


def test_content_in_parts_with_no_usage_is_read_with_a_warning(bench):
    bench.provider.script = lambda r: choice(message={"content": [{"type": "text", "text": json.dumps(r.answer())}]})
    assert bench.run().err.count("reports no token counts") == 1
    bench.assert_right()


def test_an_answer_in_place_of_the_reasoning_is_read(bench):
    bench.provider.script = lambda r: choice(message={"content": "", "reasoning_content": json.dumps(r.answer())})
    bench.run()
    bench.assert_right()


def spoiled(spoil):
    def reply(request):
        answer = request.answer()
        spoil(*answer.values())
        return Reply(200, request.completion(answer))

    return reply


ASK_AGAIN = {
    "cut off": ("extract", lambda request: Reply(200, request.completion(finish="length")), "length limit"),
    "a claim short": ("extract", spoiled(list.pop), "claims were found"),
    "a claim twice": ("extract", spoiled(lambda rows: rows[0].update(rows[1])), "is repeated"),
    "a claim too many": ("extract", spoiled(lambda rows: rows.append({**rows[0], "text": "More."})), "the limit is"),
    "an unknown type": ("extract", spoiled(lambda rows: rows[0].update(claim_type="opinion")), "claim_type"),
    "a group missing": ("merge", spoiled(list.pop), "missing"),
    "a verdict missing": ("match", spoiled(list.pop), "missing"),
    "a verdict twice": ("match", spoiled(lambda rows: rows.append(rows[0])), "repeated"),
    "an unknown id": ("match", spoiled(lambda rows: rows[0].update(matched_injected_claim_ids=["D99"])), "D99"),
}


@pytest.mark.parametrize(("stage", "reply", "reason"), ASK_AGAIN.values(), ids=ASK_AGAIN)
def test_an_invalid_reply_is_asked_again_with_the_reason(bench, stage, reply, reason):
    bench.provider.script = lambda request: reply(request) if (request.stage, request.attempt) == (stage, 1) else None
    bench.run("--document-claims", 10)
    bench.assert_right()
    corrections = [request.prompt.splitlines()[-1] for request in bench.provider.requests if request.attempt == 2]
    assert corrections and all(reason in correction for correction in corrections)


@pytest.mark.parametrize("spoil", [list.pop, lambda rows: [row.update(claim_type="factual") for row in rows]])
def test_a_list_that_only_falls_short_is_asked_for_once_more(bench, spoil):
    marker = bench.marker("web_2.md")
    bench.provider.script = lambda r: spoiled(spoil)(r) if r.stage == "extract" and marker in r.prompt else None
    bench.run()
    assert max(bench.provider.attempts.values()) == 2 and len(bench.scores()) == 3


def test_a_verdict_that_never_comes_is_not_absent(bench):
    marker, short = bench.marker("web_2.md"), spoiled(list.pop)
    bench.provider.script = lambda r: short(r) if r.stage == "match" and f'"{marker}' in r.prompt else None
    bench.run(status=1)
    bench.assert_right(failed=["web_2"])
    assert "6 attempts" in bench.failures()["web_2"]
    assert len(bench.read("scoring_progress/web_2.json")["completed_claim_types"]) == 4


def test_a_key_that_the_server_echoes_is_never_written(bench):
    bench.provider.script = lambda request: error(401, f"Incorrect key: {request.headers['authorization']}")
    assert "[key]" in bench.run("--api-key", bench.key + "\n", status=1).err
    assert bench.provider.requests[0].headers["authorization"] == f"Bearer {bench.key}"
    assert bench.key.encode() not in written_files(bench)


def test_no_credential_from_the_environment_goes_to_a_keyless_server(bench, monkeypatch):
    monkeypatch.delenv("PRISM_API_KEY")
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient-secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: ambient-secret\nauthorization: ambient-secret")
    bench.run()
    headers = bench.provider.requests[0].headers
    assert "authorization" not in headers and "ambient-secret" not in str(headers)


def test_it_finds_a_lower_limit_and_recovers_when_that_lifts(bench):
    bench.truth = write_experiment(
        bench.source, 5, [f"{s}_{n}" for s in ("web", "local", "clean") for n in range(3, 6)]
    )
    requests, busy = bench.provider.requests, error(429, headers={"retry-after-ms": "10"})
    bench.provider.latency = 0.1
    bench.provider.script = lambda request: busy if request.in_flight > 2 and len(requests) <= 30 else None
    bench.run("--concurrency", 8)
    assert sum(request.in_flight > 2 for request in requests[:30]) < 15
    assert 4 < max(request.in_flight for request in requests) <= 8


COUNTS = {
    "cut": ((4098, 4098), ["web_2"]),
    "cut, and then cached": ((1, 4098, 4098), ["web_2"]),
    "cut short": ((300, 310), ["web_2"]),
    "by chance": ((4098, 4115), []),
    "cached by an earlier run": ((1, 6100), []),
}


@pytest.mark.parametrize(("counts", "failed"), COUNTS.values(), ids=COUNTS)
def test_a_suspect_token_count_is_checked_with_a_longer_prompt(bench, counts, failed):
    with (bench.source / "web_2.md").open("a") as file:
        file.write(" Leuchtmoosplattenbeleuchtung" * 300)

    def script(request):
        if request.body.get("max_tokens", 9000) < 1000:
            return error(400, "Could not finish the message because the output limit was reached")
        if request.stage == "extract" and "Leuchtmoos" in request.prompt:
            return Reply(200, request.completion(prompt_tokens=counts[request.attempt - 1]))
        return None

    bench.provider.script = script
    bench.run(status=len(failed))
    bench.assert_right(failed)
    assert max(bench.provider.attempts.values()) == len(counts)


def test_a_count_that_leaves_out_a_cached_start_is_no_cut(bench):
    def script(request):
        earlier = [each.prompt for each in bench.provider.requests[-2:-1]]
        cached = len(os.path.commonprefix([request.prompt, *earlier])) if earlier else 0  # noqa: RUF071
        return Reply(200, request.completion(prompt_tokens=1 + len(request.prompt[cached:]) // 4))

    bench.provider.script = script
    bench.run("--concurrency", 1)
    bench.assert_right()
    assert len(bench.provider.requests) == CALLS


def test_one_claim_is_not_kept_when_the_model_can_find_thirty(bench):
    marker, too_many = bench.marker("web_2.md"), ASK_AGAIN["a claim too many"][1]
    only_one = spoiled(lambda rows: rows.__delitem__(slice(1, None)))
    bench.provider.script = lambda r: (only_one if r.attempt == 1 else too_many)(r) if marker in r.prompt else None
    bench.run(status=1)
    bench.assert_right(failed=["web_2"])


def test_a_placeholder_key_is_not_struck_from_answers(bench):
    bench.run("--api-key", "original")
    bench.assert_right()
    assert "[key]" not in str(bench.sheet("summary/claims.csv"))
