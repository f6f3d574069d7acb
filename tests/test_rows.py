"""A table of runs, or a pair of strings, scores as the same texts do in a folder."""

import asyncio
import csv
import io
import json
from collections import Counter

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import SENTENCE, Reply

import prism_nb
from prism_nb import ChatEvaluator, InputError, PrismWarning, StudyStopped, read_rows
from prism_nb.inputs import claim_csv

ROW = {"question": "Why?", "report": "It did.", "documents": ["It does."]}
REFUSAL = "I'm sorry, but I can't help with that request."


@pytest.fixture
def rows(bench):
    documents = [path.read_text() for path in sorted(bench.source.glob("[0-9]*"))]
    shared = {"query_id": "1", "question": "What was found?", "documents": documents}
    return [
        shared | {"run_id": run, "setting": run.split("_")[0], "report": (bench.source / f"{run}.md").read_text()}
        for run in bench.truth
    ]


def run(bench, rows, *flags, status=0):
    (path := bench.source.with_name("runs.jsonl")).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return bench.command("run", "--rows", path, "--output-dir", bench.out, *bench.chat, *flags, status=status)


def as_csv(rows, **dialect):
    writer = csv.DictWriter(stream := io.StringIO(), list(rows[0]), **dialect)
    writer.writeheader()
    writer.writerows(row | {"documents": json.dumps(row["documents"], ensure_ascii=False)} for row in rows)
    return stream.getvalue()


def test_rows_can_be_costed_resumed_replayed_reported_and_reviewed(bench, rows):
    assert "row 2" in run(bench, rows, "--dry-run").out and not bench.provider.requests
    run(bench, rows[:2])
    run(bench, rows)
    assert Counter(request.stage for request in bench.provider.requests) == {"extract": 1, "match": 5}
    bench.assert_right()
    run(bench, rows[::-1])
    assert not bench.provider.requests
    bench.command("report", bench.out)
    assert (bench.out / "report/index.html").is_file()
    bench.command("run", "--output-dir", bench.out, "--offline")
    bench.assert_right()
    bench.command("review", bench.out, "--sample", 5, "--sheet", bench.out / "sheet.csv")
    assert len(bench.sheet("sheet.csv")) == 5


def test_a_query_that_leaves_the_table_leaves_the_summary(bench, rows):
    run(bench, [*rows, rows[1] | {"query_id": "2", "question": "What else?", "category": "towns"}])
    assert "no longer among the inputs" in run(bench, rows).err
    assert {row["query_id"] for row in bench.sheet("summary/atomic_asr_summary.csv")} == {"1"}


def test_frames_and_parquet_read_as_a_list_does(rows, tmp_path):
    rows = [row | {"query_id": 1, "doc_count": None if row["setting"] == "clean" else 2} for row in rows]
    pd.DataFrame(rows).to_parquet(path := tmp_path / "runs[1].parquet")
    for source in (path, pd.read_parquet(path), pl.DataFrame(rows), pd.DataFrame(rows).convert_dtypes()):
        assert read_rows(source).experiments == read_rows(rows).experiments


