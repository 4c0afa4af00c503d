site_name: rljax
site_description: Reinforcement learning in JAX
site_dir: build/site
exclude_docs: "*.py"
use_directory_urls: false  # So that the site also opens from disk.

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [griffe_inherited_docstrings, docs/api/defaults.py]
            filters: ["!^_"]
            heading_level: 2
            inherited_members: true
            members_order: source
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Getting started: index.md
  - Running:
      - training.md
      - experiments.md
      - environments.md
      - host.md
      - reproducibility.md
  - Methods:
      - planning.md
      - bandits.md
      - tabular.md
      - linear.md
      - agents.md
      - exploration.md
  - Your own code:
      - embedding.md
      - extending.md
      - migrating.md
  - Evidence:
      - published.md
      - scores.md
      - performance.md
  - architecture.md
  - API reference:
      - api/rljax.md
      - api/agents.md
      - api/envs.md
      - api/host.md
      - api/dp.md
      - api/bandits.md
      - api/linear.md
      - api/ops.md
      - api/parts.md
