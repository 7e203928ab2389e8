"""From a graph's outputs to each task's results. `keras_bert.pipelines` explains the rules."""

import functools
import itertools
import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from . import prompts
from .entities import Decoder, rated
from .errors import InputError
from .explanation import Explainer
from .model import Model, Outputs, Result, as_texts, joined_columns, softmax
from .passages import Cutter, VectorType, check_vector_type, embed_passages, quantized
from .spans import Span, Spans
from .stored import Interpreter
from .tags import UNSPACED_PATTERN, WORD_PATTERN, match_numbers
from .tokenizer import Sequence, Tokenizer, best_places

_IMPOSSIBLE = np.float32(-1e9)


def _mean(outputs: list[Outputs], name: str) -> np.ndarray:
    return np.mean([one[name] for one in outputs], axis=0) if outputs[1:] else outputs[0][name]


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


class _WithSpans(Model):
    @functools.cached_property
    def _spans(self) -> Spans:
        return Spans(self._tokenizer)

    def _run_each(
        self, groups: Iterator[list[Sequence]]
    ) -> Iterator[tuple[list[Sequence], list[Outputs]]]:
        """Yields each text's windows together with their outputs."""
        windows, same_windows = itertools.tee(groups)
        return zip(windows, self._run(same_windows), strict=True)


class Classifier(Model):
    def __init__(self, settings: dict[str, Any], tokenizer: Tokenizer, run: Interpreter) -> None:
        super().__init__(settings, tokenizer, run)
        self.pairs = self._settings["pairs"]
        self.text_inputs = ("text", "text_pair") if self.pairs else ("text",)

    def _second_texts(self, text_pairs: Any, count: int) -> Any:
        if self.pairs is None and text_pairs is not None:
            return as_texts(text_pairs, count)
        return super()._second_texts(text_pairs, count)

    def explain(
        self, texts: Any, text_pairs: Any = None, *, label: str | None = None
    ) -> list[Result]:
        explainer = Explainer(
            predict=self.predict,
            labels=self.labels,
            count_tokens=lambda text: len(self._tokenizer.encode(text)),
            room=functools.partial(self._tokenizer.room, self._max_length),
            long_text=self._settings["long_text"],
        )
        texts = as_texts(joined_columns(texts, self.text_columns))
        return explainer.explain(texts, self._second_texts(text_pairs, len(texts)), label)

    def _ranks(self) -> bool:
        return self._settings["problem_type"] != "regression"

    def _answer(self, texts: list[str], seconds: Any, top_k: int | None) -> list[Result]:
        pairs = ([sequence] for sequence in map(self._pair, texts, seconds or ()))
        groups = pairs if seconds else map(self._whole_text, texts)
        return [self._result(windows, top_k) for windows in self._run(groups)]

    def _result(self, windows: list[Outputs], top_k: int | None) -> Result:
        settings, labels, logits = self._settings, self.labels, _mean(windows, "logits")
        if settings["problem_type"] == "regression":
            is_squashed = settings.get("score_activation") == "sigmoid"
            return {"score": float((_sigmoid(logits) if is_squashed else logits)[0])}
        result: Result
        if settings["problem_type"] == "multi_label":
            scores, thresholds = _sigmoid(logits), settings.get("label_thresholds") or {}
            chosen = scores > np.array([thresholds.get(x, 0.5) for x in labels], np.float32)
            result = {"labels": list(itertools.compress(labels, chosen))}
            confidence = np.where(chosen, scores, 1 - scores).prod()
        else:
            scores, best = softmax(logits), logits.argmax()
            result, confidence = {"label": labels[best]}, scores[best]
        named = zip(labels, scores.tolist(), strict=True)
        result["scores"] = dict(sorted(named, key=lambda x: -x[1])[:top_k] if top_k else named)
        if (threshold := settings.get("scope_threshold")) is not None:
            result["in_scope"] = _mean(windows, "scope_score").item() >= threshold
        if (threshold := settings.get("confidence_threshold")) is not None:
            result["confident"] = bool(confidence >= threshold) and result.get("in_scope", True)
        return result


class MultipleChoice(Model):
    text_inputs = ("text", "endings")

    def _second_texts(self, text_pairs: Any, count: int) -> Any:
        rows = [] if text_pairs is None else list(text_pairs)
        if len(rows) != count or any(isinstance(row, str | bytes) or not len(row) for row in rows):
            raise InputError("Pass a list of endings for each text: predict(texts, [[a, b], ...]).")
        return list(map(as_texts, rows))

    def _answer(self, texts: list[str], seconds: Any, top_k: int | None) -> list[Result]:
        groups = ([self._pair(a, b) for b in row] for a, row in zip(texts, seconds, strict=True))
        logits = (np.array([one["logits"].item() for one in row]) for row in self._run(groups))
        return [{"choice": int(x.argmax()), "scores": softmax(x).tolist()} for x in logits]


