"""`train --labels`: texts of which few or none have a label, and which can give a score."""

import dataclasses
import functools
import math
import os
from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np
from absl import logging

from keras_bert.auto import active_learning
from keras_bert.auto.active_learning import LEAST_TO_SCORE, ROWS_A_ROUND
from keras_bert.auto.calibration import Calibration, check_precision
from keras_bert.auto.cross_validation import (
    ENOUGH_TO_TEST,
    FOLDS,
    CrossValidation,
    Split,
    deal_folds,
)
from keras_bert.checkpoints.settings import Settings
from keras_bert.data.learnt_rows import LearntRows
from keras_bert.data.readers.categories import Category, read_categories, read_partly_labelled
from keras_bert.data.readers.reviews import PICKED, RANDOM
from keras_bert.data.readers.texts import Example, trained_column
from keras_bert.data.tables import spellings
from keras_bert.data.tables.sources import Source, TableOptions, parts
from keras_bert.data.tables.table import listing
from keras_bert.errors import InputError
from keras_bert.task_specs.links import Softmax
from keras_bert.task_specs.spec import (
    MINILM,
    MPNET,
    MULTILINGUAL_MINILM,
    Dataset,
    DefaultCheckpoints,
)

# The choice doesn't depend on the number of labels, so that every round has the same vectors.
CHECKPOINTS = DefaultCheckpoints((MINILM, MINILM, MPNET), (MULTILINGUAL_MINILM,) * 3)
# The neighbour graph takes time by the square of this, and more texts would add little.
_MOST_UNLABELLED = 20_000
# With fewer rows a category, a user's own labels are likely examples that were picked as clear.
_SAMPLE_ROWS_A_CLASS = 5
_ENOUGH_TO_FINE_TUNE = 300  # Fair rows, which must show whether it helps.


def picked_as(text: Example) -> str | None:
    """Returns how a `label_next.csv` came to ask about a text, if one did."""
    return (text.cells or {}).get(PICKED)


