"""The tokenizer classes of `transformers`, and what each makes of a `tokenizer.json`.

A model's own class takes the pieces from that file, and builds the steps around them anew from
`tokenizer_config.json`. Only the generic class runs the file as it stands.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from keras_bert.io import files
from keras_bert.text import subwords, tokenizer_json
from keras_bert.text.hugging_face import converting
from keras_bert.text.subwords import ByteLevelBpe, SubwordModel, Unigram
from keras_bert.text.template import SpecialTokens, Template
from keras_bert.text.tokenizer_json import (
    SPACE_RUNS,
    WHITE_SPACE_RUNS,
    Json,
    Unsupported,
    replace_step,
    require,
)


def _with_normalizers(model: Unigram, steps: list[Json], *, splits_at_spaces: bool) -> Unigram:
    """Returns the model with a class's steps, and so with that class's handling of white space.

    A file that changes other characters in a way that the class doesn't keeps its normalizers: its
    model was trained with them, by `transformers` 4.
    """
    replaced = {"Strip", "Replace", *(step["type"] for step in steps)}
    is_custom = any(step["type"] not in replaced for step in model.normalizers)
    normalizers = model.normalizers if is_custom else tuple(steps)
    return dataclasses.replace(model, normalizers=normalizers, splits_at_spaces=splits_at_spaces)


def _charsmap(model: Unigram) -> list[Json]:
    return [step for step in model.normalizers if step["type"] == "Precompiled"]


def _unchanged(model: SubwordModel, config: Json) -> SubwordModel:
    return model


def _roberta(model: SubwordModel, config: Json) -> ByteLevelBpe:
    if not isinstance(model, ByteLevelBpe):
        raise Unsupported("byte fallback in tokenizer.json, and RobertaTokenizer's byte-level BPE")
    defaults = {"add_prefix_space": False, "trim_offsets": True}
    flags: Json = {name: bool(config.get(name, value)) for name, value in defaults.items()}
    return dataclasses.replace(model, **flags)


def _xlm_roberta(model: Unigram, config: Json) -> Unigram:
    require(config, add_prefix_space=True)
    return _with_normalizers(model, _charsmap(model), splits_at_spaces=True)


def _albert(model: Unigram, config: Json) -> Unigram:
    require(config, add_prefix_space=True)
    steps = [replace_step("String", quotes, '"') for quotes in ("``", "''")]
    if not config.get("keep_accents"):
        steps += [{"type": "NFKD"}, {"type": "StripAccents"}]
    if config.get("do_lower_case", True):
        steps.append({"type": "Lowercase"})
    return _with_normalizers(model, steps + _charsmap(model), splits_at_spaces=True)


def _deberta(model: Unigram, config: Json) -> Unigram:
    require(config, add_prefix_space=True, split_by_punct=False)
    steps: list[Json] = [{"type": "Lowercase"}] if config.get("do_lower_case") else []
    strip = {"type": "Strip", "strip_left": False, "strip_right": True}
    if charsmap := _charsmap(model):
        steps += [*charsmap, strip, replace_step("Regex", SPACE_RUNS, " ")]
    else:
        steps += [replace_step("Regex", WHITE_SPACE_RUNS, " "), {"type": "NFC"}, strip]
    return _with_normalizers(model, steps, splits_at_spaces=False)


class TokenizerClass(NamedTuple):
    """What a `tokenizer_class` assumes.

    Attributes:
        name: the class's name, without "Tokenizer" and "Fast".
        model_type: its subword model, or `None` for the generic class, which takes any.
        special_tokens: their spelling, where the files don't state it.
        template: where they go, if no post-processor says.
        rebuild: takes the file's BPE or Unigram and the config, and returns what the class runs.
        older_files: what it reads where there is no `tokenizer.json`.
        arrange: puts the pieces of a SentencePiece model in the order of the class's ids.
    """

    name: str
    model_type: str | None = "WordPiece"
    special_tokens: SpecialTokens = SpecialTokens()
    template: Template = Template()
    rebuild: Callable[[Any, Json], SubwordModel] = _unchanged
    older_files: tuple[str, ...] = ()
    arrange: converting.Arrange = list

    def convert(self, folder: files.Path) -> tuple[Self, Json, str] | None:
        """Returns the class to run a folder's older files, their `tokenizer.json`, and a path."""
        preset = files.join(folder, converting.PRESET_MODEL)
        if self.model_type == "Unigram" and files.exists(preset):
            backend = converting.from_sentencepiece(preset, self.arrange)
            return self._replace(rebuild=_unchanged), backend, preset
        paths = [files.join(folder, name) for name in self.older_files]
        if not paths or not all(map(files.exists, paths)):
            return None
        if self.model_type == "BPE":
            return self, converting.from_merges(*paths), paths[0]
        return self, converting.from_sentencepiece(paths[0], self.arrange), paths[0]

    def read_special_tokens(
        self, config: Json, backend: Json, tokens: dict[int, str]
    ) -> tuple[SpecialTokens, Template]:
        """Returns the spelling of the five special tokens, and where they go."""
        spellings, template = self.special_tokens, self.template
        in_use: dict[str, str] = {}
        if backend.get("post_processor"):
            template, in_use = tokenizer_json.read_template(backend, tokens)
            spellings = _ANGLED if in_use["cls"] == _ANGLED.cls else spellings
        elif self is _GENERIC:
            raise Unsupported("no post_processor")
        model = backend.get("model", {})
        if unk := model.get("unk_token") or tokens.get(model.get("unk_id")):
            in_use["unk"] = unk
        stated = {
            role: token if isinstance(token, str) else token["content"]
            for role in SpecialTokens._fields
            if (token := config.get(f"{role}_token"))
        }
        roles = stated | in_use if self is _GENERIC else in_use | stated
        return spellings._replace(**roles), template

    def read_subwords(self, config: Json, backend: Json) -> SubwordModel | None:
        """Returns the subword model of a `tokenizer.json`, or `None` for WordPiece."""
        kind = tokenizer_json.model_type(backend)
        if kind not in ("WordPiece", "BPE", "Unigram"):
            raise Unsupported(f"the model {kind}")
        if self.model_type not in (None, kind):
            raise Unsupported(
                f"{kind} in tokenizer.json, and {self.name}Tokenizer's {self.model_type}"
            )
        tokenizer_json.check_sides(backend)
        if kind == "WordPiece":
            tokenizer_json.check_wordpiece(backend, is_complete=self is _GENERIC)
            return None
        return self.rebuild(subwords.from_json(backend), config)


