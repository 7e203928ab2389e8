import collections

import numpy as np
import pytest

import keras_bert
from keras_bert.checkpoints.settings import Settings
from keras_bert.data.readers.squad import read_questions
from keras_bert.engines.engine import Engine
from keras_bert.evaluation.squad import as_row
from keras_bert.pipelines.question_answering import QuestionAnsweringPipeline
from keras_bert.task_specs.question_answering import answer_positions

FILES = [
    "squad/dev-v1.1.json",
    *(f"xquad/xquad.{language}.json" for language in ("en", "de", "zh")),
]


@pytest.mark.hub
@pytest.mark.real_data
@pytest.mark.parametrize("name", FILES)
def test_gold_spans_come_back_from_their_windows(real_data, name):
    """Training labels are turned into logits, and those are decoded."""
    model = "google-bert/bert-base-" + ("multilingual-cased" if "xquad" in name else "uncased")
    vocabulary = keras_bert.BertTokenizer.from_pretrained(model).vocabulary
    pipeline = QuestionAnsweringPipeline(
        vocabulary, Settings(max_answer_length=200), engine=Engine()
    )
    questions, counts = read_questions(real_data / name, training=True), collections.Counter()
    for rows, texts, prepared in pipeline.prepared_chunks(
        pipeline.tensors_of([*map(as_row, questions)])
    ):
        own = questions[rows]
        peaks = np.eye(prepared.inputs["token_ids"].shape[1], dtype="f")[
            answer_positions(prepared, own)
        ]
        decoded = pipeline.decode(
            texts, prepared, {"start_logits": peaks[:, 0], "end_logits": peaks[:, 1]}
        )
        _, starts, ends = (
            x.to_list() for x in pipeline.tokenizer.encode_with_offsets(texts["context"])
        )
        for question, found, firsts, lasts in zip(
            own, decoded["answer"].numpy(), starts, ends, strict=True
        ):
            gold = question.answers[0]
            is_aligned = gold.start in firsts and gold.start + len(gold.text) in lasts
            counts[
                "exact"
                if found.decode() == gold.text
                else "lost"
                if is_aligned
                else "inside a token"
            ] += 1
    print(name, dict(counts))
    assert counts["exact"] > 1000
    assert counts["lost"] == 0
