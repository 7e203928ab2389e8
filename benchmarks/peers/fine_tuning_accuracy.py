"""Fine-tunes with transformers, for the scores that stand beside ours in the manual.

    python -m benchmarks.peers.fine_tuning_accuracy squad TRAIN DEV --epochs=2 --learning_rate=5e-4

Tokenizing, windows, labels, training and decoding are done here, with transformers and PyTorch.
Only the file readers and the scorers are ours.
"""

import argparse
import itertools
import time

import numpy as np
import seqeval.metrics
import torch
import transformers
from scipy import stats
from sklearn import metrics

from benchmarks import workloads
from benchmarks.peers.torch_recipe import DEVICE, optimize
from keras_bert.data.batches import Examples
from keras_bert.data.readers.choices import iter_choices
from keras_bert.data.readers.glue import find_task, read_split
from keras_bert.data.readers.squad import has_unanswerable, read_questions
from keras_bert.data.readers.tagged import read_sentences
from keras_bert.data.tables.sources import TableOptions
from keras_bert.evaluation.squad import score_answers

PADDED = {"padding": True, "return_tensors": "pt"}


def batch_of(tensors, rows):
    """Returns some examples, padded to the longest of them."""
    mask = tensors["attention_mask"]
    longest = int(mask[rows].sum(-1).max())
    cut = {
        key: x[rows][..., :longest] if x.shape == mask.shape else x[rows]
        for key, x in tensors.items()
    }
    return {key: x.contiguous().to(DEVICE) for key, x in cut.items()}


def train(model, tensors, arguments):
    count = len(tensors["input_ids"])
    order = Examples({"token_ids": np.arange(count)}).batches(32, seed=torch.initial_seed())
    steps = arguments.steps or int(count / 32 * arguments.epochs)
    rows = [batch["token_ids"] for batch, _ in itertools.islice(order, steps)]

    def loss(chosen):
        with torch.autocast(DEVICE, torch.bfloat16, enabled=arguments.bfloat16):
            return model(**batch_of(tensors, chosen)).loss

    began = time.perf_counter()
    optimize(model.to(DEVICE), map(loss, rows), len(rows), arguments.learning_rate)
    print(f"{32 * len(rows) / (time.perf_counter() - began):.1f} examples/s", flush=True)


@torch.no_grad()
def infer(model, tensors, *names):
    """Returns the named outputs, a row for each example, as long as that example's batch is."""
    order = tensors["attention_mask"].flatten(1).sum(1).argsort()
    outputs = [model(**batch_of(tensors, rows)) for rows in order.split(16)]
    rows = ([row for batch in outputs for row in batch[name].cpu().numpy()] for name in names)
    return [[found[index] for index in order.argsort()] for found in rows]


def glue(tokenizer, arguments):
    """TRAIN is the task's name, and DEV the folder of all tasks."""
    task = find_task(arguments.train)

    def encode(split):
        examples = read_split(task, split, arguments.dev)
        encoded = tokenizer(
            *workloads.texts_of(examples), truncation=True, max_length=128, **PADDED
        )
        labels = [task.labels.index(e.label) if task.labels else e.label for e in examples]
        return dict(encoded) | {"labels": torch.tensor(labels)}

    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        arguments.model, num_labels=len(task.labels) or 1
    )
    train(model, encode("train"), arguments)
    tensors = encode("dev")
    gold, [logits] = tensors["labels"].numpy(), np.array(infer(model, tensors, "logits"))
    if task.labels:
        predicted = logits.argmax(axis=1)
        average = "binary" if len(task.labels) == 2 else "macro"
        return {
            "eval_accuracy": metrics.accuracy_score(gold, predicted),
            "eval_f1": metrics.f1_score(gold, predicted, average=average),
            "eval_matthews": metrics.matthews_corrcoef(gold, predicted),
        }
    pair = gold.ravel(), logits.ravel()
    return {
        "eval_pearson": float(stats.pearsonr(*pair)[0]),
        "eval_spearman": float(stats.spearmanr(*pair)[0]),
    }


