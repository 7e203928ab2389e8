"""One vector for a text."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import tensorflow as tf
from absl import logging

from keras_bert.checkpoints.pretrained import PretrainedModel
from keras_bert.checkpoints.settings import Settings
from keras_bert.engines.engine import Engine
from keras_bert.io.progress import progress_bar
from keras_bert.lite.passages import VectorType, check_vector_type, quantized
from keras_bert.lite.prompts import left_out
from keras_bert.models.embedder import BertEmbedder
from keras_bert.pipelines.pipeline import Arrays, Pipeline, Prepared
from keras_bert.pipelines.predictor import Result, Texts, lite_errors, prompt_text
from keras_bert.text.tensors import TOKEN_INPUTS, Tensors
from keras_bert.text.vocabulary import Vocabulary


class EmbeddingPipeline(Pipeline):
    model_class = BertEmbedder
    takes_any_model = gives_vectors = True

    def __init__(
        self, vocabulary: Vocabulary, settings: Settings, engine: Engine, source: str | None = None
    ) -> None:
        super().__init__(vocabulary, settings, engine, source)
        self._prompt = prompt_text(settings, settings.prompt)
        self._has_warned = False
        self._prompted: dict[str, Self] = {}
        self._prompt_end = 0
        if self._prompt and not settings.include_prompt:
            tokens = int(tf.size(self.tokenizer.encode([self._prompt])))
            self._prompt_end = vocabulary.template.start_after() + tokens

    def predict(
        self, texts: Texts, text_pairs: Texts | None = None, *, top_k: int | None = None
    ) -> list[Result]:
        self._warn_of_unused_prompts(None)
        return super().predict(texts, text_pairs, top_k=top_k)

    def embed(
        self, texts: Texts, *, prompt: str | None = None, vector_type: VectorType = "float32"
    ) -> np.ndarray:
        with lite_errors():
            check_vector_type(vector_type)
        self._warn_of_unused_prompts(prompt)
        pipeline, tensors = self.with_prompt(prompt), self.to_tensors(texts, None)
        count, done = len(tensors["text"]), 0
        if not count:
            return self.embed([""], prompt="", vector_type=vector_type)[:0]
        with progress_bar("Embedding", count) as advance:
            for chunk in pipeline.run(tensors):
                part = quantized(chunk["embedding"], vector_type)
                if not done:
                    vectors = np.empty((count, part.shape[1]), part.dtype)
                vectors[done : done + len(part)] = part
                done += len(part)
                advance(len(part))
        return vectors

    def _warn_of_unused_prompts(self, name: str | None) -> None:
        chosen = self.settings.prompt if name is None else name
        if (names := left_out(self.settings.prompts, chosen)) and not self._has_warned:
            logging.warning(
                "The model was trained with a prompt before each text, and none is chosen. To "
                "predict, pass --prompt (in Python, prompt=) with one of: %s. An empty one asks "
                "for none.%s",
                ", ".join(names),
                " For a search, rename two of them query and document." * (chosen is not None),
            )
            self._has_warned = True

    def with_prompt(self, name: str | None) -> Self:
        """Returns a pipeline on the same engine that puts this prompt before each text."""
        if name is None or prompt_text(self.settings, name) == self._prompt:
            return self
        if name not in self._prompted:
            settings = self.settings.replace(prompt=name)
            self._prompted[name] = type(self)(self.vocabulary, settings, self.engine)
        return self._prompted[name]

    @staticmethod
    def forward(model: PretrainedModel, inputs: Tensors) -> Tensors:
        return {"embedding": model(inputs, training=False)}

    @classmethod
    def transformers_outputs(cls, model: PretrainedModel, inputs: Tensors) -> Tensors:
        outputs = model.encoder(inputs, training=False)
        names = {"sequence_output": "last_hidden_state", "pooled_output": "pooler_output"}
        return {theirs: outputs[ours] for ours, theirs in names.items() if ours in outputs}

    def prepare(self, texts: Tensors) -> Prepared:
        prompted = tf.strings.join([self._prompt, texts["text"]]) if self._prompt else texts["text"]
        prepared = self.prepare_single(prompted)
        if self._prompt_end:  # Marked as `BertEmbedder` reads it, in each text's first window.
            mask, index = prepared.inputs["padding_mask"], prepared.text_index
            is_first = index != tf.pad(index, [[1, 0]], constant_values=-1)[:-1]
            is_prompt = is_first[:, None] & (tf.range(tf.shape(mask)[1]) < self._prompt_end)
            prepared.inputs["segment_ids"] = mask * tf.cast(is_prompt, mask.dtype)
        return prepared

    def decode(self, texts: Tensors, prepared: Prepared, outputs: Tensors) -> Tensors:
        vectors = prepared.mean_of_windows(outputs["embedding"])
        if self.settings.normalize and self.settings.long_text == "windows":
            # As long as its windows' vectors: 1, unless `truncate_dim` has cut them.
            lengths = tf.norm(outputs["embedding"], axis=-1, keepdims=True)
            vectors = tf.math.l2_normalize(vectors, -1)
            vectors *= prepared.mean_of_windows(lengths)
        return {"embedding": vectors}

    def to_results(self, decoded: Arrays) -> list[Result]:
        return [{"embedding": vector} for vector in decoded["embedding"].tolist()]

    def token_sequences(self, texts: Sequence[str], prompt: str | None) -> Iterator[np.ndarray]:
        """Yields the token ids and segment ids of each text, or of its first window."""
        self._warn_of_unused_prompts(prompt or "")
        for _, _, prepared in self.with_prompt(prompt).prepared_chunks(
            self.to_tensors(texts, None)
        ):
            ids, segments, mask = (prepared.inputs[name].numpy() for name in TOKEN_INPUTS)
            for row in np.unique(prepared.text_index, return_index=True)[1]:
                yield np.stack([ids[row], segments[row]])[:, mask[row] > 0]


PIPELINE = EmbeddingPipeline
