"""Says where the code lies. The name, the dependencies and the rest are in pyproject.toml."""

from setuptools import find_packages, setup

# These lie beside `keras_bert/`, and are installed inside it.
BESIDE = ("tasks", "export", "lite")

setup(
    packages=[
        *find_packages(include=["keras_bert", "keras_bert.*"]),
        *(f"keras_bert.{name}" for name in find_packages(include=[f"{x}*" for x in BESIDE])),
    ],
    package_dir={f"keras_bert.{name}": name for name in BESIDE},
    package_data={"": ["*.css", "*.html", "*.js", "py.typed"]},
    # On macOS and Windows, the default `build/` and Bazel's `BUILD` are one name.
    options={"build": {"build_base": ".build"}},
)
