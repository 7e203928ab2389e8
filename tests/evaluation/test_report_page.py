import json
import time
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from keras_bert.evaluation.report import Report, make_report, model_card
from tests import test_attention_page
from tests.evaluation.made_up import answered, multi_label, regression, rows_of, with_accuracy

browser = test_attention_page.browser

AWKWARD = [
    "</style><script>document.title='x'</script>",
    '"><img src="x.png"> &amp; <!--',
    "a | b *c* _d_ `e` [f](g) ![h](i) \\ ~~j~~",
    "www.example.com https://example.com a_b",
    "W" * 200,
    "مرحبا بالعالم",
]


@pytest.fixture(scope="module")
def awkward():
    """A report with every section, in which all that a user can name looks like markup."""
    gold, texts = np.arange(36) % 6, AWKWARD * 6
    wrong = np.where(np.arange(36) < 12, (gold + 1) % 6, gold)
    results = answered(gold, wrong, AWKWARD, texts, confident=gold < 3)
    return make_report(
        results,
        model="<b>bold",
        source="<i>.csv",
        method=AWKWARD[1],
        training=results.rows[:3],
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
    assert tab.locator("script, img, u, a:not(nav a)").count() == 0
    assert tab.inner_text("h1") == "<b>bold"
    assert set(tab.locator(".row > p:first-child").all_inner_texts()) == set(AWKWARD)
    assert set(tab.locator(".name").all_inner_texts()) == set(AWKWARD)
    assert tab.evaluate("document.documentElement.scrollWidth") == width


def test_a_confusion_adds_up_both_directions_and_opens_on_its_texts_in_a_notebook(visit):
    report = make_report(answered([0, 0, 0, 1, 1], [1, 0, 1, 0, 1], ["cat", "dog"]), model="pets")
    frame = visit('<link rel="icon" href="data:,">' + report._repr_html_()).frame_locator("iframe")
    frame.locator("nav a", has_text="Mistakes").click()
    confusion = frame.locator("section:target details.item")
    assert confusion.inner_text().split() == ["cat", "mixed", "up", "with", "dog", "3×"]
    confusion.locator("summary").click()
    texts = confusion.locator(".row > p:first-child").all_inner_texts()
    assert texts == ["text 0", "text 2", "text 3"]
    assert "dev.csv, line 4" in confusion.inner_text()


def test_what_is_folded_is_printed(awkward, visit):
    tab = visit(awkward.html)
    are_shown = "[...document.querySelectorAll('.row')].every(x => x.checkVisibility())"
    assert not tab.evaluate(are_shown)
    tab.emulate_media(media="print")
    assert tab.evaluate(are_shown)


def test_the_page_leads_with_the_share_automated_and_warns_of_a_missed_target(visit):
    results = with_accuracy(806, 1250, confident=np.arange(1250) < 1000, target_precision=0.9)
    report = make_report(results, model="m")
    lead = visit(report.html).locator(".leads > div").first
    assert (lead.locator(".big").inner_text(), lead.get_attribute("class")) == ("80.0%", "warning")
    said = "but only 80.6% of those are right. That misses the target of 90%."
    assert said in lead.inner_text()
    assert f"Warning: It marks 80.0% of its answers as confident, {said}" in report.summary


def test_only_the_wrong_part_of_an_answer_is_coloured(visit):
    rows = rows_of([("a", "b")])
    new, old = (multi_label(rows, np.array([x]), "abc") for x in ([1, 0, 1], [1, 1, 0]))
    tab = visit(make_report(new, model="new", baseline=("old", old)).html)
    assert tab.locator("#comparison .wrong").all_inner_texts() == ["c"]
    assert "but missed b" in tab.inner_text("#comparison .facts")


def test_a_regressions_dots_fill_its_chart(visit):
    gold = np.linspace(-0.1, 4.1, 50)
    chart = visit(make_report(regression(gold, gold), model="m").html).locator("svg").first
    places = [float(dot.get_attribute("cx")[:-1]) for dot in chart.locator("circle").all()]
    assert max(places) - min(places) > 90


def test_a_dot_is_drawn_where_its_figures_say(visit):
    tab = visit(make_report(with_accuracy(20, 100, sure=0.8), model="m").html)
    chart = tab.locator("section", has_text="mean what it says").locator("svg").first
    dot = chart.locator("circle").bounding_box()
    tick = chart.locator("text.x", has_text="80%").bounding_box()
    assert dot["x"] + dot["width"] / 2 == pytest.approx(tick["x"] + tick["width"] / 2, abs=1)
    tick = chart.locator("text.y", has_text="20%").bounding_box()
    assert dot["y"] + dot["height"] / 2 == pytest.approx(tick["y"] + tick["height"] / 2, abs=2)


@pytest.mark.slow
@pytest.mark.parametrize("accuracy", [pytest.param(0.9, marks=pytest.mark.exhaustive), 0])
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


def test_rows_in_the_record_or_the_training_file_are_counted_first_and_scored_apart():
    results = with_accuracy(6, 10)
    report = make_report(
        results, model="m", training=results.rows[:3], trained_on=np.arange(10) // 3 == 1
    )
    assert report["shared"] == {"rows": 6, "score_without": 0}
    assert report.summary.splitlines()[1] == (
        "Warning: The training data also has 6 of these 10 rows, which can flatter a model. "
        "On the others, its accuracy is 0.0%."
    )


@pytest.mark.parametrize("known", ["nothing", "training", "trained_on"])
def test_with_no_record_the_overlap_is_said_to_be_unchecked(known, tmp_path):
    given = {"training": rows_of("a", ["other"]), "trained_on": np.zeros(10, bool)}
    keywords = {known: given[known]} if known in given else {}
    report = make_report(with_accuracy(6, 10), model="m", **keywords)
    for text in (report.summary, report.html, model_card(report, folder=tmp_path)):
        assert ("t be checked" in text) == (known == "nothing")


def test_labels_are_shown_as_typed_but_cannot_steer_a_terminal(tmp_path):
    persian = "می\u200cخواهم"
    report = make_report(answered([0], [0], ["a", persian]), model="m")
    for text in (report.summary, report.html, model_card(report, folder=tmp_path)):
        assert persian in text
    assert "“\\x1b[2J”" in make_report(answered([0], [0], ["a", "\x1b[2J"]), model="m").summary


def test_the_figures_that_the_second_release_stored_still_render():
    classifier, regressor = json.loads(Path(__file__).with_name("released.json").read_text("utf-8"))
    assert "It is 25.0 points ahead of “old” (50.0%)" in Report(classifier).summary
    assert "text 7" in Report(classifier).html
    assert "How close does it get?" in Report(regressor).html


def test_a_model_that_answers_nothing_has_a_report():
    rows = rows_of([("a",), ()])
    results = multi_label(rows, np.zeros((2, 2)), "ab", confident=np.zeros(2, bool))
    report = make_report(results, model="m", training=rows, learning_curve=[(1, 0), (2, 0)])
    assert (report["eval_f1"], report["calibration"], report["untested"]) == (0, None, ["b"])
    assert "no answer as confident" in report.html


@pytest.mark.parametrize(("second", "helps"), [(0.52, True), (0.6, False)])
def test_more_rows_help_only_if_all_rows_beat_every_share(second, helps):
    curve = [(10, 0.5), (20, second), (40, 0.55), (80, 0.6)]
    report = make_report(with_accuracy(6, 10), model="m", learning_curve=curve)
    assert ("would probably help" in report.summary) == helps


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
    assert "several columns" not in card
    assert "ada" not in card
    (tmp_path / "modules.json").touch()
    data = ModelCard(model_card(report, folder=tmp_path, base_model=str(tmp_path))).data
    assert (data.library_name, data.base_model) == ("sentence-transformers", None)


@pytest.mark.parametrize(
    "model", ["/home/ada", "/srv/ada-secret/12", "C:\\secret\\Ada_1", "/secret/m"]
)
def test_the_card_holds_no_path_user_name_or_text(model, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    results = with_accuracy(8, 10)
    choices = [
        ("--init_checkpoint", "my secret/base", "you asked"),
        ("The texts of /secret/more.csv", "kept", "they helped"),
        ("--learning_rate", 3e-05, "the column 'secret' is long"),
    ]
    baseline = (f"/other{model}", results)
    report = make_report(
        results, model=model, source="secret.csv", baseline=baseline, choices=choices
    )
    card = model_card(report, folder=tmp_path, base_model="/secret/base")
    assert not any(word in card.lower() for word in ("ada", "secret", "other/", "home"))
    assert "| --learning_rate | 3e-05 |" in card


def test_text_stays_text_in_the_card(awkward, tmp_path):
    card = ModelCard(model_card(awkward, folder=tmp_path))
    assert card.data.model_name == "<b>bold"
    blocks = MarkdownIt().enable(["table", "strikethrough"]).parse(card.text)
    inline = [token for block in blocks for token in block.children or ()]
    assert {token.type for token in inline} == {"text"}
    assert {token.content for token in inline} >= set(AWKWARD)
    assert not any(link in card.text for link in ("www.", "https:"))
