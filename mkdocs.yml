site_name: keras_bert
site_description: BERT for TensorFlow and Keras 3
site_dir: out/site
use_directory_urls: false # So the built site also opens from the disk.

theme:
  name: material
  font: false # No request to Google Fonts.
  features: [content.code.copy, navigation.footer, navigation.sections]

# overview.md, contributing.md and changelog.md are the top folder's pages. The hooks add them.
nav:
  - Start:
      - Contents: index.md
      - Overview: overview.md
      - train.md
      - files.md
      - labelling.md
      - evaluation.md
      - scope.md
      - python.md
      - migrating.md
  - Tasks:
      - classification.md
      - tagging.md
      - question_answering.md
      - multiple_choice.md
      - embeddings.md
      - pretraining.md
      - keras.md
      - scale.md
  - Deploying:
      - small.md
      - serving.md
      - phones.md
  - Reference:
      - reference.md
      - api.md
      - models.md
      - families.md
      - tokenizer.md
      - formats.md
      - results.md
      - benchmarks.md
      - changelog.md
  - Design:
      - paper.md
      - architecture.md
      - attention.md
      - seq2seq.md
      - contributing.md

# `make docs` fails on any warning.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks: [.ci/mkdocs_hooks.py]

markdown_extensions:
  - md_in_html
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # GitHub's rule for a heading's anchor.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [.ci/mkdocs_hooks.py:FlagsAsKeywords]
            filters: ["!^_", "^__call__$"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
