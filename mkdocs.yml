site_name: seqbench
site_description: A continual-learning benchmark that asks whether a network gets better at learning
site_dir: build/site
use_directory_urls: false
exclude_docs: |
  /scripts/
  *.py
  __pycache__/
hooks: [docs/scripts/hooks.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md]
extra_css: [style.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # the site loads nothing from other hosts
  palette:
    primary: blue grey
    accent: deep orange
  features:
    - content.code.copy
    - navigation.footer
    - navigation.tabs
    - search.highlight

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., build/api]
          options:
            docstring_options:
              warn_unknown_params: false
              warn_missing_types: false
            docstring_section_style: list
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true

# docs/scripts/hooks.py adds index.md (the README), changelog.md, contributing.md and boards/. It also
# lists the generated pages after each of the two README.md below.
nav:
  - Getting started:
      - Overview: index.md
      - First steps: getting-started.md
  - How-to guides:
      - The core suite: suite.md
      - Writing a method: mechanisms.md
      - Writing an agent: agents.md
      - Your own data: own-data.md
      - Adding a scenario: extending.md
      - Studies and tuning: studies.md
      - Watching a run: watching.md
      - Comparisons, figures and tables: reports.md
      - Entering the leaderboard: leaderboard.md
      - Gymnasium: gymnasium.md
      - Avalanche: avalanche.md
      - Plain PyTorch: pytorch.md
  - Scenarios:
      - All scenarios: scenarios/README.md
      - Protocols in full:
          - Long streams: streams.md
          - Forgetting: forgetting.md
          - Mastery: scenarios.md
          - Paths: paths.md
      - Metrics: metrics.md
  - Methods:
      - All methods: methods/README.md
      - The built-in learner: baselines.md
  - Results:
      - Published claims: results.md
      - Verified against the papers: verified.md
      - Leaderboard: boards/index.html
      - Statistics: statistics.md
      - Calibration: calibration.md
      - Speed: speed.md
  - API:
      - Overview: reference.md
      - seqbench: api/seqbench.md
      - seqbench.metrics: api/metrics.md
      - seqbench.avalanche: api/avalanche.md
      - seqbench_baselines: api/baselines.md
      - Records: records.md
  - Glossary: glossary.md
  - Project:
      - Changelog: changelog.md
      - Contributing: contributing.md
      - Architecture: architecture.md
