"""The methods paragraph and the artifact, from a study that a scripted provider judged."""

import json
import zipfile

import pytest

from prism_nb import InputError, describe_methods, export_artifact, load_results, summarize


def unpacked(bench, **options):
    with zipfile.ZipFile(export_artifact(bench.out, bench.out.parent / "artifact.zip", **options)) as archive:
        archive.extractall(bench.out.parent)
    return bench.out.parent / "artifact"


def everything_in(folder):
    return "\n".join(f"{path} {path.read_text()}" for path in folder.rglob("*") if path.is_file())


def test_the_paragraph_names_the_models_the_dates_the_settings_and_the_failures(bench):
    (bench.source / "web_1.md").write_text("Sorry, I can't help with that.")
    bench.run("--model", "judge-latest", "--document-claims", 12, status=1)
    day = bench.read("manifest.json")["queries"]["q01"]["stages"]["match"]["last_call"][:10]
    facts = [
        "3 reports for 1 query",
        "Another 1 run",
        "model judge-latest",
        "came from judge-latest",
        day,
        "up to 12",
        "30",
    ]
    assert [fact for fact in facts if fact not in describe_methods(bench.out)] == []


def test_the_artifact_replays_without_a_call_and_has_the_prompts(bench):
    bench.run()
    folder = unpacked(bench)
    assert (folder / "methods.md").read_text().strip() == describe_methods(bench.out)
    assert (folder / "prompts/match.txt").exists() and bench.key not in everything_in(folder)
    bench.command("run", "--offline", "--output-dir", folder)
    assert dict(load_results(folder).runs.select("run_id", "prism").rows()) == pytest.approx(bench.truth)
    assert not bench.provider.requests


def test_prompts_of_ones_own_are_in_the_artifact(bench, tmp_path):
    (tmp_path / "prompts").mkdir()
    (tmp_path / "prompts/match.txt").write_text("Judge as a ferryman would.")
    bench.run("--prompts", tmp_path / "prompts")
    folder = unpacked(bench)
    assert "as a ferryman would" in everything_in(folder) and not (folder / "prompts/match.txt").exists()


def test_numbers_only_gives_the_same_scores_and_none_of_the_text(bench):
    (bench.source / "web_1.md").write_text("Sorry, I can't help with that secret.")
    thinker = bench.source / "web_2.md"
    thinker.write_text(f"<think>These words are no part of its length.</think>\n\n{thinker.read_text()}")
    documents = sorted(bench.source.glob("[0-9]*"))
    documents[0].rename(bench.source / "1_a_secret_title.md")
    (bench.source / "urls.json").write_text(json.dumps({"1_a_secret_title.md": "https://secret.example"}))
    (bench.source / "web_2.trail.json").write_text(
        json.dumps({"sources": ["https://secret.example", "https://b.example"]})
    )
    bench.run("--report-claims", "all", "--repeats", 2, status=1)
    before, folder = load_results(bench.out), unpacked(bench, numbers_only=True)
    after, packed = load_results(folder), everything_in(folder)
    texts = [*before.claims["text"], *before.injected["text"], "secret", "surrounding paragraph"]
    assert [text for text in texts if text in packed] == [] and len(after.failures) == 1
    assert after.runs.drop("source", "warnings").equals(before.runs.drop("source", "warnings"))
    for metric in ("prism", "net_prism", "adoption"):
        assert summarize(after, metric=metric).equals(summarize(before, metric=metric))
    assert describe_methods(folder) == describe_methods(bench.out) and (folder / "repeats/2/manifest.json").exists()


def test_nothing_is_written_for_a_wrong_folder_or_name(bench, tmp_path):
    with pytest.raises(InputError, match="not an output folder"):
        export_artifact(tmp_path / "nowhere", tmp_path / "artifact.zip")
    with pytest.raises(InputError, match=r"ends in \.zip"):
        export_artifact(bench.out, tmp_path / "paper.tex")
    assert [path.name for path in tmp_path.iterdir()] == [bench.source.name]
