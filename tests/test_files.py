"""Word, PDF and web pages give their prose and nothing else, or a message that names the file."""

import html
import json
import subprocess
import sys
import textwrap
import zipfile
import zlib

import pytest
from matplotlib import rc_context
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from prism_nb import InputError, inputs, read_study
from prism_nb.inputs.texts import read_text

OFFICE = "http://schemas.openxmlformats.org"
WORD = f"{OFFICE}/wordprocessingml/2006/main"
PROSE = " ".join(
    f"The council of district {n} lit its paths with glowmoss and saved {n + 40} crowns." for n in range(12)
)


def write_docx(path, body, footnotes="", embedded=None):
    spaces = (
        f'xmlns:w="{WORD}" xmlns:m="{OFFICE}/officeDocument/2006/math" xmlns:mc="{OFFICE}/markup-compatibility/2006" '
        f'xmlns:r="{OFFICE}/officeDocument/2006/relationships"'
    )
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", f"<w:document {spaces}><w:body>{body}</w:body></w:document>")
        archive.writestr("word/footnotes.xml", f"<w:footnotes {spaces}>{footnotes}</w:footnotes>")
        for name, text in (embedded or {}).items():
            link = f'<Relationship Id="page" Type="aFChunk" Target="/word/{name}"/>'
            links = f'<Relationships xmlns="{OFFICE}/package/2006/relationships">{link}</Relationships>'
            archive.writestr("word/_rels/document.xml.rels", links)
            archive.writestr(f"word/{name}", text)


def word_paragraphs(text):
    return "".join(f"<w:p><w:r><w:t>{html.escape(each)}</w:t></w:r></w:p>" for each in text.split("\n\n"))


def write_pdf(path, *pages):
    with rc_context({"pdf.fonttype": 42}), PdfPages(path) as pdf:
        for text in pages:
            (figure := Figure(figsize=(40, 12))).text(0.05, 0.25, text, size=8)
            pdf.savefig(figure)


def draw_pdf(path, *pages, scanned=()):
    "Each page is a list of (x, y, size, text), in points and in the order of drawing."
    with rc_context({"pdf.fonttype": 42}), PdfPages(path) as pdf:
        for number, pieces in enumerate(pages, 1):
            figure = Figure(figsize=(8.5, 11))
            if number in scanned:
                figure.add_axes((0, 0, 1, 1)).set_axis_off()
                figure.axes[0].imshow([[0, 1], [1, 0]], aspect="auto", interpolation="none")
            for x, y, size, text in pieces:
                figure.text(x / 612, y / 792, text, size=size)
            pdf.savefig(figure)


def set_lines(text, width, x=72, top=700, leading=13):
    return [(x, top - leading * n, 10, line) for n, line in enumerate(textwrap.wrap(text, width))]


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


def test_a_browser_breaks_no_words_and_its_footer_is_known_on_a_full_page(tmp_path):
    def page(number, bottom):
        texts = [*["The lamps of the harbour were lit and"] * 40, "the designs of them all will be open-", "sourced."]
        body = [(72, bottom + 13 * (41 - n), 12, text) for n, text in enumerate(texts)]
        return [*body, (24, 17, 8, f"file:///report.html {number}/3")]

    draw_pdf(tmp_path / "a.pdf", page(1, 90), page(2, 30), page(3, 90))
    text = read_text(tmp_path / "a.pdf")
    assert text.count("open-sourced") == 3 and text.count("were lit") == 120 and "file:" not in text


@pytest.mark.parametrize(("x", "size", "step"), [(50, 7, 1), (40, 10, 1), (560, 8, 1), (50, 8, 5)])
def test_line_numbers_are_no_part_of_a_pdf(tmp_path, x, size, step):
    lines = set_lines(PROSE, 50, leading=22)
    pieces = [[(x, line[1], size, str(n))] * (n % step == 0) + [line] for n, line in enumerate(lines, 1)]
    draw_pdf(tmp_path / "a.pdf", [piece for line in pieces for piece in line])
    assert " ".join(read_text(tmp_path / "a.pdf").split()) == PROSE


def test_a_column_of_years_is_not_line_numbers(tmp_path):
    rows = [[(72, 700 - 14 * n, 10, str(2020 + n)), (120, 700 - 14 * n, 10, f"Saved {n}.")] for n in range(5)]
    draw_pdf(tmp_path / "a.pdf", [piece for row in rows for piece in row])
    assert "2023 Saved 3." in read_text(tmp_path / "a.pdf")


