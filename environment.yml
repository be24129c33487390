# From the checkout: micromamba create -f environment.yml (or conda env create), then activate fec-study.
name: fec-study
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - filelock
  - geopandas
  - ipykernel
  - ipywidgets
  - jinja2
  - joblib
  - jupyterlab
  - markdown-it-py
  - matplotlib
  - numba
  - numpy
  - pandas
  - papermill
  - pillow
  - pip
  - psutil
  - pyproj
  - rasterio
  - requests
  - scikit-image
  - scikit-learn
  - scipy
  - seaborn
  - shapely
  - tqdm
  # pip adds the study, and with it the rest of what pyproject.toml lists.
  - pip:
      - .