def squad(tokenizer, arguments):
    def windows(questions):
        """The step of 128 is an overlap of about 240 in transformers' terms."""
        encoded = tokenizer(
            [q.question for q in questions],
            [q.context for q in questions],
            truncation="only_second",
            max_length=384,
            stride=240,
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
            **PADDED,
        )
        owners, offsets = (
            encoded.pop(k).numpy() for k in ("overflow_to_sample_mapping", "offset_mapping")
        )
        is_context = np.array(
            [[x == 1 for x in encoded.sequence_ids(i)] for i in range(len(owners))]
        )
        return dict(encoded), zip(
            map(questions.__getitem__, owners), offsets, is_context, strict=True
        )

    tensors, rows = windows(read_questions(arguments.train, training=True))
    positions = []
    for question, offsets, is_context in rows:
        answer = question.answers[0] if question.answers else None
        start, end = (answer.start, answer.start + len(answer.text)) if answer else (-1, -1)
        inside = np.flatnonzero(is_context & (offsets[:, 1] > start) & (offsets[:, 0] < end))
        is_whole = len(inside) and offsets[inside[0], 0] <= start and offsets[inside[-1], 1] >= end
        positions.append((inside[0], inside[-1]) if is_whole else (0, 0))
    tensors["start_positions"], tensors["end_positions"] = torch.tensor(positions).T
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(arguments.model)
    train(model, tensors, arguments)

    questions = read_questions(arguments.dev, training=False)
    tensors, rows = windows(questions)
    logits = infer(model, tensors, "start_logits", "end_logits")
    best, null = {}, {}
    for (question, offsets, is_context), starts, ends in zip(rows, *logits, strict=True):
        allowed = np.triu(np.tril(np.outer(is_context, is_context), 29))[: len(starts), : len(ends)]
        scores = np.where(allowed, starts[:, None] + ends, -np.inf)
        first, last = np.unravel_index(scores.argmax(), scores.shape)
        found = scores.max(), question.context[offsets[first, 0] : offsets[last, 1]]
        best[question.id] = max(found, best.get(question.id, found))
        null[question.id] = min(starts[0] + ends[0], null.get(question.id, np.inf))
    may_abstain = has_unanswerable(questions)
    answers = {
        id: "" if may_abstain and null[id] > score else text for id, (score, text) in best.items()
    }
    results = [
        {"answer": answers.get(x.id, ""), "score": 1, "start": 0, "end": 0} for x in questions
    ]
    return score_answers(questions, results).to_dict()


def tagging(tokenizer, arguments):
    def encode(path):
        sentences = read_sentences(path, TableOptions(), tagged=True)
        words = [[w if tokenizer.tokenize(w) else "[UNK]" for w in s.words] for s in sentences]
        encoded = tokenizer(words, is_split_into_words=True, **PADDED)
        firsts = [
            [encoded.word_ids(i).index(w) for w in range(len(s))] for i, s in enumerate(words)
        ]
        return [sentence.tags for sentence in sentences], dict(encoded), firsts

    gold, tensors, firsts = encode(arguments.train)
    labels = sorted({tag for tags in gold for tag in tags})
    tensors["labels"] = torch.full_like(tensors["input_ids"], -100)
    for row, tags in enumerate(gold):
        tensors["labels"][row, firsts[row]] = torch.tensor([labels.index(tag) for tag in tags])
    model = transformers.AutoModelForTokenClassification.from_pretrained(
        arguments.model, num_labels=len(labels)
    )
    train(model, tensors, arguments)
    gold, tensors, firsts = encode(arguments.dev)
    rows = zip(*infer(model, tensors, "logits"), firsts, strict=True)
    found = [[labels[i] for i in x[at].argmax(axis=1)] for x, at in rows]
    return {"eval_f1": float(seqeval.metrics.f1_score(list(map(list, gold)), found))}


def multiple_choice(tokenizer, arguments):
    def encode(path):
        rows = list(iter_choices(path, TableOptions(), labelled=True))
        pairs = [(row.context, ending) for row in rows for ending in row.endings]
        encoded = tokenizer(pairs, truncation=True, max_length=128, **PADDED)
        tensors = {key: x.reshape(len(rows), -1, x.shape[-1]) for key, x in encoded.items()}
        return tensors | {"labels": torch.tensor([row.label for row in rows])}

    model = transformers.AutoModelForMultipleChoice.from_pretrained(arguments.model)
    train(model, encode(arguments.train), arguments)
    tensors = encode(arguments.dev)
    choices = np.argmax(infer(model, tensors, "logits")[0], axis=1)
    return {"eval_accuracy": np.mean(choices == tensors["labels"].numpy())}


def main():
    tasks = {task.__name__: task for task in (glue, squad, tagging, multiple_choice)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("train")
    parser.add_argument("dev")
    parser.add_argument("--model", default="google/bert_uncased_L-2_H-128_A-2")
    parser.add_argument("--epochs", type=float, default=0, help="0 scores --model as it is.")
    parser.add_argument("--steps", type=int, help="In place of --epochs.")
    parser.add_argument("--learning_rate", type=float, default=2e-5)
    parser.add_argument("--bfloat16", action="store_true")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
    for seed in range(arguments.seeds):
        torch.manual_seed(workloads.SEED + seed)  # The first draws the batches that we do.
        metrics = tasks[arguments.task](tokenizer, arguments)
        print(
            arguments.dev, seed, {key: round(float(x), 4) for key, x in metrics.items()}, flush=True
        )


if __name__ == "__main__":
    main()
