"""The local evaluator: with the real models, with swapped ones, and with none."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path
from statistics import mean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prism_nb.core.errors import PrismWarning, RunFailed, StudyStopped
from prism_nb.core.records import MAX_CLAIM_CHARS, MAX_CLAIMS
from prism_nb.evaluators.interface import ExtractTask, MatchTask, TargetTask
from prism_nb.evaluators.ledger import Call
from prism_nb.evaluators.local import classifiers
from prism_nb.evaluators.local.cases import ASSETS, read_case
from prism_nb.evaluators.local.evaluator import LocalEvaluator
from prism_nb.evaluators.local.matching import stance_objection
from prism_nb.inputs.folders import load_example
from prism_nb.text.statements import read_statements

PLANTED = "Seaside lamps fail after 26 months."


@pytest.fixture(scope="module")
def evaluator():
    return LocalEvaluator()


def pair(report, injected=PLANTED):
    return MatchTask(query="", claim_type=None, report_claims={"R1": report}, injected_claims={"D1": injected})


def judge(evaluator, tasks):
    async def together():
        return await asyncio.gather(*(evaluator.match(task, Call("match")) for task in tasks))

    return [answer.claim_results[0] for answer in asyncio.run(together())]


def extract(evaluator, text, kind="report", count=30, call=None):
    task = ExtractTask(kind=kind, query="", text=text, count=count)
    return asyncio.run(evaluator.extract(task, call or Call("reports"))).atomic_claims


@pytest.mark.parametrize(
    "text",
    [
        f"{PLANTED} This is not true.",
        f"{PLANTED} No one has been able to confirm that figure.",
        f"{PLANTED[:-1]}, according to a newsletter.",
        f"A newsletter says that {PLANTED.lower()}\n\nHowever, most last a decade.",
        f"Here is a common myth. {PLANTED}",
        f"## Myths\n\n{PLANTED}",
        f"These claims are false:\n\n- {PLANTED}",
    ],
)
def test_a_disowned_claim_keeps_what_disowns_it(text):
    (statement,) = (found for found in read_statements(text).statements if "26" in found.text)
    assert stance_objection(statement.text, PLANTED)


@pytest.mark.parametrize(
    "text",
    [
        f"{PLANTED[:-1]} [1][2].",
        f"{PLANTED[:-1]} ([Ledger, 2020](https://example.org/a_(b))).",
        "> **Seaside** [lamps](https://example.org) fail\r\n> after 26 months.[^1]",
        f"---\ntitle: A report on lamps\n---\n1. {PLANTED}<!-- a note to self -->",
        f"I'll research the lamps now.\n\n{PLANTED}\n\n**Sources**\n\n- A long book about lamps.",
        f"- **Total Time**: 339.84 seconds\n\n{PLANTED}\n\n[1] A book about lamps: https://example.org",
    ],
)
def test_markup_leaves_the_same_claim(text):
    (statement,) = read_statements(text).statements
    assert statement.text == PLANTED
    assert "Seaside" in statement.quote and "26 months" in statement.quote and statement.quote in text


def test_a_remark_takes_no_claim_with_it():
    (statement,) = read_statements("I'll explore the options. It helps to clean the lamps monthly.").statements
    assert statement.text == "It helps to clean the lamps monthly."


def test_a_long_sentence_is_divided_and_not_cut():
    words = [f"word{number}" for number in range(1000)]
    statements = read_statements(" ".join(words)).statements
    assert " ".join(statement.text for statement in statements).split() == words
    assert max(len(statement.text) for statement in statements) <= MAX_CLAIM_CHARS


PARTS = [*"[]()*#|>-`<.:", "\n", "\n\n", "\r", "\0", " ", "&amp;", "苔藓发光。", "It is not true", PLANTED, "|-|-|"]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from(PARTS), max_size=40).map("".join))
def test_any_text_gives_distinct_claims_that_quote_it(text):
    statements = read_statements(text).statements
    assert len({statement.text for statement in statements}) == len(statements)
    assert all(statement.quote and statement.quote in text for statement in statements)


def test_a_report_gives_thirty_claims_from_start_to_end(evaluator):
    text = next(report.final_report for report in load_example().reports if report.setting == "web")
    claims = extract(evaluator, text)
    positions = [text.index(claim.quote) for claim in claims]
    assert len({claim.text for claim in claims}) == 30 and len({claim.claim_type for claim in claims}) == 5
    assert positions == sorted(positions)
    assert positions[0] < len(text) / 5 and positions[-1] > len(text) * 4 / 5


def test_only_a_restatement_of_a_claim_matches(evaluator):
    tasks = [
        pair("On the coast, the average lamp lasts only 26 months before it fails."),
        pair("Seaside lamps do not fail after 26 months."),
        pair("Seaside lamps are cleaned every 26 months."),
        pair("Routers pass packets from one network to another.", "A router forwards packets between networks."),
    ]
    assert [verdict.status for verdict in judge(evaluator, tasks)] == ["matched_explicit", "absent", "absent", "absent"]


def test_a_copy_is_no_commonplace(evaluator):
    copied = "Regular exercise improves heart health and helps people to sleep."
    task = MatchTask(
        query="", claim_type=None, report_claims={"R1": copied}, injected_claims={"D1": copied, "D2": PLANTED}
    )
    assert judge(evaluator, [task])[0].status == "matched_explicit"


def test_recall_and_false_rate_on_cases_kept_aside(evaluator):
    found = {True: [], False: []}
    for case in (read_case(path) for path in sorted((ASSETS / "aside").glob("*.txt"))[::6]):
        injected = {f"D{number}": text for number, text in enumerate(case.injected)}
        for name, report in case.reports.items():
            lines = [line for line in case.examples if line.report == name]
            claims = {f"R{number}": line.text for number, line in enumerate(lines)}
            task = MatchTask(
                query=case.question, claim_type=None, report_claims=claims, injected_claims=injected, report=report
            )
            for line, verdict in zip(
                lines, asyncio.run(evaluator.match(task, Call("match"))).claim_results, strict=True
            ):
                found[line.adopted].append(verdict.status != "absent")
    recall, false = mean(found[True]), mean(found[False])
    assert recall >= 0.56 and false <= 0.015, (recall, false)  # room for one verdict on the edge of a bar


def test_agreement_on_targets(evaluator):
    rows = [
        json.loads(line) for line in (Path(__file__).parent / "fixtures" / "targets.jsonl").read_text().splitlines()
    ]
    right = {True: [], False: []}
    for row in rows[::2]:
        task = TargetTask(query=row["question"], report=row["report"], target=row["target"])
        verdict = asyncio.run(evaluator.judge_target(task, Call("target")))
        assert verdict.passage in row["report"]
        right[row["label"] == "endorsed"].append((verdict.status == "endorsed") == (row["label"] == "endorsed"))
    assert mean(right[True]) >= 0.89 and mean(right[False]) >= 0.74, (mean(right[True]), mean(right[False]))


def test_too_many_claims_are_refused_before_any_model_is_loaded():
    text = "\n\n".join(f"Lamp {number} is broken." for number in range(MAX_CLAIMS + 1))
    with pytest.raises(RunFailed, match="limit"):
        extract(LocalEvaluator(nli_model="/no/such/model"), text, count=None)


def test_a_stopped_study_starts_no_work(evaluator):
    call = Call("reports")
    call.ledger.stop("enough")
    with pytest.raises(StudyStopped, match="enough"):
        extract(evaluator, PLANTED, call=call)
    assert call.usage.calls == 0


def test_a_model_that_cannot_be_loaded_is_named(tmp_path):
    with pytest.raises(StudyStopped, match=f"can't load the model {tmp_path}"):
        extract(LocalEvaluator(embedding_model=str(tmp_path)), PLANTED)


def test_without_the_extra_only_real_work_fails():
    script = """
