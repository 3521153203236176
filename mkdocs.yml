site_name: duckdarray
theme: readthedocs
exclude_docs: |
  function_table.py
  __pycache__/
validation:
  anchors: warn
nav:
  - Home: index.md
  - Guide: guide.md
  - Choosing a tool: choosing.md
  - Differences from NumPy: differences.md
  - Function coverage: functions.md
  - Codecs: codecs.md
  - Gradient encoding: gradients.md
  - Workspaces and profiles: workspaces.md
  - Files: files.md
  - Writing to files: writing.md
  - Stored formats: formats.md
  - Sparse arrays: sparse.md
  - Other libraries and dask: libraries.md
  - Coming from ND4J: nd4j.md
  - Platforms, wheels and types: platforms.md
  - Design: design.md
  - Benchmarks: benchmarks.md
  - API reference: reference.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
