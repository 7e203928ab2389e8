"""Fits a linear probe to texts' embeddings, and chooses its details on held-out rows."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from keras_bert.auto import starting_model
from keras_bert.auto.bag_of_words import BagOfWords, TokenCounts, without_words
from keras_bert.auto.cross_validation import FOLDS, CrossValidation, Selection, better, select
from keras_bert.auto.defaults import Choices
from keras_bert.auto.linear_probe import LinearProbe, SelfTraining, label_texts
from keras_bert.auto.run_cache import RunCache, name_of
from keras_bert.checkpoints.checkpoint import BAG_OF_WORDS, Checkpoint
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.task_specs.links import Link
from keras_bert.task_specs.spec import Dataset

_VALUES_OF_C = (1.0, 10.0, 100.0)
_VOTING_NEIGHBOURS = (8, 1)


def regularised(probe: LinearProbe, values: Sequence[float]) -> Selection[LinearProbe]:
    """Picks the probe's C on held-out rows. Without any, it is the middle value."""
    split = probe.validation.split
    candidates = [Selection(dataclasses.replace(probe, C=x)) for x in values]
    if not split.is_representative:
        return candidates[len(values) // 2]
    predictions = [x.estimator.out_of_fold(split.tested) for x in candidates]
    return select(candidates, predictions, lambda predictions: predictions.loss)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ProbeFitting:
    validation: CrossValidation
    data: Dataset  # With any numbers standardised.
    known_labels: Sequence[str]  # Those that the starting model's head was trained on.
    unlabelled: Sequence[str]
    cache: RunCache
    choices: Choices

    def best_readout(self, start: Checkpoint) -> Selection[LinearProbe]:
        """Also tries `[CLS]`, and the mean of a lower layer. One pass gives all of their vectors.

        A model's top layers serve what it was trained for, and may have dropped what is asked here.
        """
        readouts = [
            start,
            start.lowest_layers(start.config.num_hidden_layers - start.config.num_blocks // 4),
            start.replace(settings=start.settings.replace(pooling="cls")),
        ]
        return self.fit(readouts, starting_model.embedder_of(*readouts))

    def fit(self, readouts: Sequence[Checkpoint], embedder: Pipeline) -> Selection[LinearProbe]:
        """`embedder` gives the vectors of all `readouts` side by side.

        A stored bag of words stays as it is, unless held-out rows can weigh it again.
        """
        data, labels, link = self.data, self.data.settings.labels, self.data.spec.link
        assert link is not None
        counts, targets = TokenCounts.of(embedder, data.rows), link.targets(data.examples, labels)
        words = self._bag_of_words(readouts[0], counts, link, targets)
        if words or self.choices.flags["bag_of_words"] is False:
            readouts = list(map(without_words, readouts))
        texts = {
            "rows": [row.text for row in data.rows],
            "labels": list(label_texts(labels).values()),
            "unlabelled": self.unlabelled if link.is_exclusive else [],
        }
        joined = self.cache.arrays(
            f"vectors{name_of(readouts[0])}",
            lambda: {key: embedder.embed(x) for key, x in texts.items()},
        )

        def vectors(key: str, place: int) -> np.ndarray:
            return np.hsplit(joined[key], len(readouts))[place]

        probes = [
            LinearProbe(
                validation=dataclasses.replace(self.validation, words=words),
                start=start,
                offsets=counts.stored_logits(start) if start.settings.bag_of_words else None,
                link=link,
                vectors=vectors("rows", place),
                targets=targets,
                label_vectors=vectors("labels", place),
                is_new=np.array([label not in self.known_labels for label in labels]),
            )
            for place, start in enumerate(readouts)
        ]
        best, *others = candidates = [regularised(probe, _VALUES_OF_C) for probe in probes]
        if others:
            predictions = [x.estimator.on_all_rows for x in candidates]
            best = select(candidates, predictions, lambda predictions: predictions.loss)
        if not texts["unlabelled"]:
            return best
        place = [x.estimator is best.estimator for x in candidates].index(True)
        return self._self_trained(best, vectors("unlabelled", place))

    def _self_trained(
        self, plain: Selection[LinearProbe], unlabelled: np.ndarray
    ) -> Selection[LinearProbe]:
        what, ways = "Pseudo-labels for --unlabelled_file", []
        for neighbours in _VOTING_NEIGHBOURS:
            way = SelfTraining(unlabelled, neighbours)
            ways.append(Selection(dataclasses.replace(plain.estimator, self_training=way)))
        if not self.validation.split.is_representative:
            self.choices.note(what, "kept", "they usually help, and no rows could test that")
            return ways[0]
        return better(self.choices, what, [plain, *ways], lambda estimator: estimator.on_all_rows)

    def _bag_of_words(
        self, start: Checkpoint, counts: TokenCounts, link: Link, targets: np.ndarray
    ) -> BagOfWords | None:
        split, asked = self.validation.split, self.choices.flags["bag_of_words"]
        # Weighed without some label's rows, the words would drown what the model knows of it.
        lacks_labels = link.gives_probabilities and not targets.any(axis=0).all()
        if asked is False or not split.is_representative or (lacks_labels and not asked):
            return None
        return BagOfWords(
            tokens=start.required_vocabulary().tokens,
            counts=counts,
            link=link,
            targets=targets,
            # The first fold stays as it is, since its model may be the one that is saved.
            folds=np.where(split.folds > 0, 1 + (split.folds - 1) % (FOLDS - 1), split.folds),
            inherited=start.tensors.get(BAG_OF_WORDS[0]),
            is_required=bool(asked),
        )