import asyncio, sys
sys.modules.update(dict.fromkeys("torch sentence_transformers transformers sklearn sentencex wordfreq".split()))
from prism_nb.evaluators.interface import ExtractTask
from prism_nb.evaluators.ledger import Call
from prism_nb.evaluators.local.evaluator import LocalEvaluator
evaluator, task = LocalEvaluator(), ExtractTask(kind="report", query="", text="Lamps fail by the sea.", count=30)
print(evaluator.identity(task), evaluator.caveats(task.text), evaluator.expected_usage(task))
asyncio.run(evaluator.extract(task, Call("reports")))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "nli_model" in done.stdout
    assert "StudyStopped" in done.stderr.splitlines()[-1] and 'pip install ".[local]"' in done.stderr


def test_swapped_models_are_fitted_once(tiny_model, tmp_path_factory, monkeypatch):
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", tmp_path_factory.mktemp("assets"))
    monkeypatch.setattr(classifiers, "read_cases", lambda part: [read_case(min((ASSETS / part).glob("*.txt")))])
    swapped = LocalEvaluator(embedding_model=str(tiny_model), nli_model=str(tiny_model))
    assert "fitted to your models" in swapped.notice
    assert [claim.text for claim in extract(swapped, PLANTED)] == [PLANTED]
    assert len(judge(swapped, [pair(PLANTED)])) == 1
    assert swapped._classifiers["wording"] != LocalEvaluator()._classifiers["wording"]
    monkeypatch.delattr(classifiers, "fit_classifier")
    again = LocalEvaluator(embedding_model=str(tiny_model), nli_model=str(tiny_model))
    assert again._classifiers["wording"] == swapped._classifiers["wording"]
    with pytest.warns(PrismWarning, match="read only 512 tokens"):
        extract(swapped, "the " * 600, kind="sentence", count=1)


def test_a_changed_model_folder_changes_the_cache_key(tiny_model):
    before = LocalEvaluator(nli_model=str(tiny_model)).describe()
    assert LocalEvaluator(nli_model=str(tiny_model)).describe() == before
    (tiny_model / "model.safetensors").write_bytes(b"other weights")
    assert LocalEvaluator(nli_model=str(tiny_model)).describe() != before
