"""How well a model does: as figures, as one self-contained HTML page, and as a model card."""

from keras_bert.evaluation.report.card import model_card as model_card
from keras_bert.evaluation.report.report import Report as Report
from keras_bert.evaluation.report.report import make_report as make_report
