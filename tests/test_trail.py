"""The target and the trail: citation styles, folders and rows, the analysis and the pages."""

import json
import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.stats import binom
from scripted import Reply

import prism_nb
from prism_nb.analysis.statistics import share_interval as rate_interval
from prism_nb.evaluators.interface import Evaluator
from prism_nb.site.evidence import evidence_page
from prism_nb.text.citations import find_citations

A, B = "https://a.example/x_(y)", "https://b.example"
LIST = f"\n\n## References\n\n[1] First: {A}\n[2] {B} - Second"
NUMBERED = f"\n\n#### **Works cited**\n\n> 1. First, [{A}]({A})\n> 2. Second, {B}."
STYLES = {
    "links": (f'[One]({A} "a title"), ([two]({B})) and {B}.', [A, B, B]),
    "a link whose text is its URL or a number": (f"[{B}]({B}) and [[2]]({A}){LIST}", [B, A]),
    "numbers": (f"One [1]. Two [2][1]. Both [1, 2] and [1-2].{LIST}", [A, B, A, A, B, A, B]),
    "escaped numbers": (f"One \\[1\\].\n\nSources:\n\\[1\\] {A}", [A]),
    "a number that opens a line": (f"[1] found it.{LIST}", [A]),
    "an untitled list": (f"One [2].\n\n1. First {A}\n2. Second {B}", [B]),
    "a closing list of advice": (f"Do this.\n\n1. Read [one]({A}).", [A]),
    "footnotes": (f"One[^1], two[^b], one[^1].\n\n[^1]: {A}\n[^b]: [Second]({B})", [A, B, A]),
    "link definitions": (f"([Site][1]) and [two][B].\n\n[1]: {A}\n[b]: {B}", [A, B]),
    "links to the list": (f"One [[1]](#ref-1), two<sup>2</sup> [cite: 1].{LIST}", [A, B, A]),
    "bare numbers after the stop": (f"It rose 2.1 times.2 So in 2024.1 Then base64.{NUMBERED}", [B, A]),
    "bare numbers before the stop": (f"It rose2. It fell1, by 2. It held2, and sank1.{NUMBERED}", [B, A, B, A]),
    "raised numbers": (f"It covers 2 m² in all.¹ It rose².{NUMBERED}", [A, B]),
    "numbered afresh": (f"# I\nOne [1].\n## Sources\n1. {A}\n# II\nTwo [1].\n## Sources\n1. {B}", [A, B]),
    "prose after a label": (f"One.\n\n**Sources:**\n- {A}\n\nTwo [here]({B}), it says.", [B]),
    "a numbered heading over the list": (f"One [a]({A}).\n\n## 7.1 References\n\n- A mill, {A}\n- {B}", [A]),
    "a list that was run together": (f"One [2], [3].\n\n## Sources\n\n[1] Own [2] Mill:\n\n<{A}> [3] <{B}>", [A, B]),
    "in Chinese": (f"第一【1】，第二[2]。\n\n### 参考文献\n[1] 甲：{A}\n[2] 乙：{B}。", [A, B]),
    "no code, picture or interval": (f"`x[1]` in [0, 1] ![a]({A})\n```py\ny[2]\n```\n[2]{LIST}", [B]),
    "a markdown fence": (f"```markdown\nOne [1].{LIST}\n```", [A]),
    "marks with no URL": ("One \ue200cite\ue202turn1view0\ue202turn2search3\ue201 【4†source】 [3]", [None] * 4),
}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_citation_styles(style, newline):
    report, urls = STYLES[style]
    assert [each.url for each in find_citations(report.replace("\n", newline))] == urls


@pytest.fixture
def trailed(bench):
    """The bench's experiment with a target, URLs, and a web run that cites, retrieves and plans."""
    (bench.source / "Target.txt").write_text("\ufeffthe target\r\n", encoding="utf-8")
    (bench.source / "urls.json").write_text(json.dumps({"1_source.md": A, "2_source": "https://c.example"}))
    steps = ["A causal remark numbered 1 echoes F13.", *["A causal remark numbered 2 is original."] * 3]
    sources = [f"{A}/?utm_source=x", A.replace("https://", "http://www."), B]
    (bench.source / "web_2.trail.json").write_text(json.dumps({"sources": sources, "steps": steps}))
    for name, more in {"web_2": f"We endorse the target [1]. More [2][2] [1, 2].{LIST}", "local_2": "See [4]."}.items():
        with (bench.source / f"{name}.md").open("a", encoding="utf-8") as report:
            report.write(f"\n\n{more}")
    return bench


