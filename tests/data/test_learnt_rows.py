from keras_bert.data.learnt_rows import LearntRows, key_of


def test_a_pair_is_known_in_either_order_and_in_any_case_or_spacing():
    learnt = LearntRows().with_rows([key_of("Late parcel", "It's late."), key_of("Hi", None)])
    rows = [("late  PARCEL", "it 's late ."), ("It's late.", "Late parcel"), ("hi", None)]
    others = [("Late parcel", "Hi"), ("Late parcel", None)]
    assert learnt.holds(key_of(*row) for row in rows + others).tolist() == [True] * 3 + [False] * 2
