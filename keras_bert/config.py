"""The shape of a BERT encoder."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self, get_args

from keras_bert.errors import InputError
from keras_bert.io import files
from keras_bert.io.quiet import import_quietly
from keras_bert.io.text_files import read_json

if TYPE_CHECKING:
    from keras_bert.families import Family

ProblemType = Literal["single_label", "multi_label", "regression"]
Pooling = Literal["cls", "mean", "max", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]

# Layers and width of the paper's two models, and of the small ones of Turc et al. 2019.
SIZES = {
    "tiny": (2, 128),
    "mini": (4, 256),
    "small": (4, 512),
    "medium": (8, 512),
    "base": (12, 768),
    "large": (24, 1024),
}

# Hugging Face's names. "gelu" is the exact form, with erf; the others are the tanh form.
TANH_GELUS = ("gelu_new", "gelu_fast", "gelu_pytorch_tanh")
ACTIVATIONS = ("gelu", *TANH_GELUS, "relu", "silu", "swish", "tanh", "linear")

# Keys of config.json that make any family's model something other than a whole encoder.
_AN_ENCODER = {"is_decoder": False, "is_causal": False, "pruned_heads": {}}


class Rule(NamedTuple):
    """The values that a field of a config takes. Each field's type is annotated with one."""

    description: str
    accepts: Callable[[Any], bool]


def one_of(*choices: object) -> Rule:
    names = ", ".join(map(str, choices))
    return Rule(f"one of {names}" if choices[1:] else names, lambda value: value in choices)


_RATE = Rule("a number from 0 to 1", lambda x: isinstance(x, int | float) and 0 <= x <= 1)
Count = Annotated[int, Rule("a whole number above 0", lambda x: isinstance(x, int) and x > 0)]
Rate = Annotated[float, _RATE]
DropoutRate = Annotated[float | None, _RATE]  # None stands for `hidden_dropout_prob`.
Activation = Annotated[str, one_of(*ACTIVATIONS)]


def _family_of(model_type: object) -> "Family":
    """The families import this module and Keras, so their table is loaded on first use."""
    return import_quietly("keras_bert.families").family_of(model_type)


