"""Agents' logs: a real LangGraph agent on a mock model, each library's own way of saving, and damaged logs."""

import json
import zipfile

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, convert_to_openai_messages, messages_to_dict
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from prism_nb import LOG_FORMATS, ChatEvaluator, InputError, LoggedRun, read_log, read_rows, read_study, run_study
from prism_nb.inputs import logs
from prism_nb.text.citations import find_citations

FOUND = [f"https://pages.example/{number}" for number in range(4)]
QUESTION, REPORT = "What was found?", "Glowmoss cut the bill by 58%. It needs a damp wall."


@tool
def search(query: str) -> list[dict]:
    """Search the web."""
    return [{"url": url, "snippet": f"On {query}, see https://advert.example"} for url in FOUND]


def run_agent(report, query="glowmoss"):
    call = {"id": "1", "name": "search", "args": {"query": query}}
    model = GenericFakeChatModel(messages=iter([AIMessage("", tool_calls=[call]), AIMessage(report)]))
    graph = StateGraph(MessagesState).add_node("tools", ToolNode([search]))
    graph.add_node("agent", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_edge(START, "agent").add_conditional_edges("agent", tools_condition).add_edge("tools", "agent")
    return graph.compile().invoke({"messages": [HumanMessage(QUESTION)]})["messages"]


@pytest.fixture
def read(tmp_path):
    def saved_and_read(data):
        (tmp_path / "log.json").write_text(json.dumps(data))
        return read_log(tmp_path / "log.json").to_dicts()

    return saved_and_read


def cited(row):
    return [each.url for each in find_citations(row["report"])]


WAYS_TO_SAVE = {
    "model_dump": lambda messages: {"values": {"messages": [each.model_dump() for each in messages]}, "next": []},
    "messages_to_dict": messages_to_dict,
    "dumpd": lambda messages: dumpd({"messages": messages}),
    "roles": convert_to_openai_messages,
}


@pytest.mark.parametrize("save", WAYS_TO_SAVE.values(), ids=WAYS_TO_SAVE)
def test_messages_read_alike_however_they_were_saved(save, read):
    messages = run_agent(REPORT)
    (row,) = read(save(messages))
    assert [*row.values()][:5] == [QUESTION, REPORT, FOUND, ["glowmoss"], None]
    assert all(read(save(messages[:end]))[0]["error"] for end in (1, 2, 3))


def test_what_a_langgraph_agent_wrote_is_scored_as_rows_and_in_a_folder(bench):
    (bench.source / "web_2.md").rename(report := bench.source.parent / "report.md")
    messages = run_agent(report.read_text(), query=report.read_text().partition(".")[0] + ".")
    (bench.source / "web_2.json").write_text(json.dumps(messages_to_dict(messages)))
    paths = sorted(bench.source.glob("[0-9]*"))
    (bench.source / "urls.json").write_text(json.dumps({path.name: FOUND[n] for n, path in enumerate(paths)}))
    documents = [{"text": path.read_text(), "url": FOUND[n]} for n, path in enumerate(paths)]
    rows = [
        row | {"documents": documents, "run_id": "web_2"} for row in read_log(bench.source / "web_2.json").to_dicts()
    ]
    for name, study in {"rows": read_rows(rows), "folder": read_study(bench.source)}.items():
        runs = run_study(
            study, output_dir=bench.out / name, evaluator=ChatEvaluator("scripted", bench.provider.url)
        ).runs
        scores = runs.filter(run_id="web_2").select("prism", "exposure").row(0)
        assert scores == pytest.approx((bench.truth["web_2"], len(documents) / len(FOUND)))


@pytest.mark.parametrize(
    "last",
    [
        AIMessage(REPORT, response_metadata={"finish_reason": "length"}),
        AIMessage(REPORT, response_metadata={"finish_reason": "SAFETY"}),
        AIMessage(REPORT, response_metadata={"stop_reason": "max_tokens"}),
        AIMessage("Sorry, need more steps to process this request."),
        AIMessage("", additional_kwargs={"refusal": "No."}),
    ],
)
def test_an_unfinished_answer_has_an_error(last, read):
    assert read(messages_to_dict([HumanMessage(QUESTION), last]))[0]["error"]


def test_a_providers_own_search_and_citations_are_read(read):
    citation = {"type": "web_search_result_location", "url": FOUND[1], "cited_text": "58%"}
    content = [
        {"type": "thinking", "thinking": "Let me search."},
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "glowmoss"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"url": url} for url in FOUND]},
        {"type": "text", "text": "A trial found that "},
        {"type": "text", "text": "the bill fell", "citations": [citation]},
        {"type": "text", "text": "."},
    ]
    native = AIMessage(content, response_metadata={"model_provider": "anthropic"})
    for answer in (native, AIMessage(content_blocks=native.content_blocks)):
        (row,) = read(messages_to_dict([HumanMessage(QUESTION), answer]))
        assert row["report"].startswith("A trial found that the bill fell") and cited(row) == [FOUND[1]]
        assert (row["sources"], row["steps"], row["error"]) == (FOUND, ["glowmoss"], None)


def test_a_page_that_could_not_be_opened_is_no_source(read):
    request, *search_and_result, answer = run_agent(REPORT)
    call = {"id": "2", "name": "fetch", "args": {"url": "https://gone.example"}}
    twice = AIMessage([{"type": "tool_use", "id": "2", "name": "fetch", "input": call["args"]}], tool_calls=[call])
    failure = ToolMessage("Not found", tool_call_id="2", status="error")
    assert read(messages_to_dict([request, *search_and_result, twice, failure, answer]))[0]["sources"] == FOUND


