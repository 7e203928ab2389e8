import dataclasses
import json

import pytest

from keras_bert.__main__ import COMMANDS
from tests.support import flags, run_python

TPU = "use_tpu tpu_name tpu_zone gcp_project master num_tpu_cores"
TRAINING = f"""bert_config_file output_dir init_checkpoint max_seq_length do_train train_batch_size
    learning_rate save_checkpoints_steps iterations_per_loop {TPU}"""
FINE_TUNING = f"""{TRAINING} vocab_file do_lower_case do_predict predict_batch_size num_train_epochs
    warmup_proportion"""
GOOGLES_FLAGS = {
    "create_pretraining_data": """input_file output_file vocab_file do_lower_case do_whole_word_mask
        max_seq_length max_predictions_per_seq random_seed dupe_factor masked_lm_prob
        short_seq_prob""",
    "run_pretraining": f"""{TRAINING} input_file max_predictions_per_seq do_eval eval_batch_size
        num_train_steps num_warmup_steps max_eval_steps""",
    "run_classifier": f"{FINE_TUNING} data_dir task_name do_eval eval_batch_size",
    "run_squad": f"""{FINE_TUNING} train_file predict_file doc_stride max_query_length n_best_size
        max_answer_length verbose_logging version_2_with_negative null_score_diff_threshold""",
    "extract_features": """input_file output_file bert_config_file init_checkpoint vocab_file layers
        max_seq_length do_lower_case batch_size use_tpu master num_tpu_cores
        use_one_hot_embeddings""",
}


@pytest.mark.parametrize("command", GOOGLES_FLAGS)
def test_every_flag_of_googles_script_is_taken(command):
    ours = {field.name for field in dataclasses.fields(COMMANDS[command].options)}
    assert set(GOOGLES_FLAGS[command].split()) <= ours


HELP = """
import sys
from keras_bert.__main__ import COMMANDS
from keras_bert.__main__ import main
assert [main([*command, "--help"]) for command in [[], *zip(COMMANDS)]] == [0] * (len(COMMANDS) + 1)
assert not {"tensorflow", "keras", "numpy"} & set(sys.modules)
"""


def test_help_is_quiet_loads_no_framework_and_shows_a_commands_own_flags():
    status, output, errors = run_python("-c", HELP)
    assert (status, errors) == (0, "")
    assert output.count("usage:") == len(COMMANDS) + 1
    assert "--doc_stride" in COMMANDS["run_squad"].help()
    assert "--doc_stride" not in COMMANDS["run_classifier"].help()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run_clasifier"], "not a command"),
        (["run_classifier", "--output_dir=x", "--epochs=3"], "epochs"),
        (["run_classifier", "--output_dir=x", "--precision=half"], "bfloat16"),
        (["run_classifier", "--output_dir=x", "--learning_rate=fast"], "learning_rate"),
        (["export", "--model=x"], "--output is required"),
        (["predict", "--model=x", "hello"], "'hello' is not a flag"),
    ],
)
def test_a_wrong_flag_gets_a_message(arguments, message):
    status, output, errors = run_python("-m", "keras_bert", *arguments)
    assert (status, output) == (1, "")
    assert message in errors
    assert "Traceback" not in errors


@pytest.mark.slow
def test_a_mistake_in_the_data_is_one_line(recipe):
    arguments = flags(recipe | {"label_column": "topic"})
    status, output, errors = run_python("-m", "keras_bert", "run_classifier", *arguments)
    assert (status, output) == (1, "")
    [line] = errors.splitlines()
    assert "train.csv" in line
    assert "topic" in line


def test_results_go_to_standard_output_with_no_chatter(folders):
    arguments = flags({"model": folders("classification"), "text": "a good film"})
    status, output, errors = run_python("-m", "keras_bert", "predict", *arguments)
    assert (status, errors) == (0, "")
    assert json.loads(output).keys() == {"label", "scores"}
