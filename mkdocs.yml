# Zensical reads this file. `make docs` first copies the README, and all that it links to, to `pages`.
site_name: datakit
docs_dir: pages
use_directory_urls: false

theme:
  # The default fonts come from another host.
  font: false
  features: [navigation.tabs, navigation.sections, navigation.footer, content.code.copy, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

markdown_extensions:
  - tables
  - toc: {permalink: true}
  - pymdownx.highlight
  - pymdownx.superfences

nav:
  - Get started:
      - Overview: README.md
      - docs/audit-a-download.md
      - docs/maintain-a-dataset.md
      - docs/gate-a-pull-request.md
      - docs/glossary.md
      - docs/comparison.md
  - Topics:
      - Auditing:
          - docs/audit.md
          - docs/findings.md
          - docs/review.md
          - docs/contamination.md
      - Reading data:
          - docs/ingest.md
          - docs/scans.md
          - docs/video.md
          - docs/curation.md
          - docs/poses.md
      - Splitting:
          - docs/lineage.md
          - docs/scenes.md
          - docs/splits.md
          - docs/versions.md
          - docs/check.md
          - docs/pipeline.md
      - Scoring:
          - docs/evaluation.md
          - docs/models.md
          - docs/video-models.md
          - docs/ablations.md
          - docs/fingerspelling.md
          - docs/practice.md
      - Fairness:
          - docs/slices.md
          - docs/mitigations.md
      - Publishing:
          - docs/datasheet.md
          - docs/publish.md
          - docs/layouts.md
          - docs/segmentation.md
      - Studies:
          - docs/papers.md
  - Reference:
      - Using datakit:
          - docs/commands.md
          - docs/reference/commands.md
          - docs/reference/settings.md
          - docs/api.md
          - docs/reference/python.md
          - docs/manifest.md
          - docs/files.md
      - Inside:
          - docs/architecture.md
          - docs/scale.md
          - docs/benchmarks.md
          - CHANGELOG.md
