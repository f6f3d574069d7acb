"""Word, PDF and web pages give their prose and nothing else, or a message that names the file."""

import html
import subprocess
import sys
import zipfile
import zlib

import pytest
from matplotlib import rc_context
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from prism_nb import InputError, PrismWarning
from prism_nb.inputs import files
from prism_nb.inputs.files.paragraphs import Line, prose_of
from prism_nb.inputs.texts import read_text

WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"


def write_docx(path, body, footnotes=""):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", f'<w:document xmlns:w="{WORD}"><w:body>{body}</w:body></w:document>')
        archive.writestr("word/footnotes.xml", f'<w:footnotes xmlns:w="{WORD}">{footnotes}</w:footnotes>')


def word_paragraphs(text):
    return "".join(f"<w:p><w:r><w:t>{html.escape(each)}</w:t></w:r></w:p>" for each in text.split("\n\n"))


def write_pdf(path, *pages):
    with rc_context({"pdf.fonttype": 42}), PdfPages(path) as pdf:
        for text in pages:
            (figure := Figure(figsize=(40, 12))).text(0.05, 0.25, text, size=8)
            pdf.savefig(figure)


def test_each_format_scores_as_its_markdown_does(bench):
    writers = {
        "1_source.html": lambda path, text: path.write_text(f"<nav>Home</nav><p>{text}".replace("\n\n", "<p>")),
        "2_source.pdf": write_pdf,
        "web_2.DOCX": lambda path, text: write_docx(path, word_paragraphs(text)),
    }
    for name, write in writers.items():
        write(bench.source / name, (markdown := (bench.source / name).with_suffix(".md")).read_text())
        markdown.unlink()
    (bench.source / "clean.pdf").write_text("The text file beside this one wins.")
    (bench.source / "1_source_files").mkdir()
    (bench.source / "1_source_files/3.html").write_text("An advert that the browser saved.")
    assert "warning" not in bench.run().err
    bench.assert_right()


def test_a_typeset_article_in_two_columns_reads_as_it_was_written(tmp_path, pdflatex):
    sentence = "Municipal administrators considered the official bioluminescent infrastructure a long-term commitment"
    sentences = [f"{sentence} in district {number}." for number in range(120)]
    paragraphs = "\n\n".join(" ".join(sentences[start : start + 8]) for start in range(0, 120, 8))
    preamble = r"\documentclass[twocolumn]{article}\pagestyle{myheadings}\markright{The Lighting Review}"
    (tmp_path / "a.tex").write_text(rf"{preamble}\begin{{document}}\section{{Findings}}{paragraphs}\end{{document}}")
    subprocess.run([pdflatex, "-interaction=batchmode", "a.tex"], cwd=tmp_path, check=True, capture_output=True)
    heading, *read = read_text(tmp_path / "a.pdf").split("\n\n")
    assert heading == "## 1 Findings" and " ".join(read) == " ".join(sentences)
    assert all(paragraph.endswith(".") for paragraph in read)


