"""A new task and a new objective, with no change to the library."""

import random

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_bert
from keras_bert import task_specs
from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.checkpoints.settings import Settings
from keras_bert.data.batches import Examples
from keras_bert.data.readers.texts import Example, read_labelled
from keras_bert.evaluation import classification
from keras_bert.evaluation.report_spec import ReportSpec
from keras_bert.layers import BertPooling, ClassificationHead
from keras_bert.models.with_head import ModelWithHead, SequenceModel
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.task_specs.spec import Dataset, DefaultCheckpoints, TaskSpec, Teacher
from keras_bert.training.loop import Plan
from keras_bert.training.objectives.distillation import squared_error
from keras_bert.training.objectives.supervised import Objective, model_inputs
from keras_bert.training.options import LoopOptions
from keras_bert.training.trainer import Trainer
from tests import support
from tests.export.server_loader import ServedModel


class WordCounter(SequenceModel):
    task = "counting"

    def __init__(self, encoder, **kwargs):
        super().__init__(encoder, **kwargs)
        self.head = ClassificationHead(1, dropout=0.0)
        self.head.build((None, self.config.hidden_size))

    def call(self, inputs, training=None):
        return self.head(self.pooled(inputs, training))

    def default_loss(self):
        return keras.losses.MeanSquaredError()


class CountingPipeline(Pipeline):
    model_class = WordCounter

    def prepare(self, texts):
        return self.prepare_single(texts["text"])

    def decode(self, texts, prepared, outputs):
        return {"words": outputs["logits"][:, 0]}

    def to_results(self, decoded):
        return [{"words": count} for count in decoded["words"].tolist()]


def read_counts(source, options, settings):
    return read_labelled(source, options, problem_type="regression", pair=False)


def training_chunks(pipeline, examples, class_weights):
    for rows, _, prepared in pipeline.prepared_chunks(pipeline.tensors_of(examples)):
        counts = np.float32([[example.label] for example in examples[rows]])
        yield prepared.inputs, {"labels": counts, "weights": np.ones_like(counts)}


class CountingTeacher(Teacher):
    loss = squared_error

    def ask(self, rows):
        results = self.model.predict([row.text for row in rows])
        return {"targets": np.float32([[result["words"]] for result in results])}


COUNTING = TaskSpec[Example](
    name="counting",
    pipeline=CountingPipeline,
    read=read_counts,
    has_labels=lambda *_: True,
    as_row=lambda example: example,
    score=lambda _, examples, results: classification.regression(
        examples, [{"score": result["words"]} for result in results]
    ),
    report=ReportSpec(
        pipeline_tag="text-classification", purpose="counts words", sections=("scatter", "worst")
    ),
    read_training=lambda source, options, _: Dataset.read(
        source, options, Settings(task="counting")
    ),
    training_chunks=training_chunks,
    checkpoints=lambda _: DefaultCheckpoints(("google/bert_uncased_L-2_H-128_A-2",) * 3),
    teacher=CountingTeacher,
)


@pytest.fixture
def trainer(tmp_path):
    return Trainer(LoopOptions(output_dir=tmp_path / "out", learning_rate=0.01))


@pytest.fixture
def start(folders):
    return read_checkpoint(folders(**support.NO_DROPOUT))


def counted(count, seed):
    rng = random.Random(seed)
    sizes = [rng.randint(2, 6) for _ in range(count)]
    return [{"text": " ".join(rng.choices(support.FILLER, k=x)), "label": x} for x in sizes]


