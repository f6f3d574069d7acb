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
      - auto: text
      - auto: inputs
      - auto: evaluators
      - auto: stages
      - auto: store
      - auto: study
      - auto: analysis
      - auto: validation
      - auto: site
      - auto: cli

metadata-files: [nbdev.yml]