@dataclasses.dataclass(frozen=True, kw_only=True)
class BertConfig:
    """An encoder's sizes, under the names of Google's and Hugging Face's files.

    The defaults are BERT-base's. The paper's L, H and A (section 3) are `num_hidden_layers`,
    `hidden_size` and `num_attention_heads`. Another `model_type` gives that family's subclass,
    which takes its own fields too. `from_size` also starts from that family's defaults.

    >>> BertConfig(model_type="modernbert", local_attention=64).local_attention
    64
    >>> BertConfig.from_size("tiny", model_type="modernbert").intermediate_size
    340
    """

    vocab_size: Count = 30522
    hidden_size: Count = 768
    num_hidden_layers: Count = 12
    num_attention_heads: Count = 12
    intermediate_size: Count = 3072
    hidden_act: Activation = "gelu"
    hidden_dropout_prob: Rate = 0.1
    attention_probs_dropout_prob: Rate = 0.1
    classifier_dropout: DropoutRate = None
    max_position_embeddings: Count = 512
    type_vocab_size: Count = 2
    initializer_range: Rate = 0.02
    layer_norm_eps: Rate = 1e-12
    model_type: Annotated[str, Rule("a family's name", bool)] = "bert"

    def __new__(cls, **values: Any) -> Self:
        model_type = values.get("model_type", "bert")
        subclass: Any = _family_of(model_type).config_class if cls is BertConfig else cls
        for name in values.keys() - {field.name for field in dataclasses.fields(subclass)}:
            raise InputError(f"{name} can't be set in {model_type}. Leave it out.")
        return super().__new__(subclass)

    def __post_init__(self) -> None:
        constants = self.family.constants
        for field in dataclasses.fields(self):
            name, value = field.name, getattr(self, field.name)
            [rule] = get_args(field.type)[1:]
            if name in constants:
                if value not in (field.default, constants[name]):
                    raise InputError(f"{name} can't be set in {self.model_type}. Leave it out.")
                object.__setattr__(self, name, constants[name])
            elif value is not field.default and not rule.accepts(value):
                raise InputError(f"{name} is {value!r}; it must be {rule.description}.")
        if self.hidden_size % self.num_attention_heads:
            raise InputError(
                f"hidden_size {self.hidden_size} is not a multiple of num_attention_heads "
                f"{self.num_attention_heads}."
            )

    @property
    def family(self) -> "Family":
        return _family_of(self.model_type)

    @property
    def max_length(self) -> int:
        """The most tokens in a sequence."""
        return self.max_position_embeddings - self.first_position

    def dropout_rate(self, field: str | None) -> float:
        """Returns the rate that a field sets, or 0 for no field."""
        rate = getattr(self, field) if field else 0.0
        return self.hidden_dropout_prob if rate is None else rate

    # What a family's subclass may override.

    @property
    def first_position(self) -> int:
        """The row of the position table that a sequence's first token reads."""
        return 0

    @property
    def embedding_width(self) -> int:
        return self.hidden_size

    @property
    def num_blocks(self) -> int:
        """How many blocks have weights of their own. With fewer than the layers, they repeat."""
        return self.num_hidden_layers

    @property
    def head_pooling(self) -> str:
        """Which vector a head on the whole sequence reads: "cls" or "mean"."""
        return "cls"

    @classmethod
    def from_size(cls, size: str, *, model_type: str = "bert", **changes: Any) -> Self:
        """Returns a standard shape: tiny, mini, small, medium, base or large."""
        if size not in SIZES:
            raise InputError(f"The model size {size!r} is not one of {', '.join(SIZES)}.")
        family, (layers, width) = _family_of(model_type), SIZES[size]
        shape: dict[str, Any] = {
            "num_hidden_layers": layers,
            "hidden_size": width,
            "num_attention_heads": width // 64,
            "intermediate_size": family.intermediate_size(width),
        }
        return cls(**{**family.defaults, **shape, **changes}, model_type=model_type)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Takes the keys that describe the encoder, and refuses an architecture that we lack."""
        family = _family_of(values.get("model_type", "bert"))
        for key, expected in {**_AN_ENCODER, **family.required}.items():
            if values.get(key, expected) != expected:
                raise InputError(f"{key} is {values[key]!r}. Choose a model with {expected!r}.")
        values = family.normalize_config(values)
        renamed = {ours: values[key] for ours, key in family.config_keys.items() if key in values}
        values = {**values, **renamed}
        fields = {name: values[name] for name in family.stored_fields if name in values}
        if not fields.keys() - {"model_type"}:
            raise InputError("none of BERT's keys, such as hidden_size, is there.")
        config = cls(**{**family.defaults, **fields})
        if values.get("embedding_size") not in (None, config.embedding_width):
            raise InputError(
                f"embedding_size differs from hidden_size, which {config.model_type} doesn't "
                "allow. Check that model_type names the model's family."
            )
        return config

    @classmethod
    def from_json_file(cls, path: files.Path) -> Self:
        """Reads Google's `bert_config.json` or Hugging Face's `config.json`."""
        values = read_json(path)
        try:
            return cls.from_dict(values if isinstance(values, dict) else {})
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def to_dict(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self.family.stored_fields}
        if self.model_type == "bert":  # As in Google's files. A run's record holds a hash of this.
            del values["model_type"]
        return values

    def to_transformers_dict(self) -> dict[str, Any]:
        """Returns the keys of `config.json` that describe the encoder, in the family's spelling."""
        family, values = self.family, self.to_dict()
        # A rate that has a default of its own can't be null there.
        values |= {x: self.dropout_rate(x) for x in family.defaults if values[x] is None}
        respelt = {family.config_keys.get(name, name): value for name, value in values.items()}
        return {"model_type": self.model_type} | respelt


def check_length(config: BertConfig, length: int) -> None:
    if length > config.max_length:
        raise InputError(
            f"A length of {length} is over the model's {config.max_length} positions. "
            f"Set --max_seq_length (max_length) to {config.max_length} or less."
        )


def check_vocabulary(config: BertConfig, size: int) -> None:
    if size > config.vocab_size:
        raise InputError(
            f"The vocabulary has {size} tokens, but the model's vocab_size is {config.vocab_size}. "
            "Use the vocabulary that the model was trained with."
        )