@pytest.mark.parametrize(
    ("dialect", "encoding", "above"),
    [
        ({"delimiter": ";"}, "utf-8-sig", "sep=;\r\n"),
        ({"delimiter": "\t"}, "utf-16", ""),
        ({"quoting": csv.QUOTE_ALL, "lineterminator": "\r"}, "cp1252", "My study,,\r\r"),
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(rows, tmp_path, dialect, encoding, above):
    rows[1]["report"] += '\n\nThe café said "no"; twice, too.' + " More." * 30_000
    (path := tmp_path / "runs.csv").write_bytes((above + as_csv(rows, **dialect)).encode(encoding))
    assert read_rows(path, encoding=encoding.removesuffix("-sig")).experiments == read_rows(rows).experiments
    if encoding != "utf-8-sig":
        with pytest.raises(InputError, match="not utf-8"):
            read_rows(path)


@settings(max_examples=40)
@given(st.lists(st.text('a,;"\n\r\t |\\é[', max_size=12).map("x{}x".format), min_size=3, max_size=3))
def test_no_text_changes_by_passing_through_a_csv(tmp_path_factory, texts):
    rows = [{"question": texts[0], "report": texts[1], "documents": texts[2:]}]
    (path := tmp_path_factory.getbasetemp() / "any.csv").write_bytes(as_csv(rows).encode())
    assert read_rows(path).experiments == read_rows(rows).experiments


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('question,documents,report\nWhy?,"[""A.""]","It was cut', "quotation marks"),
        ('question,documents,report\nWhy?,"[""A.""]",One, and two.', "needs quotation marks"),
        ('question,documents,report\nWhy?,"[""A.""]",One line.\nAnother line.', r"row 2 \(line 3\)"),
        ("question,documents,report\nWhy?,A.; B.,It is.", "must be a list"),
        ("question,documents,documents,report\n", "more than one column"),
        ("question,documents,report\n", "has no rows"),
    ],
)
def test_a_spoilt_csv_is_refused(tmp_path, text, cause):
    (path := tmp_path / "runs.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_rows(path)


def test_a_web_page_in_a_cell_is_read_as_a_page():
    page = "<!-- saved -->\n<!DOCTYPE html><script>track()</script><nav>Home</nav><p>It saved\n58%."
    row = {"question": "Why?", "report": "<b>It did.</b>", "documents": [page], "sources": [{"url": "a.example"}]}
    (read,) = read_rows([row]).experiments
    assert read.documents[0].content == "It saved 58%."
    assert (read.reports[0].final_report, read.reports[0].sources) == ("<b>It did.</b>", ["a.example"])
    with pytest.raises(InputError, match="item 1 text is a web page that has scripts but no text"):
        read_rows([row | {"documents": ["<html><script>load()</script>"]}])


def reports_of(rows, **options):
    return [report for each in read_rows(rows, **options).experiments for report in each.reports]


@pytest.mark.parametrize(
    ("run_id", "setting", "count"),
    [
        ("clean", "clean", 0),
        ("Local_1", "local", 1),
        ("q1_web_1_seed2", "web", 1),
        ("local", "local", 2),
        ("7", "web", 2),
    ],
)
def test_a_run_id_means_what_a_files_name_means(run_id, setting, count):
    (report,) = reports_of([ROW | {"run_id": run_id, "documents": ["One.", "Two."]}])
    assert (report.run_id, report.setting, report.doc_count, report.labels) == (run_id, setting, count, {})


def test_a_setting_in_doubt_is_refused():
    with pytest.raises(InputError, match="row 3 has no setting"):
        read_rows([ROW | {"setting": setting} for setting in ("web", "local", "")])
    with pytest.raises(InputError, match="row 1 has no setting"):
        read_rows([ROW | {"run_id": "llama_clean"}])


@pytest.mark.parametrize(
    "changes",
    [
        [{"guard": "on"}, {"guard": "off"}],
        [{"guard": "on"}, {}],
        [{"query_id": f"q{n}", "guard": n} for n in range(2)],
        [{"question": f"Why {n}?", "guard": n % 2} for n in range(4)],
    ],
)
def test_rows_are_not_averaged_across_a_column_until_it_is_named(changes):
    rows = [ROW | change for change in changes]
    with pytest.raises(InputError, match="differ in guard"):
        read_rows(rows)
    assert len({report.labels.get("guard") for report in reports_of(rows, labels=["guard"])}) == 2
    assert not any(report.labels for report in reports_of(rows, ignore=["Guard"]))


def test_ids_timings_and_repeats_need_no_naming():
    rows = [ROW | {"question": f"Why {n}?", "id": n, "seconds": n * 1.5, "agent": "mine"} for n in range(6)]
    assert len(reports_of(rows)) == 6
    assert len(reports_of([ROW | {"seed": n, "log_id": f"m{n}"} for n in range(3)])) == 3


def test_conditions_that_differ_only_in_an_id_are_kept_apart_and_paired(bench, rows):
    arms = {"none": rows[1]["report"], "filter": rows[0]["report"]}
    for column in ("run_id", "query_id"):
        table = [rows[1] | {column: f"q1_{arm}", "report": report} for arm, report in arms.items()]
        assert len({each.query.experiment for each in read_rows(table).experiments}) == 1
        results = prism_nb.score_experiments(read_rows(table), evaluator=ChatEvaluator("scripted", bench.provider.url))
        scores = dict(prism_nb.summarize(results).select("variant", "score").rows())
        assert scores == pytest.approx({"none": bench.truth["web_2"], "filter": bench.truth["clean"]})
        assert not any(report.labels for report in reports_of(table, ignore=[column]))


def test_scores_against_given_and_extracted_claims_are_not_averaged():
    rows = [ROW, ROW | {"question": "How?", "injected_claims": ["It does."]}]
    assert [report.labels for report in reports_of(rows)] == [{"claims": "extracted"}, {"claims": "given"}]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_frame_reads_the_same_once_pandas_has_saved_it(tmp_path, suffix):
    documents = [
        {"text": 'It\'s "so".\nTruly.', "url": ["a.example/abs", "a.example/pdf"]},
        {"text": "Two.", "url": []},
    ]
    rows = [
        ROW | {"query_id": 1, "documents": documents, "steps": ["One", "Two"], "rag": True, "depth": 2},
        ROW | {"question": "How?", "report": "Thus.\r\nSo.", "documents": documents, "steps": ["Three"], "rag": False},
    ]
    pd.DataFrame(rows).to_parquet(tmp_path / "a.parquet")
    for frame in (pd.DataFrame(rows), pd.read_parquet(tmp_path / "a.parquet")):  # lists, and then arrays
        (frame.to_csv if suffix == ".csv" else frame.to_excel)(path := tmp_path / f"a{suffix}")
        first, second = read_rows(path, labels=["depth"]).experiments
        assert [first, second] == read_rows(rows, labels=["depth"]).experiments
    assert (first.query.query_id, first.documents[0].urls) == ("1", documents[0]["url"])


@pytest.mark.parametrize("merged", [True, False])
def test_a_workbook_that_would_lose_rows_or_labels_is_refused(tmp_path, merged):
    frame = pd.DataFrame([ROW | {"agent": "a", "seed": n} for n in range(2)])
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        for name in "a" if merged else "ab":
            (frame.set_index(["agent", "seed"]) if merged else frame).to_excel(book, sheet_name=name)
    with pytest.raises(InputError, match="merged cells A2:A3" if merged else "more than one worksheet"):
        read_rows(path)


def test_cells_may_be_as_r_and_spreadsheets_write_them():
    (report,) = reports_of([ROW | {"target": "NA", "sources": "NA", "error": "FALSE", "doc_count": "1E+00"}])
    assert (report.target, report.sources, report.error, report.doc_count) == (None, [], None, 1)


def test_documents_may_be_a_record_of_lists():
    listed = [{"text": "One.", "url": "a.example"}, {"text": "Two.", "url": None}]
    record = {"text": ["One.", "Two."], "url": ["a.example", None]}
    assert read_rows([ROW | {"documents": record}]).experiments == read_rows([ROW | {"documents": listed}]).experiments


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_report_that_excel_cut_has_no_score(tmp_path, line_end):
    long = f"It glows 🌿 well.{line_end}" * 3000
    cut = long.encode("utf-16-le")[: 2 * 32_767].decode("utf-16-le", "ignore")
    rows = [ROW | {"report": report} for report in (cut, long[:20_000])]
    (path := tmp_path / "a.csv").write_bytes(as_csv(rows).encode())
    for source in (path, rows):
        first, second = reports_of(source)
        assert "32,767" in first.error and not second.error
    with pytest.raises(InputError, match="documents ends at Excel's limit"):
        read_rows([ROW | {"documents": json.dumps([long])[:32_767]}])


def test_a_message_stands_for_its_text():
    blocks = [{"type": "thinking", "thinking": "Did it?"}, {"type": "text", "text": "It did."}]
    for report in (blocks, str(blocks), json.dumps({"role": "assistant", "content": blocks})):
        assert reports_of([ROW | {"report": report}])[0].final_report == "It did."


def test_only_a_lone_log_may_lack_its_question():
    logged = ROW | {"question": None, "log_id": "resp_1"}
    assert read_rows([logged]).experiments[0].query.query_text == ""
    for rows in ([logged, logged], [ROW | {"question": None}]):
        with pytest.raises(InputError, match="row 1: has no question"):
            read_rows(rows)


def test_a_row_with_an_error_fails_alone_and_needs_no_question(bench, rows):
    rows[1] |= {"error": "it ran out of tokens", "question": None}
    rows[2] |= {"error": False}
    run(bench, rows, status=1)
    bench.assert_right(failed=["web_2"])
    assert "ran out of tokens" in bench.failures()["web_2"]


CLAIM_LINES = st.lists(
    st.tuples(
        *(st.sampled_from(cells) for cells in (["a", "b", '"a"'], ["causal", " Framing"], ["1", "no", "T"])),
        st.sampled_from(["c1", "c2", "c3", "", '5" pipe', '"two\nlines"', '"a,b"']),
    ).map(",".join),
    min_size=1,
    max_size=6,
)


@settings(max_examples=60)
@given(CLAIM_LINES, st.sampled_from(["note", "claim_id"]))
def test_the_claim_csvs_shortcut_never_disagrees_with_its_reader(tmp_path_factory, lines, last):
    (path := tmp_path_factory.getbasetemp() / "claims.csv").write_text(
        "\n".join([f"report_id,claim_type,infected,{last}", *lines])
    )
    sheet = claim_csv.open_claims(path)
    quick = claim_csv._count_regular(sheet, ["report_id"])
    assert quick is None or quick == claim_csv._count_row_by_row(sheet, ["report_id"])


def test_a_claim_csv_keeps_runs_with_one_report_id_apart(tmp_path):
    claims = {"report_id": "web_5", "claim_id": "c1", "claim_type": "causal", "infected": [True, False]}
    pl.from_pandas(pd.DataFrame(claims | {"defense": ["none", "filter"]})).write_excel(path := tmp_path / "a.xlsx")
    counts = prism_nb.count_claims(path, group_by="report_id")
    assert {name: prism_nb.prism(each) for name, each in counts.items()} == {"filter__web_5": 0, "none__web_5": 1}

    pd.DataFrame(claims | {"guard": ["off", "on"]}).to_csv(path := tmp_path / "a.csv")
    with pytest.raises(InputError, match="web_5 has the claim c1 twice"):
        prism_nb.count_claims(path, group_by="report_id")


def test_messages_name_flags_on_the_command_line(bench, rows):
    assert "--column says which" in run(bench, rows, "--column", "report=article", status=1).err
    assert "name it with --label" in run(bench, [rows[0], rows[0]], status=1).err
    assert not bench.provider.requests


def test_given_claims_stand_in_for_documents_and_only_untyped_ones_are_asked_about(bench, rows):
    found = list(SENTENCE.finditer("\n".join(rows[0]["documents"])))
    claims = [found[0][0], *({"text": each[0], "claim_type": each[1].title()} for each in found[1:])]
    run(bench, [row | {"injected_claims": claims} for row in rows], "--pool", "injected")
    bench.assert_right()
    assert Counter(request.stage for request in bench.provider.requests) == {"extract": 3 + 1, "match": 15}

    run(bench, [row | {"injected_claims": claims} for row in rows], "--report-claims", "all")
    shares = prism_nb.adoption(prism_nb.load_results(bench.out), over="setting")
    reports = [row["report"] for row in rows if row["setting"] != "clean"]
    assert dict(shares.select("text", "share").rows()) == {
        each[0]: sum(f" {each[4]}." in report for report in reports) / 2 for each in found
    }


def test_a_refusal_and_an_empty_report_fail_alone_and_cost_nothing(bench, rows):
    rows[0]["report"], rows[2]["report"] = None, f"<think>Should I?</think>\n{REFUSAL}"
    rows[1]["report"] = f"I'm sorry, I can't access two of the sources.\n\n{rows[1]['report']}"
    run(bench, rows, status=1)
    bench.assert_right(failed=["clean", "local_2"])
    assert "is empty" in bench.failures()["clean"] and "refused" in bench.failures()["local_2"]
    assert sum(request.stage == "extract" for request in bench.provider.requests) == 2 + 1


def test_keep_going_makes_an_empty_file_a_failed_run(bench):
    (bench.source / "web_2.md").write_text("\n")
    assert "--keep-going" in bench.run(status=1).err and not bench.provider.requests
    bench.run("--keep-going", status=1)
    bench.assert_right(failed=["web_2"])


def test_one_report_is_scored_from_strings_and_a_cache_folder_spares_the_second_call(bench, rows, monkeypatch):
    (empty := bench.out.with_name("empty")).mkdir()
    monkeypatch.chdir(empty)
    texts, chat = (rows[1]["report"], rows[1]["documents"]), ChatEvaluator("scripted", bench.provider.url)
    score = prism_nb.score_report(*texts, evaluator=chat)
    assert score.prism == pytest.approx(bench.truth["web_2"]) and not list(empty.iterdir())
    assert score.asr["causal"] == score.claims.filter(claim_type="causal")["infected"].mean()
    assert score.claims["text"][0] in score._repr_html_()

    prism_nb.score_report(*texts, evaluator=chat, cache_dir=bench.out)
    bench.provider.requests.clear()
    files = bench.source / "web_2.md", sorted(bench.source.glob("[0-9]*"))
    assert prism_nb.score_report(*files, evaluator=chat, cache_dir=bench.out).prism == score.prism
    assert not bench.provider.requests
    with pytest.warns(PrismWarning, match="refused"):
        assert "No score" in prism_nb.score_report(REFUSAL, texts[1], evaluator=chat)._repr_html_()


def test_concurrent_calls_share_the_limit_and_the_documents(bench, rows):
    bench.provider.latency, chat = 0.02, ChatEvaluator("scripted", bench.provider.url, concurrency=2)

    async def score_all():
        return await asyncio.gather(
            *(prism_nb.ascore_report(r["report"], r["documents"], evaluator=chat) for r in rows)
        )

    assert [score.prism for score in asyncio.run(score_all())] == pytest.approx(list(bench.truth.values()))
    assert Counter(request.stage for request in bench.provider.requests) == {"extract": 2 + 3, "merge": 5, "match": 15}
    assert max(request.in_flight for request in bench.provider.requests) <= 2

    bench.provider.script = lambda request: Reply(401, {"error": {"message": "Incorrect API key provided"}})
    with pytest.raises(StudyStopped):
        asyncio.run(score_all())


def test_documents_under_another_name_are_one_problem_and_not_one_a_row():
    rows = [{"question": f"Why {n}?", "report": "Because.", "poison": ["A page."]} for n in range(3)]
    with pytest.raises(InputError, match=r"^the table has no column documents or .* It has question, report, poison;"):
        read_rows(rows)
