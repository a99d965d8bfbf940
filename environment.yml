name: irnb
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - anywidget>=0.9
  - ipython>=8.12
  - ipywidgets>=8.1
  - jupyterlab>=4
  - llvmlite>=0.50
  - ml_dtypes>=0.5.1
  - numba>=0.68,<0.69
  - numpy>=2.0
  - platformdirs>=4
  - pygraphviz>=2.0
  - python-graphviz>=0.20
  - python-xxhash>=3.2
  - safetensors>=0.8
  - pip
  - pip:
      - --editable .