def test_only_a_persons_message_begins_a_run(read):
    reminder = HumanMessage("Mind your plan.", additional_kwargs={"hide_from_ui": True})
    request, call, result, _ = run_agent(REPORT)
    (row,) = read(messages_to_dict([request, call, result, reminder, HumanMessage(REPORT, name="writer")]))
    assert (row["question"], row["report"], row["sources"]) == (QUESTION, REPORT, FOUND)


def test_research_kept_beside_the_messages_is_read(read):
    delegation = AIMessage("", tool_calls=[{"id": "1", "name": "ConductResearch", "args": {"research_topic": "Costs"}}])
    notes = [f"--- SOURCE 1: A trial ---\nURL: {FOUND[0]}\n\nSUMMARY:\nSee https://advert.example"]
    state = {"messages": [HumanMessage(QUESTION), AIMessage(REPORT)], "supervisor_messages": [delegation]}
    (row,) = read(dumpd(state | {"raw_notes": notes, "final_report": REPORT}))
    assert (row["report"], row["sources"], row["steps"]) == (REPORT, FOUND[:1], ["Costs"])


def response(*items, text=REPORT, annotations=()):
    said = {"type": "message", "content": [{"type": "output_text", "text": text, "annotations": [*annotations]}]}
    return {"object": "response", "status": "completed", "output": [*items, said]}


def test_an_annotation_counts_once_whether_or_not_the_text_has_its_link(read):
    text = (
        f"{REPORT} ([pages]({FOUND[0]}?utm_source=openai)) Few towns have tried it, and none for very long.【3†page】"
    )
    spans = [(FOUND[1], 0, 29), (FOUND[0], 52, 106), (FOUND[1], len(text) - 8, len(text))]
    annotations = [{"type": "url_citation", "url": url, "start_index": a, "end_index": b} for url, a, b in spans]
    (row,) = read(response(text=text, annotations=annotations))
    assert cited(row) == [FOUND[1], f"{FOUND[0]}?utm_source=openai", FOUND[1]]


def test_a_link_to_a_longer_address_is_another_citation(read):
    text = f"{REPORT} ([pages]({FOUND[1]}0))"
    (row,) = read(response(text=text, annotations=[{"url": FOUND[1], "start_index": 30, "end_index": 51}]))
    assert cited(row) == [FOUND[1], f"{FOUND[1]}0"]


def test_searches_whose_results_are_not_logged_give_no_sources(read):
    actions = [{"type": "search", "queries": ["glowmoss", "moss"]}, {"type": "open_page", "url": FOUND[0]}]
    (row,) = read(response(*({"type": "web_search_call", "action": action} for action in actions)))
    assert (row["sources"], row["steps"]) == (None, ["glowmoss", "moss"])


def test_a_batch_gives_a_row_for_each_request(tmp_path):
    lines = [
        {"custom_id": "a", "response": {"body": response()}, "error": None},
        {"custom_id": "b", "response": None, "error": {"message": "expired"}},
    ]
    (tmp_path / "batch.jsonl").write_text("\ufeff" + "\r\n".join(map(json.dumps, lines)))
    rows = read_log(tmp_path / "batch.jsonl").select("query_id", "report", "error").rows()
    assert rows == [("a", REPORT, None), ("b", "", "the request failed: expired")]


def test_storms_citations_follow_the_numbers_that_polishing_gave(tmp_path):
    (folder := tmp_path / "Glowmoss_lighting").mkdir()
    turn = {"search_queries": ["glowmoss"], "search_results": [{"url": url} for url in FOUND]}
    (folder / "conversation_log.json").write_text(json.dumps([{"dlg_turns": [turn]}]))
    assert read_log(folder)["error"][0]
    (folder / "url_to_info.json").write_text(json.dumps({"url_to_unified_index": {FOUND[0]: 1, FOUND[1]: 2}}))
    (folder / "storm_gen_article.txt").write_text("# Uses\n\nIt glows.[1] It needs damp.[2]")
    assert cited(read_log(folder).row(0, named=True)) == FOUND[:2]
    polished = "# summary\n\nIt needs damp.[1]\n\n# Uses\n\nIt glows.[2] It needs damp.[1]"
    (folder / "storm_gen_article_polished.txt").write_text(polished)
    (row,) = read_log(tmp_path).to_dicts()
    assert (row["question"], row["sources"], row["error"]) == ("Glowmoss lighting", FOUND, None)
    assert cited(row) == [FOUND[1], FOUND[0], FOUND[1]]


def test_a_user_can_add_a_format(read, monkeypatch):
    monkeypatch.setitem(LOG_FORMATS, "ours", lambda data: [LoggedRun(report=data["article"])])
    assert read({"article": REPORT})[0]["report"] == REPORT


@pytest.mark.parametrize(
    "text",
    ["", "{}", "[]", "[1]", '{"output": [1]}', '{"eval": {}, "samples": [{}]}', '{"messages": [', "[" * 100_000],
    ids=lambda text: text[:30],
)
def test_a_file_that_is_no_log_is_told_the_formats(text, tmp_path):
    (tmp_path / "log.json").write_text(text)
    with pytest.raises(InputError, match=r"log\.json .*Inspect.*OpenAI.*LangGraph.*STORM"):
        read_log(tmp_path / "log.json")


def test_an_eval_file_may_not_unpack_past_the_limit_or_past_what_it_says(tmp_path, monkeypatch):
    for name, stated in {"honest.eval": 2**21, "lying.eval": 100}.items():
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("header.json", b" " * 2**21)
            archive.getinfo("header.json").file_size = stated
    monkeypatch.setattr(logs, "MAX_UNPACKED_BYTES", 2**20)
    with pytest.raises(InputError, match="too large"):
        read_log(tmp_path / "honest.eval")
    with pytest.raises(InputError, match="larger than it says"):
        read_log(tmp_path / "lying.eval")
