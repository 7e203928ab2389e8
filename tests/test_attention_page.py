import base64
import dataclasses
import json
import re
import shutil
import zlib

import numpy as np
import pytest

import keras_bert
from keras_bert import BertClassifier, BertConfig, BertEncoder, BertTokenizer, InputError
from keras_bert.pages.attention import AttentionWeights, render
from keras_bert.text.template import Template
from keras_bert.text.vocabulary import Vocabulary
from tests.text import small_tokenizers

TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "cat", "sat", "##s"]
CONFIG = BertConfig(
    vocab_size=len(TOKENS),
    hidden_size=12,
    num_hidden_layers=2,
    num_attention_heads=3,
    intermediate_size=8,
    initializer_range=0.5,
)
SCREENS = {390: 664, 1024: 768, 1440: 900}  # Widths and heights.
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@pytest.fixture(scope="module")
def encoder():
    model = BertEncoder(CONFIG)
    model.vocabulary = Vocabulary.from_tokens(TOKENS)
    return model


def data_of(html):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', html)[1])


def test_the_page_holds_the_models_own_weights(encoder):
    model = BertClassifier(encoder, ["a", "b"])
    data = data_of(keras_bert.show_attention(model, "The cats", text_pair="[MASK] sat").html)
    assert data["tokens"] == ["[CLS]", "the", "cat", "##s", "[SEP]", "[MASK]", "sat", "[SEP]"]
    assert data["segments"] == [0, 0, 0, 0, 0, 1, 1, 1]
    ids = np.array([[2, 5, 6, 8, 3, 4, 7, 3]])
    inputs = {"token_ids": ids, "segment_ids": np.array([data["segments"]])}
    expected = encoder(inputs, return_attention_scores=True)["attention_scores"]
    levels = np.frombuffer(zlib.decompress(base64.b64decode(data["levels"])), np.uint8)
    np.testing.assert_allclose((levels / 255) ** 2, np.ravel(expected), atol=0.004)


def test_cutting_a_text_is_warned_about(encoder, caplog):
    keras_bert.show_attention(encoder, "cat " * 126)
    assert "cut" not in caplog.text
    keras_bert.show_attention(encoder, "cat " * 127)
    assert "The text is cut: the page shows 128 of its 129 tokens." in caplog.text


def test_a_long_pair_is_cut_to_128_tokens(encoder):
    data = data_of(keras_bert.show_attention(encoder, "cat " * 300, text_pair="sat").html)
    assert (len(data["tokens"]), data["uncutLength"]) == (128, 304)
    assert data["tokens"][-3:] == ["[SEP]", "sat", "[SEP]"]


@pytest.mark.parametrize(
    ("texts", "quoted"),
    [
        (["cat " * 126], ["cat " * 126]),
        (["😀 " + "Cáts " * 99], ["😀 " + "Cáts " * 62 + "Cát…"]),  # 1 + 2 x 62 + 1 tokens.
        (["unknowable " * 200], ["unknowable " * 125 + "unknowable…"]),
        (["cat " * 99, "[MASK] " * 99], ["cat " * 62 + "cat…", "[MASK] " * 61 + "[MASK]…"]),
        (["", "sat " * 200], ["", "sat " * 124 + "sat…"]),
    ],
    ids=["fits", "within a word", "long words", "both of a pair", "second of a pair"],
)
def test_a_quoted_text_ends_where_its_tokens_were_cut(encoder, texts, quoted):
    page = keras_bert.show_attention(encoder, texts[0], text_pair=dict(enumerate(texts)).get(1))
    assert data_of(page.html)["texts"] == quoted


def test_two_texts_are_told_apart_where_every_segment_id_is_0(encoder, monkeypatch):
    template = Template(separators=2, second_segment_id=0)
    vocabulary = dataclasses.replace(encoder.vocabulary, template=template)
    monkeypatch.setattr(encoder, "vocabulary", vocabulary)
    data = data_of(keras_bert.show_attention(encoder, "cat", text_pair="sat").html)
    assert data["tokens"] == ["[CLS]", "cat", "[SEP]", "[SEP]", "sat", "[SEP]"]
    assert data["segments"] == [0, 0, 0, 0, 1, 1]


