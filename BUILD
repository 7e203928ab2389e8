load("@rules_python//python:defs.bzl", "py_binary", "py_library", "py_test")

package(default_visibility = ["//visibility:public"])

# tests/test_packaging.py holds these two lists to pyproject.toml.
DEPENDENCIES = [
    "absl_py",
    "ai_edge_litert",
    "bm25s",
    "flatbuffers",
    "h5py",
    "huggingface_hub",
    "importlib_resources",
    "keras",
    "keras_hub",
    "keras_nlp",
    "ml_dtypes",
    "numpy",
    "openpyxl",
    "protobuf",
    "pyarrow",
    "pystemmer",
    "pyyaml",
    "regex",
    "rich",
    "safetensors",
    "scikit_learn",
    "scipy",
    "sentencepiece",
    "tensorboard",
    "tensorflow",
    "tensorflow_datasets",
    "tensorflow_serving_api",
    "tensorflow_text",
    "tokenizers",
    "wrapt",
]

TEST_DEPENDENCIES = [
    "alembic",
    "cloudpickle",
    "hypothesis",
    "jax",
    "markdown_it_py",
    "matplotlib",
    "mlflow_skinny",
    "mypy",
    "packaging",
    "pandas",
    "playwright",
    "pytest",
    "pytest_xdist",
    "qdrant_client",
    "setuptools",
    "sqlalchemy",
]

py_library(
    name = "library",
    srcs = glob([
        "keras_bert/**/*.py",
        "lite/*.py",
    ]),
    data = glob([
        "keras_bert/**/*.css",
        "keras_bert/**/*.html",
        "keras_bert/**/*.js",
    ]),
    imports = ["."],
    deps = ["@pypi//" + name for name in DEPENDENCIES],
)

py_library(
    name = "tasks_library",
    srcs = glob(["tasks/**/*.py"]),
    deps = [":export_library"],
)

py_library(
    name = "export_library",
    srcs = glob(["export/**/*.py"]),
    deps = [":library"],
)

# bazel run //:keras-bert -- run_classifier --flag=value ...
py_binary(
    name = "keras-bert",
    srcs = ["keras_bert/__main__.py"],
    main = "keras_bert/__main__.py",
    deps = [":tasks_library"],
)

py_library(
    name = "test_support",
    testonly = True,
    srcs = glob(
        [
            "benchmarks/**/*.py",
            "examples/*.py",
            "tests/**/*.py",
        ],
        exclude = ["tests/**/test_*.py"],
    ),
    data = [
        "BUILD",
        "LICENSE",
        "lite/pyproject.toml",
        "pyproject.toml",
        "requirements_lock.txt",
        "setup.py",
    ] + glob(
        [
            "*.md",
            "docs/**",
            "examples/**",
            "tests/**",
        ],
        exclude = ["**/__pycache__/**"],
    ),
    deps = [":tasks_library"] + ["@pypi//" + name for name in TEST_DEPENDENCIES],
)

# A target for each test file, such as //:tests/models/test_encoder.
[
    py_test(
        name = path[:-len(".py")],
        size = "large",
        srcs = [
            path,
            "tests/pytest_main.py",
        ],
        args = [path],
        main = "tests/pytest_main.py",
        deps = [":test_support"],
    )
    for path in glob(["tests/**/test_*.py"])
]
