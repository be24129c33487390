# From the checkout: micromamba create -f environment.yml (or conda env create), then activate fec-study.
name: fec-study
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - filelock
  - geopandas
  - ipykernel
  - ipywidgets
  - jinja2
  - joblib
  - jupyterlab
  - markdown-it-py
  - matplotlib>=3.10
  - numba
  - numpy>=2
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
