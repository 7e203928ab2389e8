import json
import time

import numpy as np
import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from keras_bert.data.readers.texts import Example
from keras_bert.evaluation import results as outcomes
from keras_bert.evaluation.report import Report, make_report, model_card
from tests import test_attention_page

browser = test_attention_page.browser

AWKWARD = [
    "</style><script>document.title='x'</script>",
    '"><img src="x.png"> &amp; <!--',
    "a | b *c* _d_ `e` [f](g) ![h](i) \\ ~~j~~",
    "www.example.com https://example.com a_b",
    "W" * 200,
    "مرحبا بالعالم",
]


def answered(gold, answers, labels, texts=None, sure=0.9, **keywords):
    """Class ids, each answered with the confidence `sure`."""
    texts = texts or [f"text {row}" for row in range(len(gold))]
    rows = [Example(texts[n], None, labels[x], None, n + 2, "dev.csv") for n, x in enumerate(gold)]
    sure = np.reshape(sure, (-1, 1))
    chosen = np.eye(len(labels), dtype=bool)[answers]
    scores = np.where(chosen, sure, (1 - sure) / (len(labels) - 1))
    return outcomes.single_label(rows, scores, labels, **keywords)


def with_accuracy(right, rows, **keywords):
    gold = np.arange(rows) % 2
    return answered(gold, np.where(np.arange(rows) < right, gold, 1 - gold), "ab", **keywords)


