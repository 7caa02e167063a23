project:
  type: website
  output-dir: _docs

format:
  html:
    theme: default
    css: styles.css
    toc: true
    grid:
      body-width: 1000px
      margin-width: 200px
    html-math-method: mathml  # needs no network
    code-overflow: scroll

website:
  title: flg-nb
  page-navigation: true
  sidebar:
    style: floating
    search: true
    collapse-level: 1

metadata-files: [sidebar.yml]