class Embedder(Model):
    def __init__(self, settings: dict[str, Any], tokenizer: Tokenizer, run: Interpreter) -> None:
        super().__init__(settings, tokenizer, run)
        self._prompt_text(None)  # A wrong name is refused at once.

    def embed(
        self, texts: Any, *, prompt: str | None = None, vector_type: VectorType = "float32"
    ) -> np.ndarray:
        """Returns an array with a row for each text. `prompt` names one of the model's prompts."""
        check_vector_type(vector_type)
        texts, words = as_texts(texts), self._prompt_text(prompt)
        chosen = self._settings.get("prompt") if prompt is None else prompt
        if names := prompts.left_out(self._settings.get("prompts"), chosen):
            message = "The model has prompts (%s), and none is used. Choose one, as in prompt=%r."
            logging.getLogger(__name__).warning(message, ", ".join(names), names[0])
        is_pooled = not words or self._settings.get("include_prompt", True)
        end = 0 if is_pooled else 1 + len(self._tokenizer.encode(words))

        def windows_of(text: str) -> list[Sequence]:
            first, *_ = windows = self._whole_text(words + text)
            first.segments[:end] = [1] * min(end, len(first.ids))  # Segment 1 isn't pooled.
            return windows

        outputs = self._run(map(windows_of, texts or [""]))
        vectors = np.array(list(map(self._vector, outputs)), np.float32)
        return quantized(vectors[: len(texts)], vector_type)

    def embed_passages(
        self,
        documents: Any,
        *,
        prompt: str | None = None,
        passage_length: int | None = None,
        vector_type: VectorType = "float32",
    ) -> list[Result]:
        """Returns the `document`, `start`, `end` and `embedding` of each passage that it cuts."""
        check_vector_type(vector_type)
        if prompt is None and self._settings.get("prompt") in (None, "query"):
            prompt = "document"
        words = self._prompt_text(prompt)
        cutter = Cutter.of_model(self._tokenizer, self._max_length, passage_length, words)
        embed = functools.partial(self.embed, prompt=prompt, vector_type=vector_type)
        return list(embed_passages(enumerate(as_texts(documents)), cutter, embed))

    def _prompt_text(self, name: str | None) -> str:
        name = self._settings.get("prompt") if name is None else name  # An empty one asks for none.
        return prompts.text_of(self._settings.get("prompts"), name)

    def _vector(self, windows: list[Outputs]) -> np.ndarray:
        vector = _mean(windows, "embedding")
        if self._settings["normalize"] and windows[1:]:
            length = np.mean([np.linalg.norm(one["embedding"]) for one in windows])
            return vector * length / np.linalg.norm(vector)
        return vector

    def _answer(self, texts: list[str], seconds: Any, top_k: int | None) -> list[Result]:
        return [{"embedding": vector} for vector in self.embed(texts).tolist()]


class Tagger(_WithSpans):
    def _answer(self, texts: list[str], seconds: Any, top_k: int | None) -> list[Result]:
        ids, same_ids = itertools.tee(map(self._tokenizer.encode, texts))
        groups = (self._tokenizer.windows(row, self._max_length) for row in ids)
        answered = zip(
            texts, map(self._spans, texts, same_ids), self._run_each(groups), strict=True
        )
        return [{"entities": self._entities(text, spans, *rest)} for text, spans, rest in answered]

    @functools.cached_property
    def _decoder(self) -> Decoder:
        return Decoder(self._settings)

    def _first_pieces(self, text: str, spans: list[Span]) -> list[int]:
        """Returns the index of the first piece of each unit that gets a tag."""
        begins = [span.begins_word for span in spans]
        if self._settings["tag_unit"] == "word":
            words = match_numbers(text, WORD_PATTERN)
            for index, (start, end, _) in enumerate(spans[1:], 1):
                begins[index] &= not 0 < words[start] == words[end]
        elif self._settings["tag_unit"] == "part":
            unspaced = match_numbers(text, UNSPACED_PATTERN)
            for index, (before, (start, end, _)) in enumerate(itertools.pairwise(spans), 1):
                is_new = before.start < start and before.end <= start < end
                begins[index] |= is_new and any(unspaced[start : start + 2])
        return list(itertools.compress(itertools.count(), begins))

    def _entities(
        self, text: str, spans: list[Span], windows: list[Sequence], outputs: list[Outputs]
    ) -> list[Result]:
        places, firsts = best_places(windows), self._first_pieces(text, spans)
        logits = [outputs[window]["logits"][index] for window, index in (places[x] for x in firsts)]
        return self._decoder.entities(
            text,
            [spans[first].start for first in firsts],
            [spans[following - 1].end for following in [*firsts, len(spans)][1:]],
            np.array(logits, np.float32).reshape(-1, len(self.labels)),
        )