@pytest.fixture(scope="module")
def awkward():
    """A report with every section, in which all that a user can name looks like markup."""
    gold, texts = np.arange(36) % 6, AWKWARD * 6
    wrong = np.where(np.arange(36) < 12, (gold + 1) % 6, gold)
    found = answered(gold, wrong, AWKWARD, texts, confident=gold < 3)
    return make_report(
        found,
        model="<b>bold",
        source="<i>.csv",
        method=AWKWARD[1],
        training=found.rows[:3],
        baseline=("<u>old", answered(gold, wrong[::-1], AWKWARD, texts)),
        learning_curve=[(10, 0.5), (20, 0.6)],
        choices=[AWKWARD[:3]],
    )


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page, which must raise no error and ask for no other file."""
    tab, problems, path = browser.new_page(), [], tmp_path / "page.html"
    tab.on("console", lambda message: problems.append(message.text))
    tab.on("request", lambda x: x.url == path.as_uri() or problems.append(x.url))

    def open_page(html, width=1440):
        tab.set_viewport_size({"width": width, "height": 800})
        path.write_text(html, "utf-8")
        tab.goto(path.as_uri())
        return tab

    yield open_page
    tab.close()
    assert problems == []


@pytest.mark.parametrize("width", [320, 1440])
def test_text_stays_text_and_fits_the_screen(awkward, visit, width):
    tab = visit(awkward.html, width)
    tab.evaluate("document.querySelectorAll('details').forEach(x => x.open = true)")
    assert tab.locator("section").count() == 10
    assert tab.locator("script, img, u, a").count() == 0
    assert tab.inner_text("h1") == "<b>bold"
    assert set(tab.locator(".row > p:first-child").all_inner_texts()) == set(AWKWARD)
    assert set(tab.locator(".name").all_inner_texts()) == set(AWKWARD)
    assert tab.evaluate("document.documentElement.scrollWidth") == width


def test_a_confusion_opens_on_its_texts_in_a_notebook(visit):
    report = make_report(answered([0, 0, 0, 1, 1], [1, 0, 1, 0, 1], ["cat", "dog"]), model="pets")
    frame = visit('<link rel="icon" href="data:,">' + report._repr_html_()).frame_locator("iframe")
    first = frame.locator("details.item").first
    assert first.inner_text().split() == ["cat", "taken", "for", "dog", "2\N{MULTIPLICATION SIGN}"]
    first.locator("summary").click()
    assert first.locator(".row > p:first-child").all_inner_texts() == ["text 0", "text 2"]
    assert "dev.csv, line 4" in first.inner_text()


def test_a_dot_is_drawn_where_its_figures_say(visit):
    tab = visit(make_report(with_accuracy(25, 100, sure=0.75), model="m").html)
    chart = tab.locator("section", has_text="mean what it says").locator("svg").first
    dot = chart.locator("circle").bounding_box()
    tick = chart.locator("text.x", has_text="75%").bounding_box()
    assert dot["x"] + dot["width"] / 2 == pytest.approx(tick["x"] + tick["width"] / 2, abs=1)
    tick = chart.locator("text.y", has_text="25%").bounding_box()
    assert dot["y"] + dot["height"] / 2 == pytest.approx(tick["y"] + tick["height"] / 2, abs=2)


@pytest.mark.slow
@pytest.mark.parametrize("accuracy", [0.9, 0])
def test_150_classes_and_50_000_rows_stay_quick(visit, accuracy):
    rng = np.random.default_rng(0)
    gold, *guesses = rng.integers(150, size=(3, 50_000))
    labels = [f"class_{index}" for index in range(150)]
    texts = [f"text {row} " * 8 for row in range(50_000)]
    start = time.process_time()
    new, old = (
        answered(gold, np.where(rng.random(50_000) < accuracy, gold, x), labels, texts)
        for x in guesses
    )
    html = make_report(new, model="new", baseline=("old", old)).html
    seconds = time.process_time() - start
    tab = visit("")
    session = tab.context.new_cdp_session(tab)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    assert visit(html).locator(".class").count() == 150
    used = {x["name"]: x["value"] for x in session.send("Performance.getMetrics")["metrics"]}
    print(
        f"made in {seconds:.1f} s, {len(html) / 1e6:.1f} MB, shown in {used['TaskDuration']:.1f} s"
    )
    assert seconds < 15
    assert len(html) < 10e6
    assert 0 < used["TaskDuration"] < 5


@pytest.mark.parametrize(
    ("right", "rows", "sure", "said"),
    [
        (900, 1000, 0.9, "can be taken at face value"),
        (700, 1000, 0.9, "too sure of itself"),
        (900, 1000, 0.6, "too unsure of itself"),
        (
            750,
            1000,
            [0.6] * 750 + [0.99] * 250,
            "too sure of some answers and too unsure of others",
        ),
        (7, 10, 0.7, "too few answers to judge"),
        (1, 1, 0.7, "only a rough score"),
        (500, 1000, 0.6, "scores the same as always the commonest answer (50.0%)"),
        (510, 1000, 0.6, "1.0 points ahead of always the commonest answer (50.0%), which could be"),
        (400, 1000, 0.6, "10.0 points behind always the commonest answer (50.0%), which is more"),
        (9999, 10_000, 1.0, "Accuracy: 99.9% on 10,000 rows"),
    ],
)
def test_the_words_follow_the_figures(right, rows, sure, said):
    report = make_report(with_accuracy(right, rows, sure=sure), model="m")
    assert said in report.summary
    assert Report(json.loads(json.dumps(report, allow_nan=False))).html == report.html


def test_rows_that_were_learnt_are_counted_and_scored_apart():
    found = with_accuracy(6, 10)
    report = make_report(found, model="m", training=found.rows[:5])
    assert report["shared"] == {"rows": 5, "score_without": 0.2}
    assert "also has 5 of these 10 rows" in report.summary


def test_a_model_that_answers_nothing_has_a_report():
    rows = [Example("x", None, labels, None, 2) for labels in [("a",), ()]]
    found = outcomes.multi_label(rows, np.zeros((2, 2)), "ab", confident=np.zeros(2, bool))
    report = make_report(found, model="m", training=rows, learning_curve=[(1, 0), (2, 0)])
    assert (report["eval_f1"], report["calibration"], report["untested"]) == (0, None, ["b"])
    assert "no answer as confident" in report.html


def test_the_card_has_the_hubs_metadata_and_quotes_no_row(tmp_path):
    report = make_report(with_accuracy(8, 10), model="pets", source="/home/ada/dev.csv")
    card = model_card(report, folder=tmp_path, base_model="google-bert/bert-base-uncased@main")
    data = ModelCard(card).data
    assert (data.pipeline_tag, data.library_name) == ("text-classification", "transformers")
    assert data.base_model == "google-bert/bert-base-uncased"
    assert (data.eval_results[0].metric_type, data.eval_results[0].metric_value) == (
        "accuracy",
        0.8,
    )
    assert "text 9" not in card
    assert "ada" not in card
    (tmp_path / "modules.json").touch()
    data = ModelCard(model_card(report, folder=tmp_path, base_model=str(tmp_path))).data
    assert (data.library_name, data.base_model) == ("sentence-transformers", None)


def test_text_stays_text_in_the_card(awkward, tmp_path):
    card = ModelCard(model_card(awkward, folder=tmp_path))
    assert card.data.model_name == "<b>bold"
    blocks = MarkdownIt().enable(["table", "strikethrough"]).parse(card.text)
    inline = [token for block in blocks for token in block.children or ()]
    assert {token.type for token in inline} == {"text"}
    assert {token.content for token in inline} >= set(AWKWARD)
    assert not any(link in card.text for link in ("www.", "https:"))