@pytest.mark.slow
@pytest.mark.usefixtures("one_fold")
def test_one_record_takes_a_new_task_through_every_command(folders, tmp_path, monkeypatch):
    monkeypatch.setitem(task_specs.TASKS, "counting", COUNTING)
    monkeypatch.chdir(tmp_path)
    flags = {"init_checkpoint": folders(**support.NO_DROPOUT), "learning_rate": 0.01}
    flags |= {"train_file": counted(200, 0), "eval_file": counted(40, 1), "num_train_epochs": 25}
    assert (
        keras_bert.train(**flags, output_dir="model", task="counting").report["eval_pearson"] > 0.9
    )

    report = keras_bert.tasks.evaluation.run(model="model", eval_file=counted(40, 2))
    assert report["kind"] == "counting"
    assert report["eval_mean_error"] < 0.5
    assert "counts words" in (tmp_path / "model/README.md").read_text()
    assert "Correlation" in (tmp_path / "report.html").read_text()

    figures = keras_bert.tasks.distillation.run(
        **flags, teacher="model", output_dir="student", num_texts=300
    )
    assert figures["student"]["score"] > 0.9

    texts = ["it is", "it is a very film"]
    expected = keras_bert.load("student").predict(texts)
    np.testing.assert_allclose([x["words"] for x in expected], [2, 5], atol=0.7)
    keras_bert.export.to_saved_model("student", "served")
    keras_bert.export.to_tflite("student", "student.tflite")
    served = ServedModel(tmp_path / "served").predict({"text": texts})["words"]
    support.assert_same_results([{"words": x} for x in served.tolist()], expected)
    for export in ("served", "student.tflite"):
        support.assert_same_results(keras_bert.load(export).predict(texts), expected)


class TwoTowers(Objective):
    """Pulls the two texts of an example together or apart, with a learnt scale of its own."""

    def __init__(self, encoder):
        self.scale = keras.layers.Dense(1, kernel_initializer="ones")
        self.scale.build((None, 1))
        super().__init__(encoder, self.scale)

    def loss(self, batch):
        inputs = model_inputs(batch)  # [examples, 2, length]
        rows = {k: tf.reshape(x, [-1, x.shape[-1]]) for k, x in inputs.items() if x.shape.rank == 3}
        tokens = self.model(inputs | rows, training=True)["sequence_output"]
        vectors = tf.math.l2_normalize(BertPooling("mean")(tokens, mask=rows["padding_mask"]), -1)
        logits = self.scale(tf.reduce_sum(vectors[::2] * vectors[1::2], -1, keepdims=True))[:, 0]
        losses = tf.nn.sigmoid_cross_entropy_with_logits(batch["labels"], logits)
        return tf.reduce_sum(batch["example_weights"] * losses)


@pytest.mark.slow
def test_a_two_tower_objective_trains_an_embedder(trainer, start, tmp_path):
    reviews = support.reviews(400)
    random.Random(0).shuffle(reviews)
    texts, labels = map(np.array, zip(*reviews, strict=True))
    tokens = keras_bert.BertTokenizer(start.vocabulary)(texts.tolist())
    arrays = {name: ids.numpy().reshape(200, 2, -1) for name, ids in tokens.items()}
    data = Examples(arrays | {"labels": np.float32(labels[::2] == labels[1::2])})
    objective = TwoTowers(trainer.new_model(keras_bert.BertEncoder, start))
    trainer.train(objective, Plan(data=data, steps=200))
    assert objective.scale.kernel[0, 0] > 1.2

    keras_bert.export.to_saved_model(tmp_path / "out", tmp_path / "1", normalize=True)
    served = ServedModel(tmp_path / "1").predict(
        {"text": ["a good film", "it is fine", "a bad film"]}
    )
    good, fine, bad = served["embedding"]
    assert good @ fine > good @ bad + 0.5


class Scorer(ModelWithHead):
    """Its layers have weights named `gamma` and `beta`, a scalar one, and state outside them."""

    task = "scoring"

    def __init__(self, encoder, mode="cls", scale=1.0, **kwargs):
        super().__init__(encoder, **kwargs)
        self.pool, self.scale = keras_bert.layers.BertPooling(mode), scale
        self.standardize = keras.layers.Normalization()
        self.norm = keras.layers.LayerNormalization(gamma_initializer="random_normal")

    def get_config(self):
        return super().get_config() | {"mode": self.pool.mode}

    def call(self, inputs):
        vectors = self.pool(self.encoder(inputs)["sequence_output"])
        return self.scale * self.norm(self.standardize(vectors))


def test_an_own_task_reopens_with_its_norms_and_arguments(folders, tmp_path, caplog):
    model, inputs = Scorer.from_pretrained(folders(), mode="mean"), support.random_inputs([5, 3])
    model.standardize.adapt(np.random.default_rng(0).normal(2, 3, (4, model.config.hidden_size)))
    model.save_pretrained(tmp_path)
    assert "The argument 'scale' of Scorer is not stored" in caplog.text
    np.testing.assert_allclose(Scorer.from_pretrained(tmp_path)(inputs), model(inputs), atol=1e-6)