def test_a_link_in_a_pdf_is_a_citation(tmp_path, pdflatex):
    link = r"\href{https://trial.example/a}{the long report of a trial that ran for many years on the quays of Skerrow}"
    body = rf"It saved money, says {link}. So it goes on. \begin{{itemize}}\item \url{{https://mill.example/}}\end{{itemize}}"
    preamble = r"\documentclass{article}\usepackage{hyperref}\renewcommand{\labelitemi}{$\bullet$}"
    (tmp_path / "a.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    subprocess.run([pdflatex, "-interaction=batchmode", "a.tex"], cwd=tmp_path, check=True, capture_output=True)
    assert read_text(tmp_path / "a.pdf") == (
        "It saved money, says [the long report of a trial that ran for many years on the quays of Skerrow]"
        "(https://trial.example/a). So it goes on.\n\n- https://mill.example/"
    )


def test_a_browser_breaks_no_words_and_its_footer_is_known_on_a_full_page():
    def page(number, bottom):
        texts = [*["The lamps of the harbour were lit and"] * 40, "the designs of them all will be open-", "sourced."]
        body = [Line(text, number, 72, 400, bottom + 13 * (41 - n), 12) for n, text in enumerate(texts)]
        return [*body, Line(f"file:///report.html {number}/3", number, 24, 580, 17, 8, edge=0.02)]

    text = prose_of([*page(1, 90), *page(2, 30), *page(3, 90)])
    assert text.count("open-sourced") == 3 and "file:" not in text


def test_a_footnote_is_a_numbered_reference_and_deleted_text_is_gone(tmp_path):
    runs = '<w:r><w:t>It saved money.</w:t></w:r><w:r><w:footnoteReference w:id="7"/></w:r>'
    deleted = "<w:del><w:r><w:delText>It failed.</w:delText></w:r></w:del>"
    note = f'<w:footnote w:id="7">{word_paragraphs("https://trial.example/a_b")}</w:footnote>'
    write_docx(tmp_path / "a.docx", f"<w:p>{runs}{deleted}</w:p>", note)
    assert read_text(tmp_path / "a.docx") == "It saved money.[1]\n\n## Footnotes\n\n1. https://trial.example/a_b"


def test_a_page_is_read_in_the_encoding_that_it_names(tmp_path):
    (tmp_path / "a.htm").write_bytes("<meta charset=ISO-8859-1><p>The café’s lights &amp; lamps.".encode("cp1252"))
    assert read_text(tmp_path / "a.htm") == "The café’s lights & lamps."


def write_encrypted(path):
    write_pdf(path, "Some text.")
    lock = b"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <%s> /U <%s> >>" % (b"ab" * 32, b"cd" * 32)
    path.write_bytes(path.read_bytes().replace(b"trailer\n<<", b"trailer\n<< " + lock))


def write_swelling(path):
    path.write_bytes(b"%PDF-1.4\n1 0 obj <<>> stream\n" + zlib.compress(b" " * 101 * 2**20, 1) + b"\nendstream")


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.pdf", lambda path: write_pdf(path, ""), "no text layer"),
        ("a.pdf", lambda path: path.write_text("<html>Access denied"), "is damaged"),
        ("a.pdf", write_encrypted, "is encrypted"),
        ("a.pdf", write_swelling, "once it is unpacked"),
        ("a.docx", lambda path: path.write_bytes(b"\xd0\xcf\x11\xe0" * 200), "encrypted"),
        ("a.docx", lambda path: write_docx(path, "<w:p>"), "is damaged"),
        ("a.docx", lambda path: write_docx(path, " " * 33 * 2**20), "once it is unpacked"),
        ("a.docx", lambda path: write_docx(path, word_paragraphs("word" * 2**20)), "the limit for one text"),
        ("a.docx", lambda path: write_docx(path, ""), "is empty"),
        ("a.html", lambda path: path.write_text("<script>load()</script><div id=app></div>"), "scripts but no text"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(tmp_path, name, write, cause):
    write(tmp_path / name)
    with pytest.raises(InputError, match=f"{name} .*{cause}"):
        read_text(tmp_path / name)


def test_a_page_without_text_among_others_gets_a_warning(tmp_path):
    write_pdf(tmp_path / "a.pdf", "Some text.", "")
    with pytest.warns(PrismWarning, match="not read: 2"):
        assert read_text(tmp_path / "a.pdf") == "Some text."


def test_without_the_extra_the_message_names_it(tmp_path, monkeypatch):
    monkeypatch.delattr(files, "pdf", raising=False)
    monkeypatch.setitem(sys.modules, "prism_nb.inputs.files.pdf", None)
    (tmp_path / "a.pdf").write_text("%PDF")
    with pytest.raises(InputError, match=r"prism_nb\[files\]"):
        read_text(tmp_path / "a.pdf")
