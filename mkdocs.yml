site_name: driftopt
site_description: Global minimization of non-convex functions by Langevin dynamics
strict: true
use_directory_urls: false # So that site/index.html opens from the disk.

theme:
  name: material
  font: false # No page asks another host for anything.
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

nav:
  - Quick start: index.md
  - Which method: choosing.md
  - Coming from SciPy: scipy.md
  - Searching:
      - minimize: minimize.md
      - Fitting models: fitting.md
      - lmfit: lmfit.md
      - Constraints: constraints.md
      - Long runs and clusters: long-runs.md
      - Plots and reports: plots.md
      - The command line: command-line.md
      - How Hopping works: hopping.md
  - Minibatches:
      - data= and SGLD: minibatches.md
      - optax: optax.md
      - PyTorch: pytorch.md
  - Langevin dynamics:
      - Reading a diagnosis: diagnose.md
      - simulate and GLD: simulate.md
      - Hitting times: hitting-times.md
      - Potentials: potentials.md
      - Assumptions: assumptions.md
      - The theory: theory.md
      - Its claims, tested: claims.md
  - Reference:
      - API: api.md
      - Benchmarks: benchmarks.md
      - Limits: limits.md
      - Architecture: architecture.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

exclude_docs: "*.py*"
hooks: [docs/hooks.py]
extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [griffe_sphinx, docs/hooks.py] # The first reads `#:` comments.
            docstring_options: { returns_multiple_items: false }
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            line_length: 90
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
