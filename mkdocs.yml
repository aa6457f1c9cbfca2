# `make docs` gathers the pages, and builds them with Zensical.
site_name: ketlearn
docs_dir: build/manual
use_directory_urls: false # so that the pages also open from a folder

nav:
  - Home: index.md
  - Tutorials:
      - tutorial-state.md
      - tutorial-gate.md
      - tutorial-chain.md
      - tutorial-loader.md
      - tutorial-recommend.md
      - switching.md
  - States:
      - fitting.md
      - questions.md
      - vocabulary.md
      - qudits.md
      - noise.md
      - tracking.md
      - reports.md
      - interop.md
      - shadows.md
      - chains.md
      - learners.md
      - methods.md
  - Gates:
      - gates.md
  - Loaders:
      - loader.md
      - qgan.md
      - images.md
  - Recommendation:
      - recommend.md
      - recommend-methods.md
  - Research:
      - studies.md
      - papers.md
      - figures.md
  - Reference:
      - formats.md
      - limits.md
      - commands.md
      - Python: # each has all that its module exports
          - state: api/state.md
          - state.tracking: api/state.tracking.md
          - state.online: api/state.online.md
          - state.shadows: api/state.shadows.md
          - process: api/process.md
          - loader: api/loader.md
          - loader.images: api/loader.images.md
          - recommend: api/recommend.md
          - recommend.quantum: api/recommend.quantum.md
          - study: api/study.md
          - report: api/report.md
          - interop.qiskit: api/interop.qiskit.md
          - interop.pennylane: api/interop.pennylane.md
          - interop.torch: api/interop.torch.md
      - bibliography.md
      - changelog.md
  - Maintainers:
      - contributing.md
      - architecture.md

theme:
  font: false # nothing is fetched from elsewhere
  features: [navigation.tabs, navigation.footer, content.code.copy, search.highlight, toc.follow]
extra_css: [style.css]

markdown_extensions:
  - docs.markup
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.arithmatex: { generic: true, inline_syntax: [dollar], block_syntax: [dollar] }
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            docstring_section_style: list
            docstring_options: { returns_multiple_items: false, returns_named_value: false }
            separate_signature: true
            show_signature_annotations: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            line_length: 90