_ANGLED = SpecialTokens("<pad>", "<unk>", "<s>", "</s>", "<mask>")
_TWO_SEPARATORS = Template(separators=2, second_segment_id=0)
_GENERIC = TokenizerClass("PreTrained", model_type=None)
_XLM_ROBERTA = TokenizerClass(
    "XLMRoberta",
    "Unigram",
    _ANGLED,
    _TWO_SEPARATORS,
    _xlm_roberta,
    older_files=("sentencepiece.bpe.model",),
    arrange=converting.xlm_roberta_pieces,
)
_CLASSES = (
    _GENERIC,
    *map(TokenizerClass, ("Bert", "DistilBert", "Electra", "MobileBert", "ConvBert")),
    TokenizerClass("MPNet", "WordPiece", _ANGLED._replace(unk="[UNK]"), _TWO_SEPARATORS),
    TokenizerClass(
        "Roberta", "BPE", _ANGLED, _TWO_SEPARATORS, _roberta, ("vocab.json", "merges.txt")
    ),
    _XLM_ROBERTA,
    _XLM_ROBERTA._replace(name="Camembert", arrange=converting.camembert_pieces),
    TokenizerClass(
        "Albert",
        "Unigram",
        SpecialTokens("<pad>", "<unk>"),
        rebuild=_albert,
        older_files=("spiece.model",),
        arrange=converting.albert_pieces,
    ),
    TokenizerClass("DebertaV2", "Unigram", rebuild=_deberta, older_files=("spm.model",)),
)
OLDER_FILES = (*sorted({x for row in _CLASSES for x in row.older_files}), converting.PRESET_MODEL)
_BY_NAME = {row.name: row for row in _CLASSES} | {"TokenizersBackend": _GENERIC}
_BY_MODEL_TYPE = {row.name.lower(): row for row in _CLASSES} | {"modernbert": _GENERIC}


def find_class(config: Json, model_config: Json, backend: Json) -> TokenizerClass:
    """Returns the class that the files name, or else the one for the model's type."""
    if stated := config.get("tokenizer_class") or model_config.get("tokenizer_class"):
        name = stated.removesuffix("Fast").removesuffix("Tokenizer")
        if name not in _BY_NAME:
            raise Unsupported(stated)
        return _BY_NAME[name]
    usual = _BY_MODEL_TYPE.get((model_config.get("model_type") or "").replace("-", ""))
    # A model may have another family's tokenizer, and then its `tokenizer.json` describes it.
    if backend.get("post_processor"):
        is_usual = usual is not None and usual.model_type == tokenizer_json.model_type(backend)
        usual = usual if is_usual else _GENERIC
    return usual or _BY_NAME["Bert"]
