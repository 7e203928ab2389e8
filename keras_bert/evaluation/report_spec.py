"""All that a report needs to know about a task. Each task's record holds one `ReportSpec`."""

import dataclasses
from typing import Literal

from keras_bert.evaluation import baselines

Section = Literal["scatter", "coverage", "calibration", "classes", "reasons", "worst", "suspects"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReportSpec:
    # For the model card.
    pipeline_tag: str  # The task's name on the Hugging Face hub.
    purpose: str  # Completes "This model ...". `{input}` is "a text" or "a pair of texts".
    arguments: str = ""  # An example of what `predict` takes, if not a text or a pair of texts.

    # The page's words.
    row_noun: str = "row"
    answer_noun: str = "answer"  # What has a confidence.
    label_caption: str = "Label"

    simple_baseline: baselines.SimpleBaseline | None = None
    # Every report has the scores and the comparison. A section with no figures is left out.
    sections: tuple[Section, ...] = ("coverage", "calibration", "classes", "suspects")
    answers_are_spans: bool = False  # Labels and answers quote the row's second text.
    answers_share_scale: bool = True  # False if only the order of the numbers means anything.

    def as_json(self) -> dict[str, object]:
        """The fields that the page and the card read, so that `report.json` renders alone."""
        return {name: x for name, x in vars(self).items() if isinstance(x, str | bool)}
