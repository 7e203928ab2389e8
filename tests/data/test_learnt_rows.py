import hashlib

import pytest

from keras_bert.auto.cross_validation import deal_folds
from keras_bert.data.learnt_rows import LearntRows, key_of


def test_a_pair_is_known_in_either_order_and_in_any_case_or_spacing():
    learnt = LearntRows().with_rows([key_of("Late parcel", "It's late."), key_of("Hi", None)])
    rows = [("late  PARCEL", "it 's late ."), ("It's late.", "Late parcel"), ("hi", None)]
    others = [("Late parcel", "Hi"), ("Late parcel", None)]
    assert learnt.holds(key_of(*row) for row in rows + others).tolist() == [True] * 3 + [False] * 2


def row(*columns):
    return key_of("\n".join(columns), None, *columns)


def test_a_row_with_an_empty_column_is_known_when_a_column_is_added():
    learnt = LearntRows().with_rows([row("", "It's late."), row("Refund", "")])
    same = [row("", "It's late.", "Lamp"), row("Refund", "", "Lamp")]
    assert learnt.holds(same).all()
    assert not learnt.holds([row("Refund", "Please."), row("Refund", "Please.", "Lamp")]).any()


def test_a_subject_with_an_empty_body_matches_only_a_row_like_it():
    learnt = LearntRows().with_rows(
        [row("Order", "It's late."), row("Help", ""), row("Help", "Me")]
    )
    assert learnt.holds([row("Order", ""), row("Help", "")]).tolist() == [False, True]
    assert not learnt.holds([row("Help", "It broke.", "")]).any()


@pytest.mark.parametrize("blank", ["", "\u200b", "\ufeff \u00ad"])
def test_a_column_of_invisible_marks_is_an_empty_one(blank):
    learnt = LearntRows().with_rows([row("Login", blank), row("Crash", "It dies.")])
    rows = [row("Login", "My code fails."), row("Crash", blank), row("Login", "")]
    assert learnt.holds(rows).tolist() == [False, False, True]


def test_a_record_that_kept_a_rows_invisible_marks_still_holds_it():
    digest = hashlib.sha256(rb"('a\u200b b', '')").hexdigest()[:10]
    assert LearntRows(frozenset([digest])).holds([key_of("A\u200b b", None)]).all()


def test_a_long_column_tells_its_row_unless_training_rows_share_it():
    body, footer = "The lamp came with a cracked shade.", "Sent from the form on our help page."
    learnt = LearntRows().with_rows([row("Lamp", body, footer), row("Desk", "It's late.", footer)])
    assert learnt.holds([row(body, "Shop"), row(footer, "Shop")]).tolist() == [True, False]


def test_a_letter_and_its_reply_stay_in_one_fold_and_a_footer_joins_none():
    footer = "Sent from the form on our help page."
    bodies = [f"The lamp of order {number} came with a crack." for number in range(30)]
    keys = [row(subject, body, footer) for subject in ("Lamp", "RE: Lamp") for body in bodies]
    folds = deal_folds(keys, [0] * 60, count=5, seed=0).tolist()
    assert folds[:30] == folds[30:]
    assert list(map(folds.count, range(5))) == [12] * 5


def test_an_invisible_character_makes_no_new_row():
    keys = [key_of(f"It's late, {n}.{mark}", None) for mark in ("", "\u200b") for n in range(20)]
    assert LearntRows().with_rows(keys[:20]).holds(keys[20:]).all()
    assert LearntRows().with_rows(keys[20:]).holds(keys[:20]).all()
    folds = deal_folds(keys, [0] * 40, count=5, seed=0).tolist()
    assert folds[:20] == folds[20:]
