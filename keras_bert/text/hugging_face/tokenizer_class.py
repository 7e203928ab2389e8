"""What `transformers` makes of a `tokenizer.json`, which depends on the tokenizer's class."""

from keras_bert.errors import InputError
from keras_bert.text import tokenizer_json
from keras_bert.text.subwords import Bpe, Unigram
from keras_bert.text.template import SpecialTokens, Template
from keras_bert.text.tokenizer_json import Json, Unsupported

# What each `tokenizer_class`, less "TokenizerFast", assumes where the files are silent.
_BERT = "WordPiece", SpecialTokens(), Template()
_ANGLED = SpecialTokens("<pad>", "<unk>", "<s>", "</s>", "<mask>")
_TWO_SEPARATORS = Template(separators=2, second_segment_id=0)
_CLASSES = {
    **dict.fromkeys(("Bert", "DistilBert", "Electra", "MobileBert", "ConvBert"), _BERT),
    "MPNet": ("WordPiece", _ANGLED._replace(unk="[UNK]"), _TWO_SEPARATORS),
    "Roberta": ("BPE", _ANGLED, _TWO_SEPARATORS),
    **dict.fromkeys(("XLMRoberta", "Camembert"), ("Unigram", _ANGLED, _TWO_SEPARATORS)),
}
# These assume nothing: `tokenizer.json` says it all.
_GENERIC_CLASSES = {"PreTrained", "TokenizersBackend"}


def _content(token: str | Json) -> str:
    return token if isinstance(token, str) else token["content"]


def _subword_model(class_name: str | None) -> str | None:
    return _CLASSES[class_name][0] if class_name in _CLASSES else None


def read_name(config: Json, model_config: Json, backend: Json) -> str:
    """Returns a key of `_CLASSES` or one of `_GENERIC_CLASSES`."""
    if stored := config.get("tokenizer_class") or model_config.get("tokenizer_class"):
        name = stored.removesuffix("Fast").removesuffix("Tokenizer")
        if name not in _CLASSES.keys() | _GENERIC_CLASSES:
            raise Unsupported(stored)
        return name
    by_model_type = {name.lower(): name for name in _CLASSES}
    model_type = (model_config.get("model_type") or "").replace("-", "")
    name = by_model_type.get(model_type, "PreTrained" if model_type == "modernbert" else None)
    # A model may have another's tokenizer, and then its `tokenizer.json` tells.
    if backend.get("post_processor") and tokenizer_json.model_type(backend) != _subword_model(name):
        return "PreTrained"
    return name or "Bert"


def read_special_tokens(
    class_name: str, config: Json, backend: Json, tokens: dict[int, str]
) -> tuple[SpecialTokens, Template]:
    """Returns the spelling of the five special tokens, and where they go."""
    _, spellings, template = _CLASSES.get(class_name, _BERT)
    in_use: dict[str, str] = {}
    if backend.get("post_processor"):
        template, in_use = tokenizer_json.read_template(backend, tokens)
        spellings = _ANGLED if in_use["cls"] == _ANGLED.cls else spellings
    elif class_name in _GENERIC_CLASSES:
        raise Unsupported("no post_processor")
    model = backend.get("model", {})
    if unk := model.get("unk_token") or tokens.get(model.get("unk_id")):
        in_use["unk"] = unk
    stated = {
        role: _content(config[f"{role}_token"])
        for role in SpecialTokens._fields
        if config.get(f"{role}_token")
    }
    # A model's own class builds its steps anew from the stated tokens.
    roles = stated | in_use if class_name in _GENERIC_CLASSES else in_use | stated
    return spellings._replace(**roles), template


def read_subwords(
    folder: str, class_name: str, config: Json, backend: Json
) -> Bpe | Unigram | None:
    """Returns the subword model, or `None` for WordPiece."""
    expected, is_generic = _subword_model(class_name), class_name in _GENERIC_CLASSES
    if not backend:
        if expected == "WordPiece":
            return None
        raise InputError(
            f"{folder} has no tokenizer.json, which a {class_name} tokenizer is read from. Load "
            "the tokenizer with transformers, and save it there again."
        )
    kind = tokenizer_json.model_type(backend)
    if kind not in ("WordPiece", "BPE", "Unigram"):
        raise Unsupported(f"the model {kind}")
    if expected not in (None, kind):
        raise Unsupported(f"{kind} in tokenizer.json, and {class_name}Tokenizer's {expected}")
    tokenizer_json.check_sides(backend)
    if kind == "WordPiece":
        tokenizer_json.check_wordpiece(backend, is_complete=is_generic)
        return None
    return (Bpe if kind == "BPE" else Unigram).from_json(backend, {} if is_generic else config)
