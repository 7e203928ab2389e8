"""`suspects.csv`: the rows whose label the model disputes, as a sheet that `train` reads back."""

from keras_bert.data.readers import reviews
from keras_bert.evaluation.figures import largest_first
from keras_bert.evaluation.results import EvaluationResults

_MOST_ROWS = 100


def suspects_sheet(out_of_fold: EvaluationResults) -> str | None:
    """Lists the likeliest to be mislabelled first, but none that an earlier sheet has settled.

    Returns None if no label is in doubt. Only the rows of a classifier's table can be read back.
    """
    sheet = []
    for index in largest_first(out_of_fold.label_issue_scores):
        row = out_of_fold.rows[index]
        if row.cells and row.label_columns and reviews.CURRENT not in row.cells:
            texts = [row.text] if row.text_pair is None else [row.text, row.text_pair]
            label = reviews.label_key(row.cells, row.label_columns)
            sheet.append(
                {name: cell for name, cell in row.cells.items() if name != reviews.PICKED}
                | {reviews.CURRENT: row.label, reviews.SUGGESTED: out_of_fold.answers[index]}
                | {reviews.ROW_KEY: f"{reviews.row_key(*texts)}-{label}"}
            )
    columns = out_of_fold.rows[0].label_columns
    return reviews.sheet_text(sheet[:_MOST_ROWS], columns) if sheet else None
