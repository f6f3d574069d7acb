project:
  type: website

format:
  html:
    theme: cosmo
    toc: true
    code-overflow: wrap

website:
  navbar:
    background: primary
    search: true
  sidebar:
    style: floating
    collapse-level: 1
    contents:
      - index.ipynb
      - api.ipynb
      - public_names.ipynb
      - auto: core
      - auto: files
      - auto: evaluators
      - auto: stages
      - auto: study
      - auto: analysis
      - auto: pages
      - auto: trust
      - auto: paper
      - auto: cli

metadata-files: [nbdev.yml]