class QuestionAnswerer(_WithSpans):
    text_inputs = ("question", "context")

    def _answer(self, texts: list[str], seconds: Any, top_k: int | None) -> list[Result]:
        tokenizer, length, settings = self._tokenizer, self._max_length, self._settings
        budget = min(settings["max_query_length"], 3 * tokenizer.room(length, 2) // 4)
        encode = functools.lru_cache(tokenizer.encode)  # Several questions often share a context.
        spans_of = functools.lru_cache(lambda context: self._spans(context, encode(context)))

        def windows_of(question: str, context: str) -> list[Sequence]:
            ids = tokenizer.encode(question)
            windows = tokenizer.windows(
                encode(context), length, settings["doc_stride"], ids[:budget]
            )
            return [window._replace(is_cut=len(ids) > budget) for window in windows]

        answered = zip(seconds, self._run_each(map(windows_of, texts, seconds)), strict=True)
        return [self._result(context, spans_of(context), *rest) for context, rest in answered]

    def _result(
        self, context: str, spans: list[Span], windows: list[Sequence], outputs: list[Outputs]
    ) -> Result:
        places = np.array(best_places(windows), int).reshape(-1, 2)
        longest, bests, nulls = self._settings["max_answer_length"], [], []
        for number, (window, logits) in enumerate(zip(windows, outputs, strict=True)):
            starts, ends = logits["start_logits"], logits["end_logits"]
            inside = np.arange(window.start, window.start + window.length)
            total = sum(np.logaddexp.reduce(x[[0, *inside]]) for x in (starts, ends))
            nulls.append((starts[0] + ends[0], total))
            if len(firsts := places[places[:, 0] == number, 1]):
                lasts = firsts[:, None] + np.arange(longest)
                scores = starts[firsts, None] + ends[lasts.clip(max=inside[-1])]
                scores[lasts > inside[-1]] = _IMPOSSIBLE
                row, size = divmod(int(scores.argmax()), longest)
                first = window.skipped + firsts[row] - window.start
                bests.append((scores.max(), total, spans[first].start, spans[first + size].end))

        null = (*min(nulls, key=lambda x: x[0]), 0, 0)
        best = max(bests, key=lambda x: x[0], default=null)
        threshold = self._settings["null_threshold"]
        is_answered = threshold is None or null[0] - best[0] <= threshold
        score, total, start, end = best if is_answered else null
        answer = {"answer": context[start:end], "start": start, "end": end}
        return answer | rated(float(np.exp(score - total)), self._settings)


class MaskFiller(_WithSpans):
    def _ranks(self) -> bool:
        return True

    def _answer(self, texts: list[str], seconds: Any, top_k: int | None) -> list[Result]:
        return [{"masks": self._masks(text, top_k or 5)} for text in texts]

    def _masks(self, text: str, count: int) -> list[list[Result]]:
        tokenizer, fills = self._tokenizer, []
        ids = tokenizer.encode(text.replace("[MASK]", tokenizer.tokens[tokenizer.mask]))
        windows = tokenizer.windows(ids, self._max_length)
        masks = itertools.compress(best_places(windows), (id == tokenizer.mask for id in ids))
        for number, places in itertools.groupby(masks, lambda place: place[0]):
            positions = np.array([[position for _, position in places]], np.int32)
            inputs = self._inputs([windows[number]]) | {"mask_positions": positions}
            for scores in softmax(self._interpreter(inputs)["logits"][0]):
                best = np.argsort(-scores[: max(tokenizer.tokens) + 1], kind="stable")[:count]
                fills.append([{"token": self._shown(x), "score": float(scores[x])} for x in best])
        return fills

    def _shown(self, id: int) -> str:
        if self._tokenizer.content["model"]["type"] == "WordPiece":
            return self._tokenizer.tokens[id]
        return self._spans.spelling(id).decode(errors="replace").removeprefix(" ")


TASKS: dict[str, type[Model]] = {
    "classification": Classifier,
    "multiple_choice": MultipleChoice,
    "embedding": Embedder,
    "tagging": Tagger,
    "question_answering": QuestionAnswerer,
    "fill_mask": MaskFiller,
}