def test_a_token_that_is_part_of_a_character_shows_that_character():
    vocabulary = Vocabulary.from_files(small_tokenizers.contents("roberta"))
    model = BertEncoder(dataclasses.replace(CONFIG, vocab_size=len(vocabulary)))
    model.vocabulary = vocabulary
    data = data_of(keras_bert.show_attention(model, "한 film", text_pair="é😀").html)
    assert data["tokens"] == ["<s>", *"한한한", "film", "</s>", "</s>", "é", *"😀😀😀😀", "</s>"]


def test_the_command_writes_a_page_and_replaces_none_unasked(encoder, tmp_path):
    encoder.save_pretrained(tmp_path / "model", BertTokenizer(TOKENS))
    flags = {"model": tmp_path / "model", "text": "", "output": tmp_path / "page.html"}
    keras_bert.tasks.attention.run(**flags)
    assert data_of(flags["output"].read_text("utf-8"))["tokens"] == ["[CLS]", "[SEP]"]
    with pytest.raises(InputError, match="--overwrite"):
        keras_bert.tasks.attention.run(**flags)


def test_what_cannot_be_shown_is_refused(encoder):
    with pytest.raises(InputError, match="as strings"):
        keras_bert.show_attention(encoder, ["the", "cat"])
    with pytest.raises(InputError, match="A dict has no attention"):
        keras_bert.show_attention({}, "cat")
    bare = BertEncoder(CONFIG)
    with pytest.raises(InputError, match="no vocabulary"):
        keras_bert.show_attention(bare, "cat")


def shifting_page(tokens=("a", "b", "c", "d", "e", "f"), **changes):
    """In the nth of 2 x 3 heads, counted from 0, each token attends to the one n places on."""
    eye = np.eye(len(tokens))
    weights = np.stack([np.roll(eye, n, axis=1) for n in range(6)]).reshape(2, 3, *eye.shape)
    attention = AttentionWeights(
        model="shifts",
        texts=["first", "second"],
        tokens=tokens,
        segments=[0] * (len(tokens) - 2) + [1, 1],
        uncut_length=len(tokens),
        weights=weights,
    )
    return render(dataclasses.replace(attention, **changes))


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("chromium is not on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a saved page, which must raise no error and ask for no other file."""
    tabs, problems, path = [], [], tmp_path / "page.html"

    def open_page(page, width=1440, *, touch=False):
        viewport = {"width": width, "height": SCREENS[width]}
        tab = browser.new_page(viewport=viewport, has_touch=touch, is_mobile=touch)
        tabs.append(tab)
        tab.on("pageerror", lambda error: problems.append(error))
        tab.on("console", lambda message: problems.append(message.text))
        tab.on("request", lambda x: x.url == path.as_uri() or problems.append(x.url))
        page.save(path)
        tab.goto(path.as_uri())
        tab.wait_for_selector("[aria-checked=true]")
        return tab

    yield open_page
    for tab in tabs:
        tab.close()
    assert problems == []


def words(count):
    return [f"w{index}" for index in range(count)]


def is_in_sight(tab, selector):
    """Whether an element is on the screen from top to bottom, and nothing covers it."""
    return tab.eval_on_selector(
        selector,
        """node => {
            const {left, width, top, bottom} = node.getBoundingClientRect();
            const uppermost = (y) => document.elementFromPoint(left + width / 2, y);
            return [top + 2, bottom - 2].every((y) => node.contains(uppermost(y)));
        }""",
    )


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)
    return tab.inner_text("#readout")


def pixels(tab, canvas):
    read = "c => [c.height, c.getContext('2d').getImageData(0, 0, c.width, c.height).data.join()]"
    height, values = tab.eval_on_selector(canvas, read)
    return np.array(values.split(","), int).reshape(height, -1, 4)


