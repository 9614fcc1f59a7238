site_name: jsdm
strict: true
exclude_docs: |
  vignettes/data/
  hooks.py
hooks: [docs/hooks.py]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
  - mkdocs-jupyter:
      include: ["*.py"]
      execute: true
      allow_errors: false
      cache: false

markdown_extensions:
  - tables
  - pymdownx.superfences
  - toc:
      permalink: true

nav:
  - Start: index.md
  - Models: [inputs.md, formulas.md, sources.md, families.md, command.md, from-r.md]
  - Answers: [results.md, checking.md, uncertainty.md, prediction.md, selection.md, attributes.md, figures.md]
  - factors.md
  - Vignettes:
      - vignettes/community.py
      - vignettes/comparative.py
      - vignettes/source_strength.py
      - vignettes/species_correlations.py
      - vignettes/components_and_factors.py
      - vignettes/choosing_rank.py
      - vignettes/group_factors.py
  - Background: [methods.md, accuracy.md, performance.md, limits.md, glossary.md]
  - Inside: [architecture.md, derivations.md]
  - reference.md
  - changelog.md
