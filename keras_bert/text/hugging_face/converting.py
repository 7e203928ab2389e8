"""Makes a `tokenizer.json` of older files: a SentencePiece model, or BPE's two lists.

Such a model's ids are not always those of its pieces. fairseq, which trained XLM-R and CamemBERT,
put its own special tokens before them.
"""

import base64
import re
from collections.abc import Callable
from typing import Any

from google.protobuf.message import DecodeError
from sentencepiece import sentencepiece_model_pb2

from keras_bert.errors import InputError, at
from keras_bert.io import files
from keras_bert.io.text_files import read_json
from keras_bert.text.subwords import METASPACE, UNREACHABLE
from keras_bert.text.tokenizer_json import SPACE_RUNS, Json, Unsupported, replace_step

# A SentencePiece model in a KerasHub preset. KerasHub runs it as SentencePiece itself does.
PRESET_MODEL = "vocabulary.spm"

ScoredPieces = list[tuple[str, float]]
Arrange = Callable[[ScoredPieces], ScoredPieces]

# Tokens that a user has typed into vocab.json have no merge. Up to this share may be such.
_UNMERGED_SHARE = 0.01


def _unscored(*tokens: str) -> ScoredPieces:
    return [(token, 0.0) for token in tokens]


def xlm_roberta_pieces(pieces: ScoredPieces) -> ScoredPieces:
    return _unscored("<s>", "<pad>", "</s>", "<unk>") + pieces[3:] + _unscored("<mask>")


def camembert_pieces(pieces: ScoredPieces) -> ScoredPieces:
    first = _unscored("<s>NOTUSED", "<pad>", "</s>NOTUSED", "<unk>")
    return [*first, ("<unk>NOTUSED", -100.0), *pieces[1:], *_unscored("<mask>")]


def albert_pieces(pieces: ScoredPieces) -> ScoredPieces:
    """ALBERT was trained with the comma split off a piece such as "▁2010,", so these must lose."""
    return [(x, score - 100 * (x.endswith(",") and x[-2:-1].isdigit())) for x, score in pieces]


def from_merges(vocab_path: str, merges_path: str) -> Json:
    """Reads byte-level BPE from `vocab.json` and `merges.txt`."""
    vocab, content = read_json(vocab_path), files.read_bytes(merges_path)
    lines = content.decode("utf-8-sig", errors="replace").splitlines()
    merges = []
    for number, line in enumerate(lines, 1):
        if line and not (number == 1 and line.startswith("#version")):
            if not re.fullmatch("[^ ]+ [^ ]+", line) or line.replace(" ", "") not in vocab:
                raise InputError(
                    f"{at(merges_path, number)}: {line[:40]!r} is not two parts of a token of "
                    "vocab.json. Copy both files again, from the same model."
                )
            merges.append(line)
    merged = {merge.replace(" ", "") for merge in merges}
    unmerged = [
        token
        for token in vocab.keys() - merged
        if any(token[:cut] in vocab and token[cut:] in vocab for cut in range(1, len(token)))
    ]
    if len(unmerged) > (_UNMERGED_SHARE * len(vocab) if content.endswith(b"\n") else 0):
        raise InputError(
            f"{at(merges_path, len(lines))}: the file is truncated. It has no merge for "
            f"{len(unmerged):,} tokens of vocab.json, such as {min(unmerged)!r}. Copy it again."
        )
    mask = {"content": "<mask>", "lstrip": True}  # It stands for a word with the space before it.
    return {
        "added_tokens": [{"id": vocab["<mask>"], **mask}] if "<mask>" in vocab else [],
        "pre_tokenizer": {"type": "ByteLevel"},
        "model": {"type": "BPE", "vocab": vocab, "merges": merges},
    }


def _read_proto(path: str) -> Any:
    protos: Any = sentencepiece_model_pb2  # Its classes are made at run time.
    try:
        model = protos.ModelProto.FromString(files.read_bytes(path))
    except DecodeError:
        model = protos.ModelProto()
    if not model.HasField("normalizer_spec"):  # The last part of a whole file.
        raise InputError(f"{path} is truncated, or is not a SentencePiece model. Copy it again.")
    if model.trainer_spec.model_type != protos.TrainerSpec.UNIGRAM:
        kind = protos.TrainerSpec.ModelType.Name(model.trainer_spec.model_type)
        raise Unsupported(f"a SentencePiece model of the type {kind}")
    for spec, switch, usual in [
        (model.normalizer_spec, "add_dummy_prefix", True),
        (model.normalizer_spec, "remove_extra_whitespaces", True),
        (model.trainer_spec, "treat_whitespace_as_suffix", False),
        (model.trainer_spec, "split_by_whitespace", True),
    ]:
        if getattr(spec, switch) != usual:
            raise Unsupported(f"a SentencePiece model with {switch}={not usual}")
    return model


def from_sentencepiece(path: str, arrange: Arrange) -> Json:
    """Reads a unigram model, with SentencePiece's own steps. `arrange` gives the pieces their ids.

    `transformers` has no byte fallback, and matches a control piece that is typed in a text.
    SentencePiece, and so a preset, does the opposite of both, and keeps ALBERT's commas on.
    """
    model, is_preset = _read_proto(path), path.endswith(PRESET_MODEL)
    controls = {piece.piece for piece in model.pieces if piece.type == piece.CONTROL}
    pieces = [(piece.piece, piece.score) for piece in model.pieces]
    vocab = pieces if is_preset and arrange is albert_pieces else arrange(pieces)
    ids = {piece: index for index, (piece, _) in enumerate(vocab)}
    markers = [{"id": ids[x], "content": x, "special": True} for x in controls & ids.keys()]
    if is_preset:
        vocab = [(piece, UNREACHABLE if piece in controls else score) for piece, score in vocab]
    charsmap = base64.b64encode(model.normalizer_spec.precompiled_charsmap).decode()
    normalizers = [
        {"type": "Precompiled", "precompiled_charsmap": charsmap},
        {"type": "Strip", "strip_left": True, "strip_right": True},
        replace_step("Regex", SPACE_RUNS, " "),
    ]
    return {
        "added_tokens": [] if is_preset else markers,
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": METASPACE,
        "model": {
            "type": "Unigram",
            "vocab": vocab,
            "unk_id": ids[model.pieces[model.trainer_spec.unk_id].piece],
            "byte_fallback": is_preset and model.trainer_spec.byte_fallback,
        },
    }
