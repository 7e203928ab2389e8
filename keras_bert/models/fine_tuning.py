"""The models that the paper fine-tunes (sections 4 and 5.3): each is the encoder and one layer."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

import keras
from keras import ops

from keras_bert.checkpoints.pretrained import label_names
from keras_bert.config import ProblemType
from keras_bert.errors import InputError
from keras_bert.families.family import Head
from keras_bert.io import files
from keras_bert.keras_compat import losses
from keras_bert.layers.heads import BagOfWordsHead, ScopeHead, SpanHead, pool, unit_length
from keras_bert.layers.layout import TOKEN_INPUTS, as_inputs
from keras_bert.layers.parts import Roles, Tensor, serializable
from keras_bert.models.encoder import BertEncoder
from keras_bert.models.with_head import ModelWithHead, SequenceModel

# The label of a token that the loss leaves out, such as a word's later pieces.
IGNORED = -100


@serializable
class BertClassifier(SequenceModel):
    """A linear layer on the pooled `[CLS]` vector (section 4.1). It gives logits, [batch, labels].

    One label, such as `["score"]`, makes a regression model. `pairs=True` records that the model
    reads pairs of texts, so that its SavedModel takes a `text_pair`. With
    `head_reads_embedding`, the layer reads the mean of the tokens' vectors at length 1 instead,
    which is what an embedder was trained to make useful.
    """

    task = "classification"
    stored_arguments = (
        *("labels", "problem_type", "head_reads_embedding"),
        *("scope_threshold", "bag_of_words"),
    )

    def __init__(
        self,
        encoder: BertEncoder,
        labels: Sequence[str],
        *,
        problem_type: ProblemType = "single_label",
        pairs: bool | None = None,
        head_reads_embedding: bool = False,
        **kwargs: Any,
    ) -> None:
        # Only a stored model has these two.
        scope_threshold = kwargs.pop("scope_threshold", None)
        has_words = kwargs.pop("bag_of_words", False)
        super().__init__(encoder, head_reads_embedding=head_reads_embedding, **kwargs)
        names = label_names(labels)
        if len(names) == 1 and problem_type == "single_label":
            problem_type = "regression"
        if problem_type not in get_args(ProblemType):
            raise InputError(f"problem_type is not one of {', '.join(get_args(ProblemType))}.")
        if problem_type == "regression" and len(names) > 1:
            raise InputError(
                f"A regression model has one output here, not {len(names)}. Train a model for each "
                "number, or get this one's vectors with --task=embedding."
            )
        self.settings = self.settings.replace(labels=names, problem_type=problem_type, pairs=pairs)
        self.head = self._linear_head(len(names), "head")
        self.scope = self.words = None
        if has_words:
            size = self.config.vocab_size
            self.words = BagOfWordsHead(size, len(names), dtype="float32", name="bag_of_words")
        if scope_threshold is not None:
            width = self.config.hidden_size
            self.scope = ScopeHead(width, len(names), dtype="float32", name="scope")

    @property
    def labels(self) -> list[str]:
        return list(self.settings.labels)

    def layers_by_role(self) -> Roles:
        scope = self.scope and {
            "scope.whitening": self.scope.whitening,
            "scope.means": self.scope.means,
        }
        words = self.words and {
            "bag_of_words.logits": self.words.logits,
            "bag_of_words.squared_norms": self.words.squared_norms,
        }
        return super().layers_by_role() | (scope or {}) | (words or {})

    @property
    def family_head(self) -> Head:
        head = super().family_head
        if self.settings.head_reads_embedding:
            return Head("", {"output": head.scopes["output"]}, dropout=None)
        return head

    def call(self, inputs: Mapping[str, Tensor], training: bool | None = None) -> Tensor:
        if not self.settings.head_reads_embedding:
            return self.head(self.pooled(inputs, training), training=training)
        return self._logits(self._embedding(inputs, training), inputs)

    def logits_and_topic(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        features, topic = self.features_and_topic(inputs)
        return self._logits(features, inputs), topic

    def features_and_topic(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Returns what the last layer reads, and the unit vector by which a text is in scope.

        Fine-tuning leaves little but the class in `[CLS]`. So a head on that takes the mean of the
        middle layer's tokens, which still knows what a text is about.
        """
        if self.settings.head_reads_embedding:
            embedding = self._embedding(inputs, False)
            return embedding, unit_length(embedding)
        outputs = self._encode(inputs, False, return_hidden_states=True)
        middle = outputs["hidden_states"][self.config.num_hidden_layers // 2]
        is_real = ops.cast(ops.expand_dims(as_inputs(inputs)["padding_mask"], -1), "float32")
        topic = unit_length(ops.mean(ops.cast(middle, "float32") * is_real, axis=1))
        return self._pool(outputs, False), topic

    def _embedding(self, inputs: Mapping[str, Tensor], training: bool | None) -> Tensor:
        inputs = as_inputs(inputs)
        sequence = self.encoder(inputs, training=training)["sequence_output"]
        vectors = pool(self.settings.pooling, sequence, inputs["padding_mask"])
        return unit_length(vectors) if self.settings.normalize else vectors

    def _logits(self, features: Tensor, inputs: Mapping[str, Tensor]) -> Tensor:
        if self.words is None:
            return self.head(features)
        inputs = as_inputs(inputs)
        return self.head(features) + self.words(inputs["token_ids"], inputs["padding_mask"])

    def default_loss(self) -> keras.Loss:
        return losses.of_problem(self.settings.problem_type)


@serializable
class BertQuestionAnswerer(ModelWithHead):
    """Finds an answer's span (section 4.2): `start_logits` and `end_logits`, [batch, length].

    In `fit`, the targets are a dict with those keys and the answer's first and last positions.
    """

    task = "question_answering"

    def __init__(self, encoder: BertEncoder, **kwargs: Any) -> None:
        super().__init__(encoder, **kwargs)
        stddev = self.config.initializer_range
        self.transform = self._family_transform()
        self.head = SpanHead(
            dropout=self._head_dropout,
            initializer_range=stddev,
            dtype=self.dtype_policy,
            name="head",
        )
        self.head.build((None, None, self.config.hidden_size))

    def call(self, inputs: Mapping[str, Tensor], training: bool | None = None) -> dict[str, Tensor]:
        sequence = self.encoder(inputs, training=training)["sequence_output"]
        return self.head(self._transformed(sequence, training), training=training)

    def default_loss(self) -> dict[str, keras.Loss]:
        return {"start_logits": losses.cross_entropy(), "end_logits": losses.cross_entropy()}


@serializable
class BertMultipleChoice(SequenceModel):
    """Scores each (context, ending) pair with a linear layer on its pooled vector (section 4.4).

    Inputs of [batch, choices, length] give logits of [batch, choices]. Inputs of [pairs, length]
    give [pairs, 1].
    """

    task = "multiple_choice"
    input_rank = 3

    def __init__(self, encoder: BertEncoder, **kwargs: Any) -> None:
        super().__init__(encoder, **kwargs)
        self.head = self._linear_head(1, "head")

    def call(self, inputs: Mapping[str, Tensor], training: bool | None = None) -> Tensor:
        inputs = as_inputs(inputs, self.input_rank)
        shape = ops.shape(inputs["token_ids"])
        for name in TOKEN_INPUTS:
            inputs[name] = ops.reshape(inputs[name], (-1, shape[-1]))
        logits = self.head(self.pooled(inputs, training), training=training)
        return logits if len(shape) == 2 else ops.reshape(logits, shape[:2])


@serializable
class BertTagger(ModelWithHead):
    """A linear layer on each token (section 5.3). It gives logits, [batch, length, labels].

    The default loss leaves out padding, and tokens that are labelled -100.
    """

    task = "tagging"
    stored_arguments = ("labels",)

    def __init__(self, encoder: BertEncoder, labels: Sequence[str], **kwargs: Any) -> None:
        super().__init__(encoder, **kwargs)
        self.settings = self.settings.replace(labels=label_names(labels))
        self.transform = self._family_transform()
        self.head = self._linear_head(len(labels), "head")

    @property
    def labels(self) -> list[str]:
        return list(self.settings.labels)

    def call(self, inputs: Mapping[str, Tensor], training: bool | None = None) -> Tensor:
        sequence = self.encoder(inputs, training=training)["sequence_output"]
        return self.head(self._transformed(sequence, training), training=training)

    def default_loss(self) -> keras.Loss:
        return losses.cross_entropy(ignore_class=IGNORED)

    def load_assets(self, dir_path: str | None) -> None:
        """Release 1.0 labelled whole words. Only its `.keras` files have no `tokenizer.json`."""
        names = files.list_folder(files.join(dir_path, "encoder")) if dir_path else []
        is_from_1_0 = "vocab.txt" in names and "tokenizer.json" not in names
        if is_from_1_0 and self.settings.tag_unit == "spaced_part":
            self.settings = self.settings.replace(tag_unit="word")