def rows_at_the_ends(tab, canvas):
    """Returns the tokens that lines touch on the left, and on the right."""
    opacity = pixels(tab, canvas)[..., 3]
    return [set(np.flatnonzero(opacity[:, x]) * 6 // len(opacity)) for x in (3, -4)]


def test_a_click_shows_a_head_and_the_pointer_follows_a_token(visit):
    tab = visit(shifting_page())
    assert tab.get_by_role("radio").count() == 6
    assert not tab.is_visible("#cut")
    tab.get_by_title("Layer 1, head 3").click()
    heat = pixels(tab, "#heat")
    np.testing.assert_array_equal(heat[..., 3], 255 * np.roll(np.eye(6), 2, axis=1))
    np.testing.assert_array_equal(pixels(tab, "[aria-checked=true] canvas"), heat)
    assert heat[0, 2].tolist() == heat[1, 3].tolist() != heat[2, 4].tolist()  # Two segments.

    tab.hover("#queries [title=b]")
    assert tab.inner_text("#readout").startswith("b attends to d 100%")
    assert rows_at_the_ends(tab, "#lines") == [{0, 1, 2, 3, 4, 5}] * 2
    assert rows_at_the_ends(tab, "#followed-lines") == [{1}, {3}]
    tab.hover("#keys [title=b]")
    assert tab.inner_text("#readout").startswith("b gets attention from f 100%")
    tab.hover("#heat", position={"x": 3, "y": 3})
    assert tab.inner_text("#readout") == "a attends to a 0%"


def test_the_keyboard_reaches_heads_and_tokens(visit):
    tab = visit(shifting_page())
    for key in ("Tab", "ArrowDown", "ArrowDown", "ArrowRight", "Tab", "ArrowDown", "ArrowDown"):
        tab.keyboard.press(key)
    assert tab.inner_text("#chosen") == "Layer 2, head 2"
    assert tab.inner_text("#readout").startswith("b attends to f 100%")
    tab.keyboard.press("ArrowRight")
    assert tab.inner_text("#readout").startswith("b gets attention from d 100%")
    tab.keyboard.press("Escape")
    assert tab.locator(".followed").count() == 0


@pytest.mark.parametrize("count", [20, 128])
@pytest.mark.parametrize("width", SCREENS)
def test_taps_pin_tokens_and_cells_with_the_readout_in_sight(visit, width, count):
    tab = visit(shifting_page(words(count)), width, touch=True)
    tab.locator("#queries .token").last.tap()
    assert is_in_sight(tab, "#readout")
    tab.get_by_title("Layer 2, head 1").tap()
    assert tab.inner_text("#readout").startswith(f"w{count - 1} attends to w2 100%")
    assert is_in_sight(tab, "#readout")

    side = tab.locator("#heat").bounding_box()["width"] / count
    tab.tap("#heat", position={"x": 13.5 * side, "y": 10.5 * side})
    assert tab.inner_text("#readout") == "w10 attends to w13 100%"
    band, cell, heat = (tab.locator(name).bounding_box() for name in ("#band", "#cell", "#heat"))
    assert (band["y"], band["width"]) == pytest.approx((cell["y"], heat["width"]), abs=0.1)
    corner = cell["x"] - heat["x"], cell["y"] - heat["y"], cell["width"], cell["height"]
    assert corner == pytest.approx((13 * side, 10 * side, side, side), abs=0.1)
    row, lists = (tab.locator(name).bounding_box() for name in ("#queries .followed", "#flow"))
    assert -1 < row["y"] - lists["y"] < lists["height"]

    tab.evaluate("scrollTo(0, document.body.scrollHeight)")
    assert is_in_sight(tab, "#readout")
    assert is_in_sight(tab, "#chosen")
    tab.get_by_title("Layer 1, head 1").tap()
    assert tab.inner_text("#readout") == "w10 attends to w13 0%"
    tab.get_by_role("button", name="Unpin").tap()
    assert tab.locator(".followed").count() == 0


def test_a_click_pins_a_token_across_heads_until_a_second_click(visit):
    tab = visit(shifting_page())
    tab.hover("#keys [title=c]")
    tab.hover("h1")
    assert tab.locator(".followed").count() == 0
    tab.click("#keys [title=c]")
    tab.hover("#queries [title=a]")
    tab.hover("#heat")
    tab.get_by_title("Layer 2, head 2").click()
    assert tab.inner_text("#readout").startswith("c gets attention from e 100%")
    tab.click("#keys [title=c]")
    tab.hover("#queries [title=a]")
    assert tab.inner_text("#readout").startswith("a attends to e 100%")


def test_every_weight_can_be_read_by_keyboard(visit):
    percents = [[0.2, 9, 20, 30, 40], [1, 2, 3, 4, 90], [50, 25, 13, 7, 5], [0, 0.6, 6, 33, 60]]
    percents.append([22, 21, 20, 19, 18])
    weights = np.array(percents)[None, None] / 100
    tab = visit(shifting_page(list("abcde"), weights=weights))
    press(tab, "Tab", "Tab", "Tab", "ArrowDown")
    for query, row in zip("abcde", percents, strict=True):
        assert tab.locator("#keys .share").all_inner_texts() == [f"{share}%" for share in row]
        for key, share in zip("abcde", row, strict=True):
            assert tab.inner_text("#readout") == f"{query} attends to {key} {share}%"
            press(tab, "ArrowRight")
        press(tab, "Home", "ArrowDown")


@pytest.mark.parametrize("width", SCREENS)
def test_the_keyboard_keeps_its_token_and_the_readout_in_sight(visit, width):
    tab = visit(shifting_page(words(128), texts=["first " * 99, "second"]), width)
    assert press(tab, "Tab", "Tab", *["PageDown"] * 14).startswith("w127 attends to w127 100%")
    assert is_in_sight(tab, "#queries .followed")
    assert is_in_sight(tab, "#readout")
    assert press(tab, "Tab", "ArrowUp", "End") == "w126 attends to w127 0%"
    assert 0 < tab.locator("#cell").bounding_box()["y"] < SCREENS[width]
    assert is_in_sight(tab, "#readout")
    assert press(tab, "Shift+Tab", *["PageUp"] * 13).startswith("w0 attends to w0 100%")
    assert is_in_sight(tab, "#queries .followed")
    assert is_in_sight(tab, "#readout")


def test_repeated_tokens_are_numbered(visit):
    tokens = ["<s>", "Ġthe", "</s>", "</s>", "Ġthe", "▁the", "  ", "</s>"]
    names = ["<s>", "Ġthe1", "</s>1", "</s>2", "Ġthe2", "▁the", "␣␣", "</s>3"]
    tab = visit(shifting_page(tokens))
    for side in ("queries", "keys", "map-queries", "map-keys"):
        assert tab.locator(f"#{side} .name").all_text_contents() == names
    tab.get_by_title("Layer 2, head 1").click()
    tab.locator("#queries .token").nth(1).click()
    assert tab.inner_text("#readout").startswith("Ġthe1 attends to Ġthe2 100%")


@pytest.mark.parametrize("count", [22, 128])  # 22 are the most that a phone's heat map labels.
@pytest.mark.parametrize("width", SCREENS)
def test_nothing_spills_out_of_its_box(visit, width, count):
    word = "▁Donaudampfschifffahrtsgesellschaft"
    weights = np.full((2, 16, count, count), 1 / count)
    page = shifting_page([word] * count, model=word * 3, texts=[word * 9], weights=weights)
    tab = visit(page, width, touch=True)
    tab.locator("#queries .token").first.tap()
    spills = """nodes => nodes.filter((node) => {
        const inner = node.getBoundingClientRect();
        const box = node.parentNode.closest(".token, #bar, #views > *, section, body");
        const outer = box.getBoundingClientRect();
        return inner.width && (inner.left < outer.left - 1 || inner.right > outer.right + 1);
    }).map((node) => node.outerHTML)"""
    assert tab.eval_on_selector_all("main [id], main sub, .share, header bdi", spills) == []
    assert tab.evaluate("document.documentElement.scrollWidth") == width
    heat = tab.locator("#heat").bounding_box()
    for labels in ("#map-keys", "#map-queries"):  # They stay in line with their cells.
        box = tab.locator(labels).bounding_box()
        assert max(box["width"], box["height"]) == pytest.approx(heat["width"], abs=1)


def test_text_stays_text_in_any_script_and_a_cut_is_visible(visit):
    tokens = ["</script><h3>", "<!--<script>", "$script&amp;", "שלום", "##مرحبا", "你好😀"]
    text = " ".join(tokens)
    tab = visit(shifting_page(tokens, model=text, texts=[text, "שלום!"], uncut_length=300))
    assert tab.locator("#queries .token").all_inner_texts() == tokens
    assert tab.inner_text("#model") == tab.inner_text("#texts .segment-0 bdi") == text
    assert tab.locator("h3").count() == 0
    assert tab.locator("#queries bdi:dir(rtl), #texts bdi:dir(rtl)").count() == 3
    assert tab.is_visible("#cut")
    assert "6 of 300 tokens" in tab.inner_text("#cut")


@pytest.mark.slow
def test_in_a_notebook_the_page_works_inside_a_sandbox(browser):
    tab = browser.new_page()
    tab.set_content(shifting_page(model='"></iframe>')._repr_html_())
    frame = tab.frame_locator("iframe")
    frame.get_by_title("Layer 2, head 1").click()
    assert frame.locator("#chosen").inner_text() == "Layer 2, head 1"
    assert frame.locator("#model").inner_text() == '"></iframe>'
    assert tab.eval_on_selector("iframe", "frame => frame.contentDocument") is None
    tab.close()
