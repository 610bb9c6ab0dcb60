# `make docs` builds the manual into site/. It loads nothing from the network, and opens from disk.
site_name: jaxbandits
site_description: A simulation engine for adversarial, stochastic and dynamical linear bandits
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/

nav:
  - Overview: index.md
  - Settings:
      - Adversarial: adversarial.md
      - Stochastic: stochastic.md
      - Best-arm identification: identification.md
      - Dynamical: dynamical.md
      - Fitting a system to logs: fitting.md
      - Policies: policies.md
  - Running experiments:
      - Simulating: simulating.md
      - Results: results.md
      - Tuning: tuning.md
      - Study files: studies.md
      - Your own data: data.md
      - GPUs: gpu.md
      - Clusters and Colab: clusters.md
      - What repeats: repeatability.md
      - File formats: formats.md
  - Testing theory:
      - Checking bounds: checking.md
      - Counterexamples: searching.md
      - Rare runs: rare.md
      - Inside a run: probes.md
      - How a verdict is reached: verdicts.md
      - Errata: errata.md
  - Writing your own: extending.md
  - Internals:
      - Architecture: architecture.md
      - The compiler: compiler.md
      - Performance: performance.md
  - API reference:
      - reference/index.md
      - reference/simulating.md
      - reference/results.md
      - reference/checking.md
      - reference/environments.md
      - reference/actions.md
      - reference/policies.md
      - reference/data.md
      - reference/interfaces.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.indexes, navigation.footer, content.code.copy]
extra:
  generator: false
extra_css: [theme/extra.css]

hooks: [docs/theme/formulas.py]

markdown_extensions:
  - pymdownx.arithmatex:
      generic: true
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/theme/constructors.py]
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false  # an entry may describe several, as in "low, high: ..."
              returns_multiple_items: false
              returns_named_value: false
            filters: ["!^_"]
            heading_level: 3
            line_length: 80
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_root_heading: true
            show_source: false