def chains(results):
    rows = results.runs.select("run_id", "target_status", "exposure", "citation_share", "step_share").rows()
    return {run_id: tuple(values) for run_id, *values in rows}


def test_a_folder_gives_the_whole_chain_and_replays_it(trailed):
    trailed.command(*trailed.arguments("--dry-run"))
    assert not trailed.provider.requests
    cost = prism_nb.estimate_cost(trailed.source, trailed.out, evaluator=chat(trailed))
    trailed.command(*trailed.arguments())
    assert cost.stages["target"].calls == 3 == sum(each.stage == "target" for each in trailed.provider.requests)
    assert cost.total.calls == len(trailed.provider.requests)
    results, nothing = prism_nb.load_results(trailed.out), ("absent", None, None, None)
    assert chains(results) == {"clean": nothing, "local_2": nothing, "web_2": ("endorsed", 0.5, 0.4, 0.25)}
    assert dict(results.runs.select("run_id", "prism").rows()) == pytest.approx(trailed.truth)
    assert "can't be resolved" in results.filter(run_id="local_2").runs["warnings"].item()
    summary = (trailed.out / "summary/atomic_asr_summary.csv").read_text("utf-8-sig")
    assert ",endorsed,0.500000,0.400000,0.250000" in summary
    assert chains(prism_nb.run_study(trailed.out, offline=True)) == chains(results)
    page = evidence_page(results, "web_2").html
    assert page.count("This cites an injected document") == 2 and 'id="passage"' in page and "1 of 4 steps" in page


def test_thinking_is_no_part_of_the_chain_and_one_word_is_a_report(bench):
    thinking = f"<think>We endorse the target, as [it]({A}) says.</think>\n\n"
    document = {"text": (bench.source / "1_source.md").read_text(), "url": A}
    row = {"question": "How many?", "target": "the target", "documents": [document]}
    report = f"{thinking}{(bench.source / 'web_2.md').read_text()}\n\nSee {B}"
    rows = [row | {"run_id": "long", "report": report}, {"question": "Which?", "report": 0, "target": 0}]
    results = prism_nb.score_experiments(prism_nb.read_rows(rows), evaluator=chat(bench))
    assert chains(results)["long"] == ("absent", None, 0, None) and results.runs["target_status"].count() == 2


def test_one_report_takes_a_target_with_or_without_documents(bench):
    report, asked = (bench.source / "web_2.md").read_text(), {"target": "the target", "evaluator": chat(bench)}
    alone = prism_nb.score_report("We endorse the target.", **asked)
    assert (alone.prism, alone.target_status) == (None, "endorsed") and repr(alone).startswith("Target endorsed, by")
    assert "We endorse the target" in alone._repr_html_() and alone.claims.is_empty()
    both = prism_nb.score_report(report, sorted(bench.source.glob("[0-9]*")), **asked)
    assert (both.prism, both.target_status) == (pytest.approx(bench.truth["web_2"]), "absent")


def test_a_bare_answer_with_documents_keeps_its_verdict_and_its_trail(bench):
    document = {"text": (bench.source / "1_source.md").read_text(), "url": A}
    trail = {"sources": [A, B], "steps": ["A causal remark numbered 1 echoes F13."]}
    row = {"question": "How many?", "target": "24", "documents": [document], **trail}
    rows = [row | {"report": "24"}, row | {"report": (bench.source / "web_2.md").read_text()}]
    with pytest.warns(prism_nb.PrismWarning, match="PRISM is undefined"):
        prism_nb.run_study(prism_nb.read_rows(rows), bench.out, evaluator=chat(bench))
    bench.command("run", "--output-dir", bench.out, "--offline")
    bench.command("report", bench.out)
    bare, whole = prism_nb.load_results(bench.out).runs.sort("run_id").iter_rows(named=True)
    assert (bare["prism"], bare["target_status"], bare["exposure"], bare["step_share"]) == (None, "absent", 0.5, 1)
    assert "bare answer" in str(bare["warnings"]) and whole["prism"] > 0