@dataclasses.dataclass(frozen=True)
class Pool:
    """The categories, and all distinct texts in an order that is random and the same each round."""

    categories: Sequence[Category]
    texts: Sequence[Example]
    out_of_scope_label: str | None
    folders: Sequence[str]  # Of the files, where an earlier round may have left its vectors.
    trained_column: str | None
    learnt: LearntRows = dataclasses.field(default_factory=LearntRows)  # By the starting model.

    @classmethod
    def read(
        cls,
        source: Source,
        labels: Source,
        options: TableOptions,
        out_of_scope_label: str | None,
        seed: int,
    ) -> Self:
        other = out_of_scope_label and spellings.look(out_of_scope_label)
        categories = [
            x for x in read_categories(labels, options) if spellings.look(x.name) != other
        ]
        if len(names := [category.name for category in categories]) < 2:
            raise InputError(
                f"--labels needs two categories or more, and has {listing(names) or 'none'}. Give "
                "their names with commas, or name a table of label and description."
            )
        names += filter(None, [out_of_scope_label])
        texts = read_partly_labelled(source, options, names)
        texts = [texts[row] for row in active_learning.random_order([x.text for x in texts], seed)]
        kept = [x for row, x in enumerate(texts) if row < _MOST_UNLABELLED or x.label is not None]
        if unused := len(texts) - len(kept):
            message = "A random %d of the %d texts are enough. The other %d are not used."
            logging.warning(message, len(kept), len(texts), unused)
        paths = [part for part in parts(source)[::-1] if isinstance(part, str)]
        folders = list(dict.fromkeys(os.path.dirname(path) or "." for path in paths))
        pool = cls(categories, kept, out_of_scope_label, folders, trained_column(options, kept[0]))
        if unknown := [x.name for x in categories if not (x.text or pool.counts[x.name])]:
            raise InputError(
                f"--labels: {listing(unknown)} say nothing about their texts, and no row has them. "
                "Name them in words, give --labels a table of label and description, or label a "
                "few rows of each."
            )
        return pool

    @functools.cached_property
    def counts(self) -> Counter[object]:
        return Counter(text.label for text in self.texts)

    @functools.cached_property
    def labelled(self) -> np.ndarray:
        """The positions of the rows of `data`."""
        return np.flatnonzero([x.label not in (None, self.out_of_scope_label) for x in self.texts])

    @functools.cached_property
    def data(self) -> Dataset[Example]:
        settings = Settings(
            task="classification",
            pairs=False,
            labels=tuple(category.name for category in self.categories),
            out_of_scope_label=self.out_of_scope_label,
            text_columns=self.texts[0].text_columns,
            trained_column=self.trained_column,
        )
        return Dataset(settings, [x for x in self.texts if x.label is not None]).set_apart()

    @property
    def without_rows(self) -> list[str]:
        return [category.name for category in self.categories if not self.counts[category.name]]

    @functools.cached_property
    def is_fair(self) -> np.ndarray:
        return self.are_fair(self.data.rows)

    def are_fair(self, rows: Sequence[Example]) -> np.ndarray:
        """Says of labelled rows whether each may count in a score or a threshold.

        Random rows do. The user's own labels do if they cover every text, or look like a sample.
        """
        own = [row.label for row in self.data.rows if picked_as(row) is None]
        count = len(self.categories)
        is_sample = len(set(own)) == count and len(own) >= _SAMPLE_ROWS_A_CLASS * count
        is_whole = len(own) == len(self.data) and not self.counts[None]
        kinds = (RANDOM, None) if is_sample or is_whole else (RANDOM,)
        is_fair = np.array([picked_as(row) in kinds for row in rows], bool)
        return is_fair & ~self.learnt.holds(map(self.data.spec.key, rows))

    @property
    def fair_rows(self) -> int:
        return int(self.is_fair.sum())

    def split(self, seed: int) -> Split:
        """Holds out only fair rows, and none if they are too few to give a score."""
        data, folds = self.data, np.full(len(self.data), -1)
        if len(fair := np.flatnonzero(self.is_fair).tolist()) < LEAST_TO_SCORE:
            return Split(folds, range(0), is_representative=False, keeps_fold_model=False)
        labels = [data.rows[row].label for row in fair]
        folds[fair] = deal_folds([data.keys[row] for row in fair], labels, FOLDS, seed)
        tested = range(min(FOLDS, math.ceil(ENOUGH_TO_TEST / np.sum(folds == 0))))
        return Split(folds, tested, is_representative=True, keeps_fold_model=False)

    def validation(self, precision: float | None, seed: int) -> CrossValidation:
        """With no rows to hold out, the scores stay as the probe gives them."""
        split, link = self.split(seed), Softmax()
        self._check_precision(precision)
        check_precision(link, precision, int(np.isin(split.folds, split.tested).sum()))
        fixed = None if split.tested else Calibration(link)
        return CrossValidation(self.data, split, precision, fixed)

    @property
    def can_test_fine_tuning(self) -> bool:
        return not self.without_rows and self.fair_rows >= _ENOUGH_TO_FINE_TUNE

    def candidates(self) -> tuple[list[int], list[int]]:
        """Returns the unlabelled texts that may be asked about at random, and as informative.

        One that was asked about and left empty isn't asked about again, until no other is left.
        """
        askable = [row for row, x in enumerate(self.texts) if x.label is None or picked_as(x)]
        unlabelled = [row for row in askable if self.texts[row].label is None]
        rows = [row for row in unlabelled if not picked_as(self.texts[row])] or unlabelled
        reserve = set(askable[: active_learning.reserve_size(len(askable))])
        return [x for x in rows if x in reserve], [x for x in rows if x not in reserve]

    def method(self) -> str:
        """Says which rows gave the score."""
        kinds = Counter(
            picked_as(x) for x, y in zip(self.data.rows, self.is_fair, strict=True) if y
        )
        sentences = []
        if kinds[RANDOM]:
            sentences.append(f"{kinds[RANDOM]:,} were drawn at random from the texts.")
        if kinds[None] and self.counts[None]:
            sentences.append(
                f"{kinds[None]:,} came with labels, and the score holds for the unlabelled texts "
                "only if those are alike."
            )
        if others := int(np.sum(~self.is_fair)):
            sentences.append(
                f"Another {others:,} labelled rows are no fair sample, so they are learnt but "
                "count in no score or threshold."
            )
        if skipped := sum(x.label is None and picked_as(x) == RANDOM for x in self.texts):
            sentences.append(
                f"{skipped:,} random rows were left empty. If they were the hard ones, the score "
                "is too high."
            )
        if self.counts[None] and self.are_fair(self.data.off_topic).any():
            sentences.append(
                "Unlabelled texts like the out-of-scope rows were kept out of the classes, so the "
                "share of those rows that it catches is a little too high."
            )
        return " ".join(sentences)

    def labels_needed(self, wanted: int = LEAST_TO_SCORE) -> str:
        """Says what it takes to have `wanted` rows that can be held out."""
        fair = self.fair_rows
        need = f"it takes {wanted:,} labelled rows drawn at random, and there are {fair:,}"
        need += " that the starting model wasn't trained on" * bool(self.learnt.digests)
        if len(self.candidates()[0]) < wanted - fair:  # The reserve is a fifth of the texts.
            return f"{need}. Add more texts"
        drawn = [x.label for x in self.texts if picked_as(x) == RANDOM and x.label is not None]
        on_topic = 1 - sum(x == self.out_of_scope_label for x in drawn) / (len(drawn) + 1)
        labels, rounds = len(self.data), 0
        while fair < wanted:
            fair += math.ceil(on_topic * active_learning.random_rows_wanted(labels, fair))
            labels, rounds = labels + ROWS_A_ROUND, rounds + 1
        times = "once" if rounds == 1 else f"for {rounds} more rounds"
        return f"{need}. Fill in label_next.csv {times}, which is {rounds * ROWS_A_ROUND:,} labels"

    def _check_precision(self, precision: float | None) -> None:
        if precision is None or precision == 1:  # No number of rows shows that.
            return
        if self.fair_rows < (wanted := max(math.ceil(precision / (1 - precision)), LEAST_TO_SCORE)):
            raise InputError(
                f"--target_precision={precision} can't be measured yet: "
                f"{self.labels_needed(wanted)}. Leave that flag out until then."
            )

    def check_fine_tuning(self, flag: str) -> None:
        if lacking := self.without_rows:
            cause = f"would forget the categories that have no rows ({listing(lacking, 3)})"
        elif self.fair_rows < LEAST_TO_SCORE:
            cause = f"can't be tested yet: {self.labels_needed()}"
        else:
            return
        raise InputError(f"--{flag} asks for fine-tuning, which {cause}. Leave that flag out.")