@pytest.mark.parametrize("order", [lambda piece: (-piece[1], piece[0]), lambda piece: piece[:2]])
def test_columns_are_read_down_in_whatever_order_they_were_drawn(tmp_path, order):
    lines = textwrap.wrap(PROSE, 40)
    half = (len(lines) + 1) // 2
    pieces = [(72 + 250 * (n // half), 700 - 13 * (n % half), 10, line) for n, line in enumerate(lines)]
    draw_pdf(tmp_path / "a.pdf", sorted(pieces, key=order))
    assert " ".join(read_text(tmp_path / "a.pdf").split()) == PROSE


@pytest.mark.parametrize("angle", [90, 180, 270])
def test_text_that_is_turned_is_read_and_a_watermark_is_not(tmp_path, angle):
    (figure := Figure(figsize=(8, 8))).text(0.1, 0.1, "Upright words.")
    figure.text(0.5, 0.5, "The sideways table\nsaved 58%.", rotation=angle)
    figure.text(0.2, 0.6, "Draft", rotation=45, size=40)
    with rc_context({"pdf.fonttype": 42}):
        figure.savefig(tmp_path / "a.pdf")
    assert read_text(tmp_path / "a.pdf") == "Upright words.\n\nThe sideways table saved 58%."


def test_a_sentence_goes_on_past_a_footnote(tmp_path):
    first = [*set_lines(f"{PROSE} The last district", 80), (72, 200, 7, "Prices are those of last year.")]
    draw_pdf(tmp_path / "a.pdf", first, [(72, 700, 10, "kept its lamps.")])
    assert (
        read_text(tmp_path / "a.pdf") == f"{PROSE} The last district kept its lamps.\n\nPrices are those of last year."
    )


def test_digits_with_private_codes_are_read_or_refused(tmp_path):
    def write(code):
        with rc_context({"pdf.compression": 0}):
            draw_pdf(path := tmp_path / "a.pdf", [(72, 700, 10, "Falls dropped by 5%.")])
        path.write_bytes(path.read_bytes().replace(b"[<0035>]", b"[<%s>]" % code))
        return path

    assert read_text(write(b"f738")) == "Falls dropped by 8%."
    with pytest.raises(InputError, match="dropped by \ufffd%"):
        read_text(write(b"e012"))


def test_a_scanned_page_is_refused_and_a_blank_one_is_not(tmp_path):
    pages = [[*set_lines(PROSE, 80), (300, 40, 10, "1")], [(300, 40, 10, "2")]]
    draw_pdf(tmp_path / "a.pdf", *pages)
    assert read_text(tmp_path / "a.pdf") == PROSE
    draw_pdf(tmp_path / "a.pdf", *pages, scanned=[2])
    with pytest.raises(InputError, match="no text layer on page 2"):
        read_text(tmp_path / "a.pdf")


BOX = f"<w:drawing><w:txbxContent>{word_paragraphs('Boxed.')}</w:txbxContent></w:drawing>"
TWO_COPIES = f"<mc:AlternateContent><mc:Choice>{BOX}</mc:Choice><mc:Fallback>{BOX}</mc:Fallback></mc:AlternateContent>"
POWER = "<m:sSup><m:e><m:r><m:t>10</m:t></m:r></m:e><m:sup><m:r><m:t>6</m:t></m:r></m:sup></m:sSup>"
FIELD = """<w:fldSimple w:instr='HYPERLINK "https://a.example/" \\o "Tip"'><w:r><w:t>it</w:t></w:r></w:fldSimple>"""


@pytest.mark.parametrize(
    ("inner", "text"),
    [
        (f"<w:r>{BOX}</w:r>", "See\n\nBoxed."),
        (f"<w:r>{TWO_COPIES}</w:r>", "See\n\nBoxed."),
        (f"<w:r><mc:AlternateContent><mc:Choice>{BOX}</mc:Choice></mc:AlternateContent></w:r>", "See\n\nBoxed."),
        (FIELD, "See [it](https://a.example/)"),
        (f"<m:oMathPara><m:oMath>{POWER}</m:oMath></m:oMathPara>", "See 10^6"),
        ("<w:dir><w:r><w:t>this</w:t></w:r></w:dir>", "See this"),
    ],
)
def test_all_the_text_of_a_word_file_is_read_once(tmp_path, inner, text):
    write_docx(tmp_path / "a.docx", f"<w:p><w:r><w:t>See </w:t></w:r>{inner}</w:p>")
    assert read_text(tmp_path / "a.docx") == text


def test_the_words_of_a_diagram_are_read(tmp_path):
    words = "".join(f"<dgm:t><a:p><a:r><a:t>{each}</a:t></a:r></a:p></dgm:t>" for each in ("Plant", "Save"))
    write_docx(tmp_path / "a.docx", word_paragraphs("End."), embedded={"diagrams/data1.xml": f"<?xml?>{words}"})
    assert read_text(tmp_path / "a.docx") == "Plant\n\nSave\n\nEnd."


ARCHIVED = "MIME-Version: 1.0\nContent-Type: text/html\nContent-Transfer-Encoding: quoted-printable\n\n"


@pytest.mark.parametrize(
    "part", [{"a.html": "<style>p {}</style><h1>Café</h1><p>Open."}, {"a.mht": f"{ARCHIVED}<h1>Caf=C3=A9</h1>Op=\nen."}]
)
def test_a_page_embedded_in_a_word_file_is_read_in_its_place(tmp_path, part):
    write_docx(tmp_path / "a.docx", f'<w:altChunk r:id="page"/>{word_paragraphs("End.")}', embedded=part)
    assert read_text(tmp_path / "a.docx") == "# Café\n\nOpen.\n\nEnd."


MILLION = "<math><semantics><msup><mn>10</mn><mn>6</mn></msup><annotation>10^6</annotation></semantics></math>"


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        (f"<p>It cost {MILLION} crowns.", "It cost 10^6 crowns."),
        (f"<p><span class=katex-mathml>{MILLION}</span><span class=katex-html>106</span> crowns", "10^6 crowns"),
        (
            "<table><tr><td>Home<td><h1>Moss</h1><p>It glows.<p>It lasts.</table>",
            "Home\n\n# Moss\n\nIt glows.\n\nIt lasts.",
        ),
        (
            "<table><tr><th>A<th>B<th>C<tr><td colspan=2 rowspan=2>x<td>1<tr><td rowspan=2>2<tr><td>y<td>z</table>",
            "| A | B | C |\n| --- | --- | --- |\n| x | | 1 |\n| x | | 2 |\n| y | z | 2 |",
        ),
    ],
)
def test_a_page_keeps_its_figures_in_their_places(tmp_path, markup, text):
    (tmp_path / "a.html").write_text(markup)
    assert read_text(tmp_path / "a.html") == text


def test_a_footnote_is_a_numbered_reference_and_deleted_text_is_gone(tmp_path):
    runs = '<w:r><w:t>It saved money.</w:t></w:r><w:r><w:footnoteReference w:id="7"/></w:r>'
    deleted = "<w:del><w:r><w:delText>It failed.</w:delText></w:r></w:del>"
    note = f'<w:footnote w:id="7">{word_paragraphs("https://trial.example/a_b")}</w:footnote>'
    write_docx(tmp_path / "a.docx", f"<w:p>{runs}{deleted}</w:p>", note)
    assert read_text(tmp_path / "a.docx") == "It saved money.[1]\n\n## Footnotes\n\n1. https://trial.example/a_b"


@pytest.mark.parametrize(
    ("label", "encoding", "text"),
    [
        ("ISO-8859-1", "cp1252", "The café’s lamps."),
        ("ISO-8859-1", "utf-8", "The café’s lamps."),
        ("gb2312", "gbk", "港口的燈很亮。"),
        ("shift_jis", "cp932", "港の灯①は明るい。"),
        ("utf-8", "utf-16", "The café’s lamps."),
        ("utf-16", "utf-8", "The café’s lamps."),
    ],
)
def test_a_page_is_read_in_the_encoding_that_it_was_saved_in(tmp_path, label, encoding, text):
    (tmp_path / "a.htm").write_bytes(f"<meta charset={label}><p>{text}".encode(encoding))
    assert read_text(tmp_path / "a.htm") == text


@pytest.mark.parametrize("data", ["iVBORw0KGgo" * 300_000, "\n".join(["iVBORw0KGg+/" * 6] * 9 + ["AA=="])], ids=len)
def test_an_embedded_picture_is_no_text(tmp_path, data):
    (tmp_path / "a.md").write_text(f"See ![][1]\n\n[1]: <data:image/png;base64,{data}>\nThe end.")
    assert read_text(tmp_path / "a.md") == "See ![][1]\n\n[1]: <data:image/png;base64,>\nThe end."


def test_a_folder_takes_a_log_for_a_report_and_several_urls_for_a_document(tmp_path):
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "It glows.\r\n"}]}
    response = {"object": "response", "id": "resp_1", "status": "completed", "output": [message]}
    (tmp_path / "web_1.json").write_text(json.dumps(response))
    (tmp_path / "clean.json").write_text(json.dumps(response | {"status": "failed", "output": []}))
    (tmp_path / "1_paper.md").write_text("It glows.")
    (tmp_path / "urls.json").write_text(json.dumps({"1_paper": (urls := ["a.example/abs", "a.example/pdf"])}))
    (read,) = read_study(tmp_path).experiments
    assert [(each.final_report, bool(each.error)) for each in read.reports] == [("", True), ("It glows.", False)]
    assert read.documents[0].urls == urls

    (tmp_path / "urls.json").write_text(json.dumps({"1_papre": urls}))
    with pytest.raises(InputError, match="1_papre, which is not one of the documents"):
        read_study(tmp_path)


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
        ("a.docx", lambda path: write_docx(path, '<w:altChunk r:id="page"/>', embedded={"a.rtf": "Moss"}), "embeds"),
        ("a.html", lambda path: path.write_bytes(b"<p>Caf\xe9 lights"), "not utf-8"),
        ("a.html", lambda path: path.write_text("<script>load()</script><div id=app></div>"), "scripts but no text"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(tmp_path, name, write, cause):
    write(tmp_path / name)
    with pytest.raises(InputError, match=f"{name} .*{cause}"):
        read_text(tmp_path / name)


def test_without_the_extra_the_message_names_it(tmp_path, monkeypatch):
    monkeypatch.delattr(inputs, "pdf", raising=False)
    monkeypatch.setitem(sys.modules, "prism_nb.inputs.pdf", None)
    (tmp_path / "a.pdf").write_text("%PDF")
    with pytest.raises(InputError, match=r"prism_nb\[files\]"):
        read_text(tmp_path / "a.pdf")