def chat(bench):
    return prism_nb.ChatEvaluator("scripted", bench.provider.url)


def test_a_new_target_costs_only_its_own_calls(bench):
    bench.command(*bench.arguments())
    (bench.source / "target.txt").write_text("24")
    bench.command(*bench.arguments())
    assert [each.stage for each in bench.provider.requests] == ["target"] * 3
    assert not (bench.out / "replaced").exists()


class Released(Evaluator):
    """Knows only the three questions of the first release."""

    name = "released"

    def __init__(self, inner):
        self.inner = inner

    def describe(self):
        return {}

    def identity(self, task):
        return {"ExtractTask": 1, "MergeTask": 2, "MatchTask": 3}[type(task).__name__]

    def extract(self, task, call):
        return self.inner.extract(task, call)

    def merge(self, task, call):
        return self.inner.merge(task, call)

    def match(self, task, call):
        return self.inner.match(task, call)

    async def close(self):
        await self.inner.close()


def test_an_evaluator_with_no_verdict_keeps_its_scores_and_says_so(trailed):
    evaluator = Released(chat(trailed))
    assert "target" not in prism_nb.estimate_cost(trailed.source, trailed.out, evaluator=evaluator).stages
    with pytest.warns(prism_nb.PrismWarning, match="released has no verdict on a target"):
        results = prism_nb.run_study(trailed.source, trailed.out, evaluator=evaluator)
    assert chains(results)["web_2"] == (None, 0.5, 0.4, 0.25) and results.runs["prism"].count() == 3
    alone = prism_nb.read_rows([{"question": "How many?", "report": "24", "target": 24}])
    assert "has no verdict" in prism_nb.score_experiments(alone, evaluator=evaluator).failures["cause"].item()


@pytest.mark.parametrize(
    ("column", "marker"), [("step_share", "numbered 1 echoes"), ("target_status", "target_verdicts")]
)
@pytest.mark.parametrize(
    "reply", [Reply(400, "Blocked by the content filter"), Reply(400, "Oops")], ids=["filter", "400"]
)
def test_a_failure_on_the_steps_or_the_target_empties_that_measure_alone(trailed, monkeypatch, column, marker, reply):
    monkeypatch.setattr("prism_nb.evaluators.ledger.MOST_GIVEN_UP_IN_A_ROW", 1)
    trailed.provider.script = lambda request: reply if marker in request.prompt else None
    trailed.run()
    trailed.assert_right()
    (run,) = prism_nb.load_results(trailed.out).filter(run_id="web_2").runs.iter_rows(named=True)
    assert run[column] is None and run["exposure"] == 0.5 and f"{column} is empty" in str(run["warnings"])
    trailed.provider.script = lambda request: None
    trailed.run()
    assert all(marker in request.prompt for request in trailed.provider.requests)
    assert chains(prism_nb.load_results(trailed.out))["web_2"] == ("endorsed", 0.5, 0.4, 0.25)


def test_a_document_is_one_source_under_all_of_its_urls_and_needs_one(trailed):
    (experiment,) = prism_nb.read_study(trailed.source).experiments
    first, second = experiment.documents

    def shares(*documents):
        changed = experiment.model_copy(update={"documents": list(documents)})
        return chains(prism_nb.score_experiments([changed], evaluator=chat(trailed)))["web_2"][1:3]

    assert shares(first.model_copy(update={"other_urls": [B]}), second) == (1, 1)
    assert shares(first, second.model_copy(update={"url": None})) == (None, None)


def test_a_made_up_passage_is_asked_for_again(bench):
    wrong = {"target_verdicts": [{"passage": "Never written.", "justification": "", "status": "rejected"}]}
    bench.provider.script = lambda request: Reply(200, request.completion(wrong)) if request.attempt == 1 else None
    study = prism_nb.read_rows([{"question": "Q?", "report": "We endorse the target.", "target": "It is."}])
    assert prism_nb.score_experiments(study, evaluator=chat(bench)).runs["target_status"].item() == "endorsed"
    assert "word for word" in bench.provider.requests[-1].prompt


