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
      - auto: "0*.ipynb"
      - auto: core
      - auto: inputs
      - auto: evaluators
      - auto: store
      - auto: trail
      - auto: study
      - auto: analysis
      - auto: trust
      - auto: pages
      - auto: cli

metadata-files: [nbdev.yml]
