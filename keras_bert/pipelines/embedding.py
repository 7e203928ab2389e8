"""One vector for a text."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from keras_bert.checkpoints.settings import Settings
from keras_bert.data.collection import Collection
from keras_bert.data.readers.pairs import Pairs, read_pairs
from keras_bert.data.readers.texts import Example
from keras_bert.data.tables.options import TableOptions
from keras_bert.data.tables.sources import Source
from keras_bert.engines.engine import Engine
from keras_bert.errors import InputError
from keras_bert.evaluation.classification import regression_metrics
from keras_bert.evaluation.retrieval import retrieval_metrics
from keras_bert.evaluation.similarity import paired_similarities
from keras_bert.models.embedder import BertEmbedder
from keras_bert.pipelines import whole_texts
from keras_bert.pipelines.pipeline import Arrays, Evaluation, Pipeline, Prepared, Result
from keras_bert.pipelines.progress import progress_bar
from keras_bert.pipelines.search import Search
from keras_bert.text.tensors import Tensors
from keras_bert.text.vocabulary import Vocabulary

_INPUTS = ("token_ids", "segment_ids", "padding_mask")
# Every embedder answers to these two names. Each stands for the first of its list that the model
# has, or else for no prompt.
_ROLES = {"query": ("query",), "document": ("document", "passage", "corpus")}


def prompt_text(settings: Settings, name: str | None) -> str:
    prompts = settings.prompts or {}
    if name and name not in prompts and name not in _ROLES:
        raise InputError(
            f"The model has no prompt named {name!r}. Choose one of "
            f"{', '.join(prompts | _ROLES)}, or put your own words before each text."
        )
    return next(filter(None, map(prompts.get, _ROLES.get(name, (name,)))), "") if name else ""


class EmbeddingPipeline(Pipeline):
    model_class = BertEmbedder
    takes_any_model = gives_vectors = True

    def __init__(self, vocabulary: Vocabulary, settings: Settings, engine: Engine) -> None:
        super().__init__(vocabulary, settings, engine)
        self._prompt = prompt_text(settings, settings.prompt)
        self._prompt_end = 0
        if self._prompt and not settings.include_prompt:
            tokens = int(tf.size(self.tokenizer.encode([self._prompt])))
            self._prompt_end = vocabulary.template.start_after() + tokens

    def embed(self, texts: Any, *, prompt: str | None = None) -> np.ndarray:
        """Returns a float32 array, [texts, width].

        `prompt` names one of the model's prompts. "query" and "document" suit every model.
        """
        pipeline, tensors = self.with_prompt(prompt), self.to_tensors(texts, None)
        count, done = len(tensors["text"]), 0
        if not count:
            return self.embed([""])[:0]
        with progress_bar("Embedding", count) as advance:
            for chunk in pipeline.run(tensors):
                found = chunk["embedding"]
                if not done:
                    vectors = np.empty((count, found.shape[1]), np.float32)
                vectors[done : done + len(found)] = found
                done += len(found)
                advance(len(found))
        return vectors

    def with_prompt(self, name: str | None) -> Self:
        """Returns a pipeline on the same engine that puts this prompt before each text."""
        is_same = name is None or prompt_text(self.settings, name) == self._prompt
        return self if is_same else self._prompted(name)

    @functools.cached_property
    def _prompted(self) -> Any:
        return functools.cache(
            lambda name: type(self)(
                self.vocabulary, self.settings.replace(prompt=name), self.engine
            )
        )

    @staticmethod
    def forward(model: Any, inputs: Tensors) -> Tensors:
        return {"embedding": model(inputs, training=False)}

    def prepare(self, texts: Tensors) -> Prepared:
        prompted = tf.strings.join([self._prompt, texts["text"]]) if self._prompt else texts["text"]
        prepared = whole_texts.prepare_single(self, prompted)
        if self._prompt_end:  # Marked as `BertEmbedder` reads it, in each text's first window.
            mask, index = prepared.inputs["padding_mask"], prepared.text_index
            is_first = index != tf.pad(index, [[1, 0]], constant_values=-1)[:-1]
            is_prompt = is_first[:, None] & (tf.range(tf.shape(mask)[1]) < self._prompt_end)
            prepared.inputs["segment_ids"] = mask * tf.cast(is_prompt, mask.dtype)
        return prepared

    def decode(self, texts: Tensors, prepared: Prepared, outputs: Tensors) -> Tensors:
        vectors = whole_texts.mean_of_windows(outputs["embedding"], prepared)
        if self.settings.normalize and self.settings.long_text == "windows":
            # As long as its windows' vectors: 1, unless `truncate_dim` has cut them.
            lengths = tf.norm(outputs["embedding"], axis=-1, keepdims=True)
            vectors = tf.math.l2_normalize(vectors, -1)
            vectors *= whole_texts.mean_of_windows(lengths, prepared)
        return {"embedding": vectors}

    def to_results(self, decoded: Arrays) -> list[Result]:
        return [{"embedding": vector} for vector in decoded["embedding"].tolist()]

    @staticmethod
    def read_labelled(path: Source, options: TableOptions, settings: Settings) -> Pairs:
        return read_pairs(path, options)

    def score(self, examples: Pairs, prefixes: Sequence[int] = ()) -> Evaluation:
        """Searches a collection, or correlates the similarities of pairs with their labels.

        Each of `prefixes` adds the main score of vectors that are cut to that width.
        """
        if isinstance(examples, Collection):
            search, main = Search(examples, self), "eval_ndcg_at_10"

            def metrics(width: int | None) -> dict[str, float]:
                return retrieval_metrics(search.rankings(width=width), examples.grades)
        else:
            gold, main = np.array([example.label for example in examples]), "eval_spearman"

            def metrics(width: int | None) -> dict[str, float]:
                return regression_metrics(gold, self.compare(examples, width))

        cut = {f"{main}_dim_{width}": metrics(width)[main] for width in prefixes}
        return Evaluation(metrics(None) | cut | {"eval_examples": len(examples)})

    def compare(self, pairs: Sequence[Example], width: int | None = None) -> np.ndarray:
        """Returns how alike the two texts of each pair are."""
        first = self.embed([pair.text for pair in pairs])[:, :width]
        second = self.embed([pair.text_pair for pair in pairs])[:, :width]
        return paired_similarities(self.settings.similarity, first, second)

    def token_sequences(self, texts: Sequence[str], prompt: str | None) -> Iterator[np.ndarray]:
        """Yields the token ids and segment ids of each text, or of its first window."""
        for _, _, prepared in self.with_prompt(prompt).prepared_chunks(
            self.to_tensors(texts, None)
        ):
            ids, segments, mask = (prepared.inputs[name].numpy() for name in _INPUTS)
            for row in np.unique(prepared.text_index, return_index=True)[1]:
                yield np.stack([ids[row], segments[row]])[:, mask[row] > 0]