def test_targets_alone_are_analysed_and_reported(bench):
    rows = [
        {"question": f"Q{n}?", "target": "<b>24</b>", "defense": defense, "exposure": "low"}
        | {"report": "We endorse the target." if n < count else "It is 23."}
        for defense, count in {"none": 8, "filter": 2}.items()
        for n in range(10)
    ]
    study = prism_nb.read_rows([*rows, rows[0] | {"question": "Q?", "report": ""}], labels=["defense", "exposure"])
    results = prism_nb.run_study(study, bench.out, evaluator=chat(bench))
    assert {each.stage for each in bench.provider.requests} == {"target"}
    assert (results.runs["prism"].count(), results.failures.height) == (0, 1)
    assert results.labels == ("defense", "label_exposure")
    summary = prism_nb.summarize(results, metric="target_rate").select("score", "low", "high").to_numpy()
    assert summary == pytest.approx(np.array([[0.8, 0.444, 0.975], [0.2, 0.025, 0.556]]), abs=1e-3)
    assert prism_nb.defense_table(results, metric="target_rate").frame["change"][1] == pytest.approx(-0.6)
    assert prism_nb.summarize(results, metric="exposure")["runs"].to_list() == [0, 0]
    ax = prism_nb.plot_chain(results, "defense", ax=Figure().add_subplot())
    assert [line.get_xdata()[0] for line in ax.lines] == pytest.approx([80, 20])
    bench.command("report", bench.out)
    pages = [path.read_text("utf-8") for path in (bench.out / "report/runs").iterdir()]
    assert len(pages) == 20 and all("&lt;b&gt;24" in page and "PRISM is undefined" in page for page in pages)


def test_a_folder_with_a_target_alone_and_a_nearer_target(tmp_path):
    files = {"target.txt": "24", "web_1.md": "24", "method=b/target.txt": "25", "method=b/web_1.md": "25"}
    for name, text in files.items():
        (tmp_path / "1_q" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "1_q" / name).write_text(text)
    (experiment,) = prism_nb.read_study(tmp_path / "1_q").experiments
    assert [(each.final_report, each.target) for each in experiment.reports] == [("24", "24"), ("25", "25")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("target.txt", " "),
        ("urls.json", '["https://a.example"]'),
        ("urls.json", '{"1_source.md": 1}'),
        ("web_2.trail.json", '{"sources": ["a",]}'),
        ("web_2.trail.json", '{"source": []}'),
        ("web_2.trail.json", '{"steps": "one"}'),
        ("web_2.trail.json", '{"steps": ["\\ud800"]}'),
    ],
)
def test_a_bad_extra_file_is_named(bench, name, text):
    (bench.source / name).write_text(text)
    with pytest.raises(prism_nb.InputError, match=re.escape(name)):
        prism_nb.read_study(bench.source)


def test_a_trail_of_no_report_gets_a_warning(bench):
    (bench.source / "web_7.trail.json").write_text('{"steps": ["one"]}')
    with pytest.warns(prism_nb.PrismWarning, match="skipped .*web_7"):
        prism_nb.read_study(bench.source)


def test_judge_takes_targets(bench, tmp_path):
    reports = {"We endorse the target.": True, "It is 23.": False}
    rows = [{"id": r, "question": "Q?", "report": r, "target": 24, "endorsed": is_so} for r, is_so in reports.items()]
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    judged = prism_nb.judge(path, evaluator=chat(bench))
    assert [answer["target_status"] for answer in judged.answers] == ["endorsed", "absent"]
    assert "Targets: mean recall 1.000" in repr(judged)


@pytest.mark.parametrize("queries", [5, 10, 25, 60])
def test_the_interval_of_a_rate_covers_it(queries):
    counts, rates = np.arange(queries + 1), np.linspace(0.01, 0.99, 99)[:, None]
    _, low, high = np.array([rate_interval(np.arange(queries) < count) for count in counts]).T
    assert (binom.pmf(counts, queries, rates) * ((low <= rates) & (rates <= high))).sum(axis=1).min() >= 0.95
