load("@rules_python//python:defs.bzl", "py_binary", "py_library", "py_test")

package(default_visibility = ["//visibility:public"])

py_library(
    name = "library",
    srcs = glob([
        "keras_bert/**/*.py",
        "lite/*.py",
    ]),
    data = glob(["keras_bert/**/page.*"]),
    imports = ["."],
    deps = ["@pypi//" + name for name in [
        "absl_py",
        "ai_edge_litert",
        "huggingface_hub",
        "importlib_resources",
        "keras",
        "keras_hub",
        "ml_dtypes",
        "numpy",
        "openpyxl",
        "protobuf",
        "pyarrow",
        "rich",
        "safetensors",
        "scikit_learn",
        "scipy",
        "sentencepiece",
        "tensorboard",
        "tensorflow",
        "tensorflow_datasets",
        "tensorflow_text",
        "tokenizers",
        "wrapt",
    ]],
)

py_library(
    name = "tasks_library",
    srcs = glob(["tasks/**/*.py"]),
    deps = [":export_library"],
)

py_library(
    name = "export_library",
    srcs = glob(["export/*.py"]),
    deps = [
        ":library",
        "@pypi//flatbuffers",
        "@pypi//tensorflow_serving_api",
    ],
)

# bazel run //:keras-bert -- run_classifier --flag=value ...
py_binary(
    name = "keras-bert",
    srcs = ["keras_bert/__main__.py"],
    main = "keras_bert/__main__.py",
    deps = [
        ":export_library",
        ":tasks_library",
    ],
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
    data = ["pyproject.toml"] + glob([
        "*.md",
        "docs/*.md",
        "examples/java/*.java",
        "examples/tickets/*",
        "tests/*.txt",
        "tests/released/**",
    ]),
    deps = [
        ":export_library",
        ":tasks_library",
    ] + ["@pypi//" + name for name in [
        "hypothesis",
        "jax",
        "matplotlib",
        "pandas",
        "playwright",
        "pytest",
        "qdrant_client",
    ]],
)

# A target for each test file, such as //:tests/models/test_encoder.
[
    py_test(
        name = path.removesuffix(".py"),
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
