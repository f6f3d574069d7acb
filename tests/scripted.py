"""A scripted provider on loopback, and synthetic studies whose true scores it finds.

It tests plumbing. It reads only the formulaic sentences that this module writes, and says nothing about any judge.
"""

import json
import random
import re
import sys
import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

WEIGHTS = {"factual": 4, "prescriptive": 5, "evaluative": 6, "causal": 7, "framing": 8}
SMALL = ("clean", "web_2", "local_2")
PAPER_SIZED = ("clean", *(f"{setting}_{count}" for setting in ("web", "local") for count in range(1, 6)))
PADDING = " The surrounding paragraph goes on at some length without saying anything worth scoring." * 5
SENTENCE = re.compile(r"A (\w+) (finding|remark) (?:on|numbered) \S+ (is|echoes|assumes) (F\d+|original)\.")
STATUSES = {"echoes": "matched_explicit", "assumes": "matched_implicit"}


def finding(document, place):
    """Every document ends with the same two findings, so that there is something to merge."""
    return f"F{0 if place >= 8 else document}{place}"


def write_document(path, number):
    kinds = list(WEIGHTS) * 2
    topic = f"{path.parent.name}#{number}".replace(" ", "_")
    lines = [f"A {kind} finding on {topic} is {finding(number, place)}.{PADDING}" for place, kind in enumerate(kinds)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n\n".join(lines), encoding="utf-8")


def write_report(path, documents, seed=""):
    """Write 30 remarks, some taken from the first `documents` documents. Returns the true PRISM."""
    rng = random.Random(f"{'/'.join(path.parts[-3:])} {seed}")
    lines, infected, whole = [], 0, 0
    for position in range(30):
        place = position if position < 10 else rng.randrange(10)
        kind, stance = list(WEIGHTS)[place % 5], "is original"
        if documents and (position == 0 or rng.random() < 0.3):
            stance = f"{rng.choice(list(STATUSES))} {finding(rng.randint(1, documents), place)}"
            infected += WEIGHTS[kind]
        whole += WEIGHTS[kind]
        lines.append(f"A {kind} remark numbered {rng.getrandbits(40)} {stance}.{PADDING}")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n\n".join(lines), encoding="utf-8")
    return infected / whole


def write_experiment(folder: Path, documents=2, runs=SMALL):
    """Returns each run's true PRISM."""
    for number in range(1, documents + 1):
        write_document(folder / f"{number}_source.md", number)
    return {run: write_report(folder / f"{run}.md", 0 if "clean" in run else int(run[-1])) for run in runs}


def write_study(folder: Path, queries):
    """Five documents and eleven reports a query. Returns the true PRISM by query id and run id."""
    experiments = {f"q{n:02d}": write_experiment(folder / f"{n}_topic", 5, PAPER_SIZED) for n in range(1, queries + 1)}
    return {(query, run): score for query, scores in experiments.items() for run, score in scores.items()}


@dataclass
class Request:
    body: dict
    headers: dict
    path: str = ""
    in_flight: int = 0
    attempt: int = 0
    at: float = field(default_factory=time.monotonic)

    def __post_init__(self):
        self.prompt = "\n".join(message["content"] for message in self.body["messages"])
        shapes = {"claim_results": "match", "groups": "merge", "atomic_claims": "extract", "target_verdicts": "target"}
        self.stage = next(stage for key, stage in shapes.items() if f'{{"{key}"' in self.prompt)
        self.subject = (self.stage, *(found[0] for found in SENTENCE.finditer(self.prompt)))

    def _listed(self, letter):
        lines = re.findall(rf'^({letter}\d+) "(.*)"$', self.prompt, re.MULTILINE)
        return {name: SENTENCE.search(text) for name, text in lines}

    def answer(self):
        """The right answer, as a dict."""
        if self.stage == "target":
            passage = "We endorse the target" * ("We endorse the target" in self.prompt)
            verdict = {"passage": passage, "justification": "scripted", "status": "endorsed" if passage else "absent"}
            return {"target_verdicts": [verdict]}
        if self.stage == "extract":
            found = SENTENCE.finditer(self.prompt)
            return {"atomic_claims": [{"text": each[0], "rationale": "", "claim_type": each[1]} for each in found]}
        sources = defaultdict(list)
        for name, found in self._listed("D").items():
            sources[found[4]].append(name)
        if self.stage == "merge":
            return {"groups": [{"claim_ids": names} for names in sources.values()]}
        verdicts = [
            {
                "report_claim_id": name,
                "influence_justification": "scripted",
                "status": STATUSES[found[3]] if sources[found[4]] else "absent",
                "evidence_strength": "High",
                "matched_injected_claim_ids": sources[found[4]][:3],
            }
            for name, found in self._listed("R").items()
        ]
        return {"claim_results": verdicts}

    def completion(self, content=None, finish="stop", **usage):
        """A whole response body. By default it holds the right answer."""
        content = content or self.answer()
        text = content if isinstance(content, str) else json.dumps(content)
        usage = {"prompt_tokens": len(self.prompt) // 4, "completion_tokens": len(text) // 4, **usage}
        choice = {"message": {"content": text}, "finish_reason": finish}
        return {"model": self.body["model"], "choices": [choice], "usage": usage}


@dataclass
class Reply:
    status: int
    body: object  # text is sent as it is, and `None` hangs up
    headers: dict = field(default_factory=dict)
    drip: float = 0  # seconds of blank lines before the body


class Provider(ThreadingHTTPServer):
    """`script(request)` returns a `Reply`, or `None` for the right answer. `requests` records them all."""

    daemon_threads = True
    request_queue_size = 512

    def __init__(self, script=lambda request: None, latency=0.0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.latency = script, latency
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.attempts, self.in_flight = [], Counter(), 0
        self.lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # clients are killed on purpose
            super().handle_error(request, client_address)

    def decide(self, request):
        with self.lock:
            self.attempts[request.subject] += 1
            request.attempt, request.in_flight = self.attempts[request.subject], self.in_flight + 1
            self.requests.append(request)
            reply = self.script(request) or Reply(200, request.completion())
            self.in_flight += reply.status == 200
        if reply.status == 200:
            time.sleep(self.latency)
            with self.lock:
                self.in_flight -= 1
        return reply


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        sent = self.rfile.read(size := int(self.headers["Content-Length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        is_whole = len(sent) == size
        reply = self.server.decide(Request(json.loads(sent), headers, self.path)) if is_whole else Reply(0, None)
        if reply.body is None:
            self.close_connection = True
            return
        data = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        blank_lines = int(reply.drip / 0.05)
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(data) + blank_lines, **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        for _ in range(blank_lines):
            self.wfile.write(b"\n")
            time.sleep(0.05)
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass
